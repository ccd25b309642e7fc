// The top of the page: the verdict on the whole fleet, and how to connect.

import { countdown, inTrouble, isIdle, problems, shares, tierOf } from "./diagnosis.js";
import { h } from "./dom.js";
import { clock, count, number, sum } from "./format.js";

/** Returns {tone, title, text, action} for the worst thing that is known. */
export function verdict({ budgets, failure, readAt }) {
  if (failure) return failed(failure, readAt);
  if (!readAt) return { tone: "idle", title: "Loading…" };
  const [worst, ...others] = budgets.filter(inTrouble);
  if (worst) return trouble(worst, others);
  if (budgets.length === 0) return { tone: "idle", title: "No budgets yet", text: "Add one to the configuration file, or declare one in Go." };
  if (budgets.every(isIdle)) return { tone: "idle", title: "No traffic", text: "Nothing has called in the last 5 minutes. New calls show here within seconds." };
  return flowing(budgets);
}

function flowing(budgets) {
  const history = budgets.flatMap((b) => b.history);
  const [granted, refused] = [sum(history, (a) => a.granted), sum(history, (a) => a.throttled)];
  const [busiest] = budgets.toSorted((x, y) => y.waiting - x.waiting);
  return {
    tone: "ok",
    title: "Every budget is flowing",
    text: [
      `${count(granted, "call")} granted and ${refused ? number(refused) : "none"} refused in the last 5 minutes.`,
      busiest.waiting > 0 && `The longest line is at ${busiest.budget}, with ${count(busiest.waiting, "caller")}.`,
      ...budgets.flatMap((b) => problems(b).map((p) => `At ${b.budget}, ${p.why}.`)),
    ].filter(Boolean).join(" "),
  };
}

function trouble(b, others) {
  const [{ why, label, until, model }] = problems(b);
  const { unit, users: [top] } = shares(b, model);
  const state = tierOf(b) === "cautious" ? "stopped" : tierOf(b);
  const partly = b.pauses.length > 0 && b.pauses.every((p) => p.model || p.key);
  return {
    tone: tierOf(b),
    title: `${b.budget} is ${partly ? "partly " : ""}${state}`,
    text: [
      `${why}${until ? `: ${label} ${countdown(b, until)}` : ""}.`,
      top && `Top user: ${top.name}, with ${Math.round(top.pct)}% of ${model ? "its " : ""}recent ${unit}.`,
      others.length > 0 && `Also see ${others.map((o) => `${o.budget} (${tierOf(o)})`).join(", ")}.`,
    ].filter(Boolean).join(" "),
  };
}

function failed(failure, readAt) {
  if (failure.needsToken) return { tone: "idle", title: "This server needs a token", text: failure.message, action: "Enter the token" };
  const stale = readAt ? ` Below is how things stood at ${clock(readAt, Date.now())}.` : "";
  return {
    tone: "unreadable",
    title: failure.code === "store_unavailable" ? "The store is unreachable" : "The server is unreachable",
    text: `${failure.message.replace(/\.$/, "")}. This page keeps trying.${stale}`,
  };
}

export const banner = ({ tone, title, text, action }) =>
  h("section", { "data-key": "verdict", class: `verdict ${tone}` },
    h("h1", { "aria-live": "polite" }, title),
    h("p", {}, text),
    action && h("button", { class: "primary", "data-action": "token" }, action));

const sdks = {
  openai: (url) => `OPENAI_BASE_URL=${url}/v1`,
  anthropic: (url) => `ANTHROPIC_BASE_URL=${url}`,
  groq: (url) => `OPENAI_BASE_URL=${url}/openai/v1`,
};

/** What to give a client so that it calls through a budget. */
export function address(b) {
  const url = new URL(`.${b.proxy}`, location.href).href;
  return sdks[b.preset]?.(url) ?? url;
}

export function connect(budgets) {
  const served = budgets.filter((b) => b.proxy);
  return h("section", { "data-key": "connect", class: "card connect" },
    h("h2", {}, "Connect a worker"),
    served.length > 0 && [
      h("p", {}, "Give its client this base URL in place of the provider's. It keeps its own API key."),
      h("dl", {}, served.map((b) => [h("dt", {}, b.budget), h("dd", {}, h("code", {}, address(b)))])),
      h("p", {}, "Write ", h("code", {}, `${served[0].proxy}@nightly`), " for ", h("code", {}, served[0].proxy),
        " to see its calls under the workflow “nightly”. If this server has a token, send it as ", h("code", {}, "Ratebudget-Token"), "."),
    ],
    h("p", {}, "A Go program on the same store needs no proxy: ", h("code", {}, "&http.Client{Transport: budget.Transport(nil)}")));
}
