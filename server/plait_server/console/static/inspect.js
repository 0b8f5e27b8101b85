// The fused graph, one step to a row, linked to its source nodes and to the timeline of a run.

import { Refusal, callJson, modelPath } from "./api.js";
import { byId, count, html, percent } from "./dom.js";
import { ROW_HEIGHT, drawEdges } from "./edges.js";
import { drawTimeline, microseconds, timeByStep } from "./timeline.js";

class GraphView {
  constructor({ steps, nodes }, run) {
    this.steps = steps;
    this.sourceOps = new Map(Object.entries(nodes));
    this.times = timeByStep(run?.spans ?? []);
    this.slowest = [...this.times.values()].reduce((most, time) => Math.max(most, time), 0);
    this.edges = drawEdges(steps);
    this.rows = steps.map((step) => this.row(step));

    const find = (text) => {
      byId("find").value = text;
      this.search();
    };
    byId("graph-summary").replaceChildren(
      `${count(steps.length, "step")} from ${count(this.sourceOps.size, "node")}`,
      ...[...Map.groupBy(steps, (step) => step.kind)].map(([kind, its]) =>
        html("span", { class: `kind ${kind}` }, `${its.length} ${kind}`)),
    );
    byId("timeline").replaceChildren(...(run ? drawTimeline(run, (index) => this.choose(index), find) : []));
    byId("steps").replaceChildren(html("div", {}, this.rows, this.edges.drawing));
    byId("steps").onkeydown = (event) => {
      const move = { ArrowUp: -1, ArrowDown: 1 }[event.key];
      if (!move) return;
      event.preventDefault();
      this.choose(this.chosen + move);
    };
    byId("find").oninput = () => this.search();
    byId("find").onkeydown = (event) => {
      if (event.key === "Enter") this.search(this.chosen);
    };
    byId("step").replaceChildren();
    this.choose(0);
    this.search();
  }

  row({ index, op, outputs, sources }) {
    const time = this.times.get(index);
    const others = sources.length > 1 ? ` +${sources.length - 1}` : "";
    const style = { height: `${ROW_HEIGHT}px`, paddingLeft: `${this.edges.width}px` };
    return html("div", { id: `step-${index}`, role: "option", style, onclick: () => this.choose(index) },
      html("small", { class: "quiet" }, String(index)),
      html("b", { title: op }, op),
      html("code", { class: "quiet" }, Object.values(outputs).join(", ")),
      html("span", { class: "source quiet" }, html("bdi", {}, sources[0] ?? "", others)),
      time === undefined ? [] : html("small", { class: "cost" },
        html("i", { style: { width: percent(time / this.slowest) } }), microseconds(time)));
  }

  /** Dims the steps that do not match, and chooses the first match below `after`. */
  search(after = -1) {
    const wanted = byId("find").value.trim().toLowerCase();
    const matches = this.steps.map(({ op, sources, outputs }) =>
      [op, ...sources, ...sources.map((name) => this.sourceOps.get(name) ?? ""), ...Object.keys(outputs)]
        .some((text) => text.toLowerCase().includes(wanted)));
    this.rows.forEach((row, index) => row.classList.toggle("dim", !matches[index]));
    for (const bar of this.bars()) bar.classList.toggle("dim", matches[bar.dataset.step] === false);
    const next = matches.indexOf(true, after + 1);
    if (wanted) this.choose(next < 0 ? matches.indexOf(true) : next);
  }

  bars() {
    return byId("timeline").querySelectorAll(".track i");
  }

  choose(index) {
    const [row, list] = [this.rows[index], byId("steps")];
    if (!row) return;
    this.rows[this.chosen]?.removeAttribute("aria-selected");
    this.chosen = index;
    row.ariaSelected = "true";
    list.setAttribute("aria-activedescendant", row.id);
    const offset = index * ROW_HEIGHT - list.scrollTop;
    if (offset < 0 || offset + ROW_HEIGHT > list.clientHeight) list.scrollTop += offset - list.clientHeight / 2;
    this.edges.mark(index);
    for (const bar of this.bars()) bar.classList.toggle("chosen", bar.dataset.step === String(index));
    byId("step").replaceChildren(...this.details(this.steps[index]));
  }

  details({ index, op, kind, outputs, sources, waits_for }) {
    const part = (title, items) => (items.length ? [html("h2", {}, title), html("ul", {}, items)] : []);
    const pair = (name, note = "") => html("li", {}, html("code", {}, name), " ", html("span", { class: "quiet" }, note));
    const link = (other) =>
      html("li", {}, html("button", { onclick: () => this.choose(other) }, `${other} ${this.steps[other].op}`));
    const followers = this.steps.filter((step) => step.waits_for.includes(index)).map((step) => step.index);
    const time = this.times.has(index) ? `, ${microseconds(this.times.get(index))}` : "";
    return [
      html("h3", {}, op),
      html("p", { class: `kind ${kind}` }, `Step ${index}, ${kind}${time}`),
      ...part("Source nodes", sources.map((name) => pair(name, this.sourceOps.get(name)))),
      ...part("Gives", Object.entries(outputs).map(([name, type]) => pair(name, type))),
      ...part("After", waits_for.map(link)),
      ...part("Before", followers.map(link)),
    ];
  }
}

/** Shows what `fetchRun` gives: a graph, with or without spans. */
async function show(fetchRun, signal) {
  const note = byId("graph-note");
  try {
    const run = await fetchRun();
    note.textContent = "";
    byId("graph").hidden = byId("find").hidden = byId("time").hidden = false;
    new GraphView(run.graph, run.spans && run);
  } catch (error) {
    if (signal.aborted) return;
    const isOff = error instanceof Refusal && error.status === 403;
    byId("time").hidden = isOff;
    note.className = isOff ? "quiet" : "failure";
    note.textContent = isOff ? "Start the server with --allow-inspect to see the graph and time a run." : error.message;
  }
}

export function openGraph(model, signal) {
  const ask = (route, body) => callJson(`${modelPath(model)}/${route}`, { body, signal });
  for (const id of ["graph-summary", "graph-note", "timeline"]) byId(id).replaceChildren();
  byId("graph").hidden = byId("find").hidden = byId("time").hidden = true;
  byId("find").value = "";
  byId("time").onclick = () => show(() => ask("timeline", byId("body").value), signal);
  show(async () => ({ graph: await ask("graph") }), signal);
}
