// One budget: what is wrong with it, its gauges, its traffic and its users.

import { chart } from "./chart.js";
import { details } from "./details.js";
import { activity, countdown, isIdle, isQuota, problems, shares, tierOf } from "./diagnosis.js";
import { h } from "./dom.js";
import { clock, limitName, number, phrases, scope, span } from "./format.js";

const sources = {
  declared: "configured",
  applied: "applied",
  "set-limit": "set by an operator",
  headers: "learned from headers",
  throttles: "learned from 429s",
  start: "a gentle start, until more is known",
};

export function card(b) {
  const tier = tierOf(b);
  return h("article", { "data-key": `budget ${b.budget}`, "data-budget": b.budget, class: `card ${tier}`, "aria-label": b.budget },
    h("header", {},
      h("h2", {}, b.budget),
      h("span", { class: "tier" }, tier),
      h("span", { class: "activity" }, activity(b)),
      !b.error && actions(b)),
    problems(b).map((p) => problem(b, p)),
    !b.error && [panels(b), details(b)]);
}

const button = (action, label, attributes) =>
  h("button", { "data-key": action, "data-action": action, ...attributes }, label);

const actions = (b) =>
  h("div", { class: "actions" },
    b.pauses.length > 0 && button("resume", "Resume", { class: "primary" }),
    button("pause", "Pause"),
    button("limit", "Set a limit"));

const problem = (b, { why, detail, label, until }) =>
  h("div", { class: "problem" },
    h("p", {}, h("strong", {}, why), h("span", {}, detail)),
    until && h("p", { class: "countdown", title: clock(until, b.now) },
      h("span", {}, label), h("strong", { role: "timer" }, countdown(b, until))));

function panels(b) {
  if (isIdle(b) && b.limits.length === 0) return null;
  return h("div", { "data-key": "panels", class: "panels" },
    limits(b),
    !isIdle(b) && [h("section", {}, h("h3", {}, "Last 5 minutes"), chart(b)), users(b)]);
}

const limits = (b) =>
  h("section", {},
    h("h3", {}, "Limits"),
    b.limits.map(gauge),
    b.limits.length === 0 && h("p", { class: "hint" }, "None is set. They are learned from the upstream's answers."),
    b.outranked && h("p", { class: "hint" }, `Overruled: ${b.outranked.join(", ")}`),
    b.limits.some((l) => l.source === "set-limit") && button("undo", "Undo changed limits", { class: "link" }));

function gauge(l) {
  const name = phrases(limitName(l), scope(l));
  const configured = ["declared", "applied", "set-limit"].includes(l.source);
  const tone = !isQuota(l) || l.pct < 90 ? "" : l.pct < 95 ? "cautious" : l.pct < 98 ? "throttled" : "critical";
  const room = l.room_in_ms >= 1000 && `room in ${span(l.room_in_ms)}`;
  return h("div", { "data-key": `${configured} ${name}`, class: "gauge" },
    h("p", {},
      h("span", {},
        configured ? button("limit", limitName(l), { class: "link", "data-limit": l.limit, title: "Change this limit" }) : limitName(l),
        scope(l) && ` · ${scope(l)}`),
      h("strong", {}, `${Math.floor(l.pct)}%`)),
    bar(name, l.pct, tone),
    h("p", { class: "hint" },
      h("span", {}, `${l.kind} · ${sources[l.source] ?? l.source}`),
      h("span", {}, room || `${number(l.used)} of ${number(l.amount)}`)));
}

function bar(label, pct, tone) {
  const value = Math.min(100, Math.max(0, pct)).toFixed(1);
  return h("svg", { class: `bar ${tone}`, role: "meter", "aria-label": label, "aria-valuenow": value },
    h("rect", { width: `${value}%`, height: "100%" }));
}

function users(b) {
  const { unit, users } = shares(b);
  return h("section", {},
    h("h3", {}, `Who is using it, by ${unit}`),
    users.slice(0, 4).map((user) =>
      h("div", { class: "gauge user" },
        h("p", {}, h("span", {}, user.name), h("strong", {}, `${Math.round(user.pct)}%`)),
        bar(user.name, user.pct, "share"))),
    users.length > 4 && h("p", { class: "hint" }, `and ${users.length - 4} more, under Details`),
    users.length === 0 && h("p", { class: "hint" }, "Nobody in the last 5 minutes."));
}
