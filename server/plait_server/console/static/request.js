// The editable request: sent as it is written, or copied as code.

import { Refusal, call, hasKey, modelPath } from "./api.js";
import { byId, duration } from "./dom.js";
import { laidOut } from "./json.js";

const MOST_ELEMENTS_SHOWN = 256;

// The key itself stays out of the code, which people paste into chats and files.
const asCurl = (url, body) => `\
curl '${url}'${hasKey() ? ' -H "Authorization: Bearer $API_KEY"' : ""} \\
  -H 'Content-Type: application/json' --data-binary @- <<'END_OF_REQUEST'
${body}
END_OF_REQUEST
`;

const asPython = (url, body) => `\
import json${hasKey() ? "\nimport os" : ""}
from urllib.request import Request, urlopen

body = '''${body.replace(/[\\']/g, "\\$&")}'''
url = '${url}'
headers = {'Content-Type': 'application/json'}
${hasKey() ? "headers['Authorization'] = 'Bearer ' + os.environ['API_KEY']\n" : ""}\
with urlopen(Request(url, body.encode(), headers)) as reply:
    print(json.load(reply))
`;

function showResult(outcome, text, look = "quiet") {
  byId("outcome").textContent = outcome;
  byId("outcome").className = look;
  byId("result").textContent = text;
}

async function send(path, signal) {
  const started = performance.now();
  byId("send").disabled = true;
  try {
    const reply = await call(path, { body: byId("body").value, signal });
    const seconds = (performance.now() - started) / 1000;
    showResult(`200 OK, ${duration(seconds)}`, laidOut(reply, MOST_ELEMENTS_SHOWN), "success");
  } catch (error) {
    if (!signal.aborted) showResult(error instanceof Refusal ? error.status : "No answer", error.message, "failed");
  } finally {
    byId("send").disabled = false;
  }
}

/** Browsers keep the clipboard from a page that came over plain HTTP from another machine. */
async function copy(code) {
  try {
    await navigator.clipboard.writeText(code);
    showResult("Copied", code);
  } catch {
    showResult("Press Ctrl+C to copy", code);
    getSelection().selectAllChildren(byId("result"));
  }
}

export async function openRequest({ name, inputs }, signal) {
  const path = `${modelPath(name)}/infer`;
  const url = new URL(path, location.href).href;
  const editor = byId("body");
  byId("send").onclick = () => send(path, signal);
  byId("copy-curl").onclick = () => copy(asCurl(url, editor.value));
  byId("copy-python").onclick = () => copy(asPython(url, editor.value));
  editor.onkeydown = (event) => {
    if (event.key === "Enter" && (event.ctrlKey || event.metaKey)) byId("send").click();
  };

  showResult("", "");
  editor.value = "";
  const sample = await call(`${modelPath(name)}/sample`, { signal }).catch(() => null);
  if (signal.aborted || editor.value) return;
  editor.value = laidOut(sample ?? JSON.stringify({ inputs: inputs.map((input) => ({ ...input, data: [] })) }));
  if (sample === null) showResult("No example is known: fill in the shapes and data", "");
}
