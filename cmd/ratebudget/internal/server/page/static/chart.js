import { h } from "./dom.js";
import { clock, number, sum } from "./format.js";

const step = 5000; // ms that one entry of a history counts
const slots = 60;
const height = 100;

/** Draws a bar of grants for each five seconds, with the part that was refused on top of it. */
export function chart(b) {
  const first = Math.floor(Date.parse(b.time) / step) - slots + 1;
  const bars = b.history
    .map((a) => ({ ...a, x: Math.floor(Date.parse(a.at) / step) - first }))
    .filter((a) => a.x >= 0);
  const peak = Math.max(1, ...bars.map((a) => Math.max(a.granted, a.throttled)));
  const granted = `${number(sum(bars, (a) => a.granted))} granted`;
  const refused = `${number(sum(bars, (a) => a.throttled))} refused (429)`;

  // A single refusal among thousands of grants must still show.
  const size = (n) => (n === 0 ? 0 : Math.max(5, (height * n) / peak));
  const column = (a) => {
    const y = height - size(Math.max(a.granted, a.throttled));
    return h("g", {},
      h("title", {}, `${clock(a.at, b.now)}: ${a.granted} granted, ${a.throttled} refused`),
      a.throttled > 0 && h("rect", { class: "refused", x: a.x - 0.3, width: 1.36, height, opacity: 0.18 }),
      h("rect", { class: "granted", x: a.x, y, width: 0.76, height: height - y }),
      h("rect", { class: "refused", x: a.x, y, width: 0.76, height: size(a.throttled) }));
  };
  return h("figure", { class: "chart" },
    h("p", { class: "hint" }, h("span", {}, `peak ${number(peak / (step / 1000))} a second`)),
    h("svg", { viewBox: `0 0 ${slots} ${height}`, preserveAspectRatio: "none", role: "img", "aria-label": `${granted}, ${refused}` }, bars.map(column)),
    h("figcaption", { class: "hint" }, h("span", { class: "granted" }, granted), h("span", { class: "refused" }, refused)));
}
