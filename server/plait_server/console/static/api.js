// Calls to the server. Paths are relative, so the console also works under a proxy's prefix.

const KEY = "plait-api-key";

export class Refusal extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }
}

export const hasKey = () => sessionStorage.getItem(KEY) !== null;
export const setKey = (key) => sessionStorage.setItem(KEY, key);

/** The quote is escaped too, so that the path can stand in quoted code. */
export const modelPath = (name) => `v2/models/${encodeURIComponent(name).replaceAll("'", "%27")}`;

/** The reply's text. With a `body`, the request is a POST. */
export async function call(path, { body, signal } = {}) {
  const headers = hasKey() ? { authorization: `Bearer ${sessionStorage.getItem(KEY)}` } : {};
  const method = body === undefined ? "GET" : "POST";
  const reply = await fetch(path, { method, headers, body, signal, cache: "no-store" });
  if (reply.ok) return reply.text();
  const isJson = reply.headers.get("content-type") === "application/json";
  throw new Refusal(reply.status, isJson ? (await reply.json()).error : await reply.text());
}

export const callJson = async (path, options) => JSON.parse(await call(path, options));
