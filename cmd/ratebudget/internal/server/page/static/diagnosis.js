// What a status means, in words: why, until when, and who is using the budget.

import { clock, count, limitName, number, phrases, scope, span, sum, workflow } from "./format.js";

const tiers = ["ok", "cautious", "throttled", "critical", "paused", "unreadable"];

const causes = {
  operator: "Paused by an operator",
  server: "The upstream asked to wait",
  backoff: "Backing off after a refusal",
  restore: "The store lost its data and is being filled again",
  breaker: "The upstream keeps refusing, so only a probe may go",
  billing: "Out of credit, so only a probe may go",
  exhausted: "The upstream's quota has run out, so only a probe may go",
};
const stops = ["breaker", "billing", "exhausted"];

export const tierOf = (b) => (b.error ? "unreadable" : b.tier);

export const severity = (b) => tiers.indexOf(tierOf(b));

/** Cautious is no problem by itself, as a paced limit is meant to be full. A stop that awaits its probe is. */
export const inTrouble = (b) => severity(b) > tiers.indexOf("cautious") || b.pauses.length > 0;

export const isIdle = (b) => tierOf(b) === "ok" && b.history.length === 0 && b.waiting === 0;

/** Reports whether a limit can be used up, unlike one that only sets a pace. */
export const isQuota = (limit) => limit.kind === "rolling" || limit.kind === "calendar";

/** Returns a budget's problems, the longest first, each as {why, detail, label, until, model}. */
export function problems(b) {
  if (b.error) return [{ why: "Its state cannot be read", detail: b.error }];
  const spent = b.limits.filter((l) => isQuota(l) && l.pct >= 90).sort((x, y) => y.pct - x.pct);
  return [...b.pauses.map((p) => pauseProblem(b, p)), ...spent.slice(0, 1).map((l) => quotaProblem(b, l))];
}

function pauseProblem(b, p) {
  const cause = p.kind === "operator" && p.by ? `Paused by ${p.by}` : (causes[p.kind] ?? p.kind);
  const streak = p.kind !== "operator" && b.backoff.consecutive > 1 && `${b.backoff.consecutive} in a row`;
  return {
    why: scope(p) ? `${cause} (${scope(p)} only)` : cause,
    detail: phrases(p.reason, `since ${clock(p.since, b.now)}`, streak),
    label: stops.includes(p.kind) ? "next probe in" : "resumes in",
    until: Date.parse(p.until),
    model: p.model,
  };
}

function quotaProblem(b, l) {
  const name = scope(l) ? `${limitName(l)} (${scope(l)})` : limitName(l);
  const problem = { model: l.model, detail: `${number(Math.max(0, l.amount - l.used))} ${l.unit} left` };
  if (l.room_in_ms === 0) return { ...problem, why: `${Math.floor(l.pct)}% of ${name} is used` };
  return { ...problem, why: `${name} is used up`, label: "room in", until: Date.parse(b.time) + l.room_in_ms };
}

export const countdown = (b, until) => span(until - b.now);

/** One phrase for a budget's heading. */
export function activity(b) {
  if (b.error) return "";
  if (isIdle(b)) return "No calls in the last 5 minutes";
  return phrases(
    b.waiting > 0 ? `${count(b.waiting, "caller")} waiting` : "Nobody waiting",
    b.ramping && "speeding up after a pause",
    b.instances.length > 0 && count(b.instances.length, "instance"),
  );
}

/** Returns each workflow's share of a budget or one model, largest first, in the unit of the fullest limit in recent use. */
export function shares(b, model) {
  const usage = b.usage.filter((u) => !model || u.model === model);
  const total = (unit) => sum(usage, (u) => u.recent?.[unit] ?? 0);
  const unit = b.limits.toSorted((x, y) => y.pct - x.pct).map((l) => l.unit).find(total) ?? "requests";
  const users = [...Map.groupBy(usage, (u) => u.workflow)]
    .map(([name, uses]) => ({ name: workflow(name), used: sum(uses, (u) => u.recent?.[unit] ?? 0) }))
    .filter((user) => user.used > 0)
    .map((user) => ({ ...user, pct: (100 * user.used) / total(unit) }))
    .sort((x, y) => y.used - x.used);
  return { unit, users };
}
