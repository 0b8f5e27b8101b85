// The list of models, kept fresh, and the one that is chosen.

import { Refusal, call, callJson, hasKey, modelPath, setKey } from "./api.js";
import { byId, html, number } from "./dom.js";
import { showCaches, showFigures } from "./figures.js";
import { openGraph } from "./inspect.js";
import { History } from "./metrics.js";
import { openRequest } from "./request.js";

const POLL_MILLISECONDS = 1000;

const history = new History();
let models = new Map();
let listed = null;
let opened = { key: null, calls: new AbortController() };

/** The index has an entry for each version; a model is ready if any of them is. */
function byName(index) {
  const found = new Map();
  for (const entry of index) {
    if (found.get(entry.name)?.state !== "READY" || entry.state === "READY") found.set(entry.name, entry);
  }
  return found;
}

function chosen() {
  const all = [...models.values()];
  const name = new URLSearchParams(location.hash.slice(1)).get("model");
  return models.get(name) ?? all.find((model) => model.state === "READY") ?? all[0];
}

function showList(current) {
  // Links are replaced only on a change, or the one in focus would be lost at every poll.
  const key = JSON.stringify([...models.keys()]);
  if (key !== listed) {
    listed = key;
    const link = (name) =>
      html("a", { href: `#${new URLSearchParams({ model: name })}`, title: name }, html("span", {}, name), html("small"));
    byId("models").replaceChildren(...[...models.keys()].map(link));
  }
  [...models.values()].forEach((model, position) => {
    const link = byId("models").children[position];
    const rate = history.recent(model.name).rate;
    link.dataset.state = model.state;
    link.ariaCurrent = String(model === current);
    if (model.state !== "READY") link.lastChild.textContent = model.state.toLowerCase();
    else link.lastChild.textContent = rate ? `${number(rate)}/s` : "ready";
  });
}

function showSignature({ inputs, outputs }) {
  const rows = (heading, tensors) =>
    tensors.map(({ name, datatype, shape }, position) =>
      html("tr", {},
        html("th", {}, position ? "" : heading),
        html("td", {}, name),
        html("td", { class: "quiet" }, `${datatype} [${shape.join(", ")}]`)));
  byId("signature").replaceChildren(...rows("In", inputs), ...rows("Out", outputs));
}

async function open({ name, version, state }, signal) {
  byId("name").textContent = name;
  byId("about").textContent = state.toLowerCase();
  byId("served").hidden = true;
  if (state !== "READY") return;
  const metadata = await callJson(modelPath(name), { signal });
  byId("about").textContent = `${metadata.platform}, version ${version}`;
  showSignature(metadata);
  byId("served").hidden = false;
  openRequest(metadata, signal);
  openGraph(name, signal);
}

function show() {
  const model = chosen();
  showList(model);
  showCaches(history.cacheHits());
  byId("model").hidden = !model;
  byId("trouble").textContent = model ? "" : "No model is served.";
  if (!model) return;
  byId("reason").textContent = model.reason ?? "";
  showFigures(history, model.name);

  const key = JSON.stringify([model.name, model.version, model.state]);
  if (key === opened.key) return;
  opened.calls.abort();
  opened = { key, calls: new AbortController() };
  const { signal } = opened.calls;
  open(model, signal).catch((error) => {
    if (signal.aborted) return;
    opened.key = null; // the next poll tries again
    byId("reason").textContent = error.message;
  });
}

async function refresh() {
  try {
    const [index, metrics] = await Promise.all([callJson("v2/repository/index", { body: "{}" }), call("metrics")]);
    models = byName(index);
    history.add(metrics, performance.now() / 1000);
    byId("sign-in").hidden = true;
    show();
  } catch (error) {
    if (error instanceof Refusal && error.status === 401) askForKey();
    else byId("trouble").textContent = `The server does not answer: ${error.message}`;
  }
}

function askForKey() {
  byId("trouble").textContent = hasKey() ? "The key was refused." : "";
  byId("model").hidden = true;
  byId("sign-in").hidden = false;
  byId("key").focus();
}

async function poll() {
  if (!document.hidden && byId("sign-in").hidden) await refresh();
  setTimeout(poll, POLL_MILLISECONDS);
}

byId("sign-in").onsubmit = (event) => {
  event.preventDefault();
  setKey(byId("key").value.trim());
  event.target.reset();
  refresh();
};
addEventListener("hashchange", show);
poll();
