// Reads the fleet's state every two seconds, and draws it every second.

import { actions, askToken } from "./actions.js";
import { callBudget, hasToken, listBudgets } from "./api.js";
import { card } from "./card.js";
import { inTrouble, isIdle, severity } from "./diagnosis.js";
import { h, patch } from "./dom.js";
import { banner, connect, verdict } from "./summary.js";

const view = document.getElementById("view");
const notice = document.getElementById("notice");

const state = { store: "", budgets: [], failure: null, readAt: null, readTick: 0 };
const records = new Map(); // the log and dead letters of each budget whose details are open
const busyAt = new Map(); // when each budget was last cautious
let reads = 0;

async function refresh() {
  const read = ++reads;
  const answer = await listBudgets().catch((error) => error);
  if (read !== reads) return; // a later read knows better
  if (answer instanceof Error) {
    if (answer.needsToken && !state.failure?.needsToken) signIn(hasToken() ? answer.message : "");
    state.failure = answer;
  } else {
    const budgets = worstFirst(answer.budgets.map(withLists));
    Object.assign(state, { store: answer.store, budgets, failure: null, readAt: Date.now(), readTick: performance.now() });
  }
  draw();
  if (!state.failure) await Promise.all([...view.querySelectorAll("details[open]")].map(readRecords));
}

async function signIn(problem) {
  if (!(await askToken(problem))) return;
  state.failure = null;
  await refresh();
}

/** An unreadable budget has none of its lists. */
function withLists(b) {
  for (const list of ["limits", "pauses", "line", "instances", "usage", "history"]) b[list] ??= [];
  return b;
}

/** A busy budget goes in and out of cautious, so it keeps that place for a minute rather than jump about. */
function worstFirst(budgets) {
  const now = performance.now();
  for (const b of budgets) if (severity(b) > 0) busyAt.set(b.budget, now);
  const rank = (b) => {
    if (inTrouble(b)) return 2 + severity(b);
    if (now - busyAt.get(b.budget) < 60_000) return 2;
    return isIdle(b) ? 0 : 1;
  };
  return budgets.sort((x, y) => rank(y) - rank(x) || x.budget.localeCompare(y.budget));
}

const nameAt = (element) => element.closest("[data-budget]").dataset.budget;

async function readRecords(details) {
  const name = nameAt(details);
  const read = (path, field) => callBudget("GET", name, path).then((answer) => answer[field] ?? [], (error) => error);
  const [events, letters] = await Promise.all([read("log?limit=20", "events"), read("dead?limit=10", "letters")]);
  records.set(name, { events, letters });
  draw();
}

function draw() {
  // Countdowns run on the store's clock: this computer's may be wrong. Stale ones stand still.
  const elapsed = state.failure ? 0 : performance.now() - state.readTick;
  const budgets = state.budgets.map((b) => ({ ...b, now: Date.parse(b.time) + elapsed, records: records.get(b.budget) }));
  const summary = verdict({ ...state, budgets });
  const live = state.readAt !== null && !state.failure;

  document.title = `${summary.title} · ratebudget`;
  patch(document.getElementById("link"), [
    h("span", { class: "hint" }, state.store.startsWith("embedded:") ? "embedded store" : state.store),
    h("span", { class: `pulse ${live ? "ok" : "idle"}` }, live ? "Live" : "Not live"),
  ]);
  patch(view, [
    banner(summary),
    live && budgets.every(isIdle) && connect(budgets),
    h("div", { class: live ? "budgets" : "budgets stale" }, budgets.map(card)),
  ]);
}

let noticeTimer;

function announce(text) {
  notice.textContent = text;
  clearTimeout(noticeTimer);
  noticeTimer = setTimeout(() => notice.replaceChildren(), 8000);
}

view.addEventListener("click", async ({ target }) => {
  const button = target.closest("[data-action]");
  if (!button) return;
  if (button.dataset.action === "token") return signIn();
  const article = button.closest("article");
  const result = await actions[button.dataset.action](nameAt(button), button.dataset)?.catch((error) => error.message);
  if (result) announce(result);
  await refresh();
  if (document.activeElement === document.body) article.querySelector("button")?.focus(); // the one pressed has gone
});

view.addEventListener("toggle", ({ target }) => target.open && readRecords(target), { capture: true });

setInterval(draw, 1000);
for (;;) {
  await refresh().catch(reportError);
  await new Promise((resolve) => setTimeout(resolve, 2000));
}
