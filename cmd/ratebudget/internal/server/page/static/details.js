// The tables under a budget.

import { h } from "./dom.js";
import { clock, count, number, phrases, scope, span, workflow } from "./format.js";
import { address } from "./summary.js";

export const details = (b) =>
  h("details", {},
    h("summary", {}, "Details",
      h("span", { class: "hint" }, "decisions, use, the line, instances"),
      b.dead_letters > 0 && h("span", { class: "flag" }, count(b.dead_letters, "dead letter"))),
    b.records && h("div", { class: "tables" },
      table("Recent decisions", b.records.events, "Nothing has been logged.", {
        Time: (e) => clock(e.time, b.now),
        Event: (e) => e.kind,
        "What happened": (e) => happened(e, b.now),
        By: (e) => e.by || e.instance,
      }),
      table("Use in the last 5 minutes / the last day", b.usage, "Nothing in the last day.", {
        Workflow: (u) => workflow(u.workflow),
        Model: (u) => u.model,
        ...unitColumns(b.usage),
      }),
      table("The line", b.line, b.waiting > 0 ? `${count(b.waiting, "caller")} waiting, with no place in line yet.` : "Nobody is waiting.", {
        Priority: (f) => f.priority,
        Workflow: (f) => workflow(f.workflow),
        Waiting: (f) => number(f.waiting),
      }),
      table("Instances", b.instances, "None is using this budget.", {
        Name: (i) => i.name,
        Waiting: (i) => number(i.waiting),
        "Outage share": (i) => `${Math.round(100 * i.share)}%`,
        Seen: (i) => `${span(Date.parse(b.time) - Date.parse(i.seen_at))} ago`,
      }),
      table("Dead letters", b.records.letters, "None is stored.", {
        Time: (l) => clock(l.time, b.now),
        ID: (l) => l.id,
        Work: (l) => (l.request ? `${l.request.method} ${l.request.path}` : "a task"),
        Workflow: (l) => workflow(l.workflow),
        Reason: (l) => l.reason,
      }),
      b.proxy && h("section", {}, h("h3", {}, "Connect"), h("code", {}, address(b)))));

/** Rows is a list, or the Error that kept it from loading. */
function table(title, rows, none, columns) {
  if (rows instanceof Error || rows.length === 0) {
    return h("section", {}, h("h3", {}, title), h("p", { class: "hint" }, rows.message ?? none));
  }
  return h("section", {},
    h("h3", {}, title),
    h("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": title },
      h("table", {},
        h("thead", {}, h("tr", {}, Object.keys(columns).map((name) => h("th", { scope: "col" }, name)))),
        h("tbody", {}, rows.map((row) =>
          h("tr", { "data-key": row.id }, Object.values(columns).map((cell) => h("td", {}, cell(row) || "–"))))))));
}

function unitColumns(usage) {
  const units = new Set(["requests", ...usage.flatMap((u) => Object.keys(u.day ?? {})).sort()]);
  const column = (unit) => (u) => `${number(u.recent?.[unit] ?? 0)} / ${number(u.day?.[unit] ?? 0)}`;
  return Object.fromEntries([...units].map((unit) => [unit, column(unit)]));
}

const happened = (e, now) =>
  phrases(
    e.status_code && `${e.status_code} → ${e.action}`,
    e.planned_retry_at && `retry planned for ${clock(e.planned_retry_at, now)}`,
    e.reason,
    e.changes?.join("; "),
    e.until && `until ${clock(e.until, now)}`,
    scope(e),
    e.workflow,
    e.tool_name,
    e.attempt && `attempt ${e.attempt}`,
  );
