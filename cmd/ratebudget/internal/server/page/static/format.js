const compact = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

export const number = (n) => (n < 100_000 ? n.toLocaleString("en") : compact.format(n));

export const count = (n, noun) => `${number(n)} ${noun}${n === 1 ? "" : "s"}`;

export const sum = (items, value) => items.reduce((total, item) => total + value(item), 0);

/** A length of time in its two largest units, rounded up: "4m 05s". */
export function span(ms) {
  const s = Math.max(0, Math.ceil(ms / 1000));
  const two = (n) => String(Math.floor(n)).padStart(2, "0");
  if (s < 60) return `${s}s`;
  if (s < 3600) return `${Math.floor(s / 60)}m ${two(s % 60)}s`;
  if (s < 86400) return `${Math.floor(s / 3600)}h ${two((s % 3600) / 60)}m`;
  return `${Math.floor(s / 86400)}d ${two((s % 86400) / 3600)}h`;
}

/** A time in the reader's zone, with its date unless that is the same as now's. */
export function clock(time, now) {
  const date = new Date(time);
  const today = date.toDateString() === new Date(now).toDateString();
  return date.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "medium" });
}

/** A limit with its amount in thousands: "5,000,000 tokens/h". */
export const limitName = ({ limit }) => limit.replace(/^\d+/, (amount) => Number(amount).toLocaleString("en"));

/** Joins the parts that are there, without their full stops. */
export const phrases = (...parts) => parts.filter(Boolean).map((part) => part.replace(/\.$/, "")).join(" · ");

export const scope = ({ model, key }) => [model && (model.startsWith("/") ? model : `model ${model}`), key && `key ${key}`].filter(Boolean).join(", ");

export const workflow = (name) => name || "(unlabelled)";
