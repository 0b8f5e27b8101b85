// The graph's edges, drawn beside a list of its steps as a version history's are.
// A step's lane runs down to the last step that waits for it, and is then used again.

import { svg } from "./dom.js";

export const ROW_HEIGHT = 24;
const [WIDEST_LANE, WIDEST_DRAWING, MARGIN] = [14, 220, 14];

function assignLanes(steps) {
  const lastFollower = steps.map((step) => step.index);
  for (const step of steps) for (const earlier of step.waits_for) lastFollower[earlier] = step.index;
  const busyUntil = [];
  return steps.map(({ index }) => {
    const free = busyUntil.findIndex((row) => row <= index);
    const lane = free < 0 ? busyUntil.length : free;
    busyUntil[lane] = lastFollower[index];
    return lane;
  });
}

/** Gives the drawing, its width, and a function that marks the edges of one step. */
export function drawEdges(steps) {
  const lanes = assignLanes(steps);
  const lastLane = lanes.reduce((most, lane) => Math.max(most, lane), 0);
  const pitch = Math.min(WIDEST_LANE, WIDEST_DRAWING / lastLane);
  const x = (index) => MARGIN + lanes[index] * pitch;
  const y = (index) => (index + 0.5) * ROW_HEIGHT;
  const edges = steps.flatMap((step) => step.waits_for.map((earlier) => [earlier, step.index]));
  const outline = (some) =>
    some.map(([from, to]) =>
      `M${x(from)},${y(from)} V${y(to - 1)} C${x(from)},${y(to - 0.4)} ${x(to)},${y(to - 0.6)} ${x(to)},${y(to)}`,
    ).join(" ");

  const marked = svg("path", { class: "marked" });
  const dots = steps.map(({ index, kind }) => svg("circle", { cx: x(index), cy: y(index), r: 4, class: kind }));
  const width = 2 * MARGIN + lastLane * pitch;
  return {
    width,
    drawing: svg("svg", { width, height: steps.length * ROW_HEIGHT, "aria-hidden": true },
      svg("path", { d: outline(edges) }), marked, dots),
    mark: (index) => marked.setAttribute("d", outline(edges.filter((edge) => edge.includes(index)))),
  };
}
