// The library backend that calls the server's HTTP API.
import { HTTP_STATUS, LibraryError } from "./types.js";

const UNREACHABLE_MESSAGE = "The lab's server does not respond. Check that it is still running.";

/** @type {import("./types.js").LibraryBackend} */
export const serverBackend = {
  getOverview: () => fetchJson("library"),
  setNickname: (name) => sendCommand("PUT", appendQuery("nickname", { name })),
  async listItems(collection, query = {}) {
    const { headers, body } = await sendRequest(appendQuery(collection, query));
    return { items: parseJson(body), total: Number(headers.get("X-Total-Count")) };
  },
  getItem: (kind, id) => fetchJson(`${getItemPath(kind, id)}/item`),
  getItemState: (kind, id) => fetchJson(`${getItemPath(kind, id)}/state`),
  getFile: (kind, id) => fetchBytes(getItemPath(kind, id)),
  getLevelText: (id) => fetchJson(`${getItemPath("levels", id)}/text`),
  async addItem(kind, file, name, automatic) {
    const path = appendQuery(kind === "any" ? "library" : kind, { name, automatic });
    // Send a Blob, because open developer tools would retain every uploaded array in memory.
    const requestInit = { method: "POST", body: new Blob([/** @type {BlobPart} */ (file)]) };
    const { headers, body } = await sendRequest(path, requestInit);
    return { ...parseJson(body), outcome: headers.get("X-Outcome") };
  },
  renameItem: (kind, id, name) =>
    sendCommand("PATCH", appendQuery(getItemPath(kind, id), { name })),
  deleteItem: (kind, id) => sendCommand("DELETE", getItemPath(kind, id)),
  restoreItem: (kind, id) => sendCommand("POST", `${getItemPath(kind, id)}/restore`),
  emptyBin: () => sendCommand("DELETE", "bin"),
  getActor(source, format) {
    const suffix = source.from === "runs" ? `/actors/${source.which}` : "";
    return fetchBytes(appendQuery(getItemPath(source.from, source.id) + suffix, { format }));
  },
  getShippedMetadata: () => fetchJson("shipped-facts"),
};

/** @param {Uint8Array} body */
const parseJson = (body) => JSON.parse(new TextDecoder().decode(body));

/** @param {string} collection @param {string} id may come from the page's URL */
function getItemPath(collection, id) {
  if (!/^[\w-]{1,64}$/.test(id))
    throw new LibraryError("The library has no such item.", HTTP_STATUS.notFound);
  return `${collection}/${id}`;
}

/** @param {string} path @param {object} query */
function appendQuery(path, query) {
  const entries = Object.entries(query).filter(([, value]) => value !== undefined);
  return entries.length ? `${path}?${new URLSearchParams(entries)}` : path;
}

/** @param {string} path @param {RequestInit} [init] */
async function sendRequest(path, init) {
  let response, body;
  try {
    response = await fetch(`api/${path}`, init);
    body = new Uint8Array(await response.arrayBuffer());
  } catch {
    throw new LibraryError(UNREACHABLE_MESSAGE, HTTP_STATUS.unavailable);
  }
  const { ok, status, headers } = response;
  const contentType = headers.get("Content-Type") ?? "";
  if (ok && !contentType.startsWith("text/html")) return { headers, body };
  const detail = contentType === "application/json" && parseJson(body).detail;
  if (detail) throw new LibraryError(detail, status);
  if (status === HTTP_STATUS.tooLarge) {
    throw new LibraryError("The proxy in front of the lab refuses a file this large.", status);
  }
  // The response is a proxy's error or login page, or the result of a server bug.
  const message = `The server sent an unexpected response (status ${status}).`;
  throw new LibraryError(
    status >= 502 ? UNREACHABLE_MESSAGE : `${message} Reload the page.`,
    HTTP_STATUS.unavailable,
  );
}

/** @param {string} path @param {RequestInit} [init] */
async function fetchJson(path, init) {
  return parseJson((await sendRequest(path, init)).body);
}

/** @param {string} path */
async function fetchBytes(path) {
  return (await sendRequest(path)).body;
}

/** @param {string} method @param {string} path */
async function sendCommand(method, path) {
  await sendRequest(path, { method });
}
