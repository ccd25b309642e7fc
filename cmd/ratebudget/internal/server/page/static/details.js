// The tables under a budget.

import { h } from "./dom.js";
import { clock, cost, count, number, scope, span, workflow } from "./format.js";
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
      table("Use by workflow and model", b.usage, "Nothing in the last day.", {
        Workflow: (u) => workflow(u.workflow),
        Model: (u) => u.model,
        "Last 5 minutes": (u) => cost(u.recent),
        "Last day": (u) => cost(u.day),
      }),
      table("The line", b.line, "Nobody is waiting.", {
        Priority: (f) => f.priority,
        Workflow: (f) => workflow(f.workflow),
        Places: (f) => number(f.heads),
      }),
      table("Instances", b.instances, "None is using this budget.", {
        Name: (i) => i.name,
        Waiting: (i) => number(i.waiting),
        "Outage share": (i) => `${Math.round(100 * i.share)}%`,
        Seen: (i) => `${span(Date.parse(b.time) - Date.parse(i.seen_at))} ago`,
      }),
      table("Dead letters", b.records.letters, "None is stored.", {
        Time: (l) => clock(l.time, b.now),
        Request: (l) => `${l.method} ${l.url}`,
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

const happened = (e, now) =>
  [
    e.status_code && `${e.status_code} → ${e.action}`,
    e.computed_backoff_ms && `wait ${span(e.computed_backoff_ms)}`,
    e.reason,
    e.changes?.join("; "),
    e.until && `until ${clock(e.until, now)}`,
    scope(e),
    e.workflow,
    e.tool_name,
    e.attempt && `attempt ${e.attempt}`,
  ].filter(Boolean).join(" · ");
