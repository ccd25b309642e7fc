// What an operator can do. Each action resolves to a sentence on its result, or to nothing if it was cancelled.

import { callBudget, hasToken, setToken } from "./api.js";
import { clock } from "./format.js";

/** Shows a dialog until it is cancelled or submit(fields) succeeds. A failure shows inside it, and keeps what was typed. */
function ask(id, { name, values = {}, problem = "" }, submit) {
  const dialog = document.getElementById(id);
  if (dialog.open) return undefined;
  const form = dialog.querySelector("form");
  const alert = form.querySelector("[role=alert]");
  form.reset();
  form.querySelector("[data-name]")?.replaceChildren(name);
  for (const [field, value] of Object.entries(values)) form.elements[field].value = value;
  alert.textContent = problem;
  form.querySelector("[data-close]").onclick = () => dialog.close();
  dialog.showModal();
  form.querySelector("input")?.select();

  return new Promise((resolve) => {
    let sent; // the submission under way
    // The event comes late, perhaps after the dialog has opened again.
    dialog.onclose = () => dialog.open || resolve(sent?.catch((error) => error.message));
    form.onsubmit = async (event) => {
      event.preventDefault();
      if (sent) return;
      try {
        sent = submit(Object.fromEntries(new FormData(form)));
        resolve(await sent);
        dialog.close();
      } catch (error) {
        alert.textContent = error.message;
        sent = undefined;
      }
    };
  });
}

export const askToken = (problem) =>
  ask("token", { problem }, async ({ token }) => {
    setToken(token.trim());
    return true;
  });

/** Makes an admin call, asking for a token for as long as the server wants another. */
async function admin(...call) {
  for (;;) {
    try {
      return await callBudget(...call);
    } catch (error) {
      if (!error.needsToken || !(await askToken(hasToken() ? error.message : ""))) throw error;
    }
  }
}

const changed = (name, { changes }) => `${name}: ${changes?.join("; ") || "nothing changed"}.`;

export const actions = {
  pause: (name) =>
    ask("pause", { name }, async (fields) => {
      const { paused_until: until } = await admin("POST", name, "pause", fields);
      return `${name} is paused until ${clock(until, Date.now())}.`;
    }),

  async resume(name) {
    const resume = (force) => admin("POST", name, "resume", { force });
    const { kept } = await resume(false);
    if (kept === 0) return `${name} has resumed.`;
    return ask("force", { name }, async () => {
      await resume(true);
      return `${name} has resumed.`;
    });
  },

  limit: (name, { limit = "" }) =>
    ask("limit", { name, values: { limit } }, async (fields) => changed(name, await admin("POST", name, "set-limit", fields))),

  undo: (name) => ask("undo", { name }, async () => changed(name, await admin("DELETE", name, "overrides"))),
};
