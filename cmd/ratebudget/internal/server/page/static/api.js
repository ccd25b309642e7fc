const tokenKey = "ratebudget-token";

/** A failed call. Its status is 0 if the server never answered. */
class APIError extends Error {
  constructor(status, { code, message }) {
    super(message);
    this.code = code;
    this.needsToken = status === 401 || status === 403;
  }
}

export const hasToken = () => sessionStorage.getItem(tokenKey) !== null;

export const setToken = (token) => sessionStorage.setItem(tokenKey, token);

export const listBudgets = () => call("GET", "");

export const callBudget = (method, name, action, body) =>
  call(method, `/${encodeURIComponent(name)}/${action}`, body);

async function call(method, path, body) {
  const headers = new Headers();
  if (hasToken()) headers.set("Ratebudget-Token", sessionStorage.getItem(tokenKey));
  if (method !== "GET") headers.set("Content-Type", "application/json");

  let response;
  try {
    response = await fetch(`-/v1/budgets${path}`, {
      method, headers, body: JSON.stringify(body), cache: "no-store", signal: AbortSignal.timeout(8000),
    });
  } catch {
    throw new APIError(0, { message: "The server does not answer." });
  }
  const answer = await response.json().catch(() => null);
  if (response.ok && answer) return answer;
  throw new APIError(response.status, answer?.error ?? { message: `The server answered ${response.status}, and not in JSON.` });
}
