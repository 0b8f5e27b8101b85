// The live figures: a tile for each, and the caches' hit rates.

import { byId, count, duration, html, number, svg } from "./dom.js";

const shown = (value, format) => (Number.isFinite(value) ? format(value) : "–");

function sparkline(series) {
  const values = series.map((value) => value || 0);
  const highest = Math.max(...values) || 1;
  const points = values.map((value, x) => `${x},${1 - value / highest}`).join(" ");
  const width = Math.max(values.length - 1, 1);
  return svg("svg", { viewBox: `0 -0.1 ${width} 1.2`, preserveAspectRatio: "none", "aria-hidden": true },
    svg("polygon", { points: `0,1.1 ${points} ${width},1.1` }),
    svg("polyline", { points }));
}

export function showFigures(history, model) {
  const now = history.recent(model);
  const series = history.series(model);
  const tile = (figure, title, format, note) =>
    html("div", { id: figure, class: "card" },
      html("h2", {}, title),
      html("strong", {}, shown(now[figure], format)),
      html("small", { class: "quiet" }, note),
      sparkline(series.map((figures) => figures[figure])));
  const failing = now.failures ? `, ${number(now.failures)}/s failing` : "";
  byId("figures").replaceChildren(
    tile("rate", "Requests", (rate) => `${number(rate)}/s`, `${number(now.answered)} in all${failing}`),
    tile("median", "Median latency", duration, `p99 ${shown(now.tail, duration)}`),
    tile("group", "Mean group size", number, count(now.executions, "execution")),
  );
}

export function showCaches(caches) {
  const rows = caches.flatMap(({ name, share }) => [
    html("dt", {}, name),
    html("dd", {}, html("progress", { value: share || 0 }), shown(share, () => `${Math.floor(100 * share)}%`)),
  ]);
  byId("cache-rates").replaceChildren(...rows);
  byId("caches").hidden = !rows.length;
}
