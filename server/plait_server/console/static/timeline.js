// One run, from left to right: a track for each thread and each depth of sub-blocks.

import { count, duration, html, percent } from "./dom.js";

const TICKS = [0, 0.25, 0.5, 0.75, 1];
const OPS_RANKED = 5;

export const microseconds = (value) => duration(value / 1e6);

/** The time spent in each step, by its index. */
export function timeByStep(spans) {
  const times = new Map();
  for (const { step, duration_us } of spans) {
    if (step !== null) times.set(step, (times.get(step) ?? 0) + duration_us);
  }
  return times;
}

function slowestOps(spans, find) {
  const outer = spans.filter((span) => span.depth === 0);
  const sum = (some) => some.reduce((time, span) => time + span.duration_us, 0);
  return [...Map.groupBy(outer, (span) => span.op)]
    .map(([op, its]) => ({ op, share: sum(its) / sum(outer), times: its.length }))
    .sort((a, b) => b.share - a.share)
    .slice(0, OPS_RANKED)
    .map(({ op, share, times }) =>
      html("button", { title: count(times, "step"), onclick: () => find(op) }, op, html("b", {}, ` ${Math.round(100 * share)}%`)));
}

export function drawTimeline({ spans, total_us }, choose, find) {
  const bar = (span) =>
    html("i", {
      class: span.kind,
      "data-step": span.step,
      title: [`${span.op}, ${microseconds(span.duration_us)}`, ...span.sources].join("\n"),
      style: { left: percent(span.start_us / total_us), width: percent(span.duration_us / total_us) },
      onclick: () => span.step !== null && choose(span.step),
    });
  const tracks = [...Map.groupBy(spans, (span) => `${span.thread} ${span.depth}`).values()]
    .sort(([a], [b]) => a.thread - b.thread || a.depth - b.depth);
  return [
    ...tracks.map((track) => html("div", { class: "track" }, track.map(bar))),
    html("div", { class: "axis quiet" }, TICKS.map((tick) => html("small", {}, tick ? microseconds(tick * total_us) : "0"))),
    html("div", { class: "ranking" },
      slowestOps(spans, find),
      html("small", { class: "quiet" }, "Steps are timed one by one, which slows the run.")),
  ];
}
