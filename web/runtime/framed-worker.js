// A worker inside a sandboxed frame, which has a null origin and a CSP that blocks all requests.
import { getAssetUrl } from "./assets.js";

const MB = 2 ** 20;
/** Token-bucket limits on the worker's output: the rate per second and the burst capacity. */
const MESSAGE_RATE_LIMIT = { rate: 500, burst: 5000 };
const BYTE_RATE_LIMIT = { rate: 16 * MB, burst: 128 * MB };
const MAX_NODE_COUNT = 200_000;
const MAX_ERROR_LENGTH = 2000;

/** A Worker substitute that forwards only plain data, within size and rate limits. */
export class FramedWorker extends EventTarget {
  #frame = document.createElement("iframe");
  #channel = new MessageChannel();
  #tokenBucket = {
    messages: MESSAGE_RATE_LIMIT.burst,
    bytes: BYTE_RATE_LIMIT.burst,
    at: performance.now(),
  };

  /** @param {Promise<string>} scriptUrlPromise a data: URL */
  constructor(scriptUrlPromise) {
    super();
    const frame = this.#frame;
    frame.sandbox.add("allow-scripts");
    frame.hidden = true;
    frame.src = getAssetUrl("sandbox.html");
    // A null origin can be targeted only with "*". No user code has run, so the frame cannot have
    // navigated.
    const startWorker = (/** @type {string} */ url) =>
      frame.contentWindow?.postMessage(url, "*", [this.#channel.port2]);
    frame.addEventListener("load", () => scriptUrlPromise.then(startWorker, () => {}), {
      once: true,
    });
    this.#channel.port1.onmessage = ({ data }) => this.#handleMessage(data);
    document.body.append(frame);
  }

  /** @param {unknown} message */
  postMessage(message) {
    this.#channel.port1.postMessage(message);
  }

  /** Removes the frame, which terminates the worker even in an infinite loop. */
  terminate() {
    this.#channel.port1.onmessage = null;
    this.#channel.port1.close();
    this.#frame.remove();
  }

  /** @param {{payload?: any, crash?: string}} message as the frame's own script wraps it */
  #handleMessage({ payload, crash }) {
    if (crash !== undefined) return this.#dispatchError(crash.slice(0, MAX_ERROR_LENGTH));
    const [bucket, now] = [this.#tokenBucket, performance.now()];
    const elapsedSeconds = (now - bucket.at) / 1000;
    bucket.messages =
      Math.min(
        bucket.messages + elapsedSeconds * MESSAGE_RATE_LIMIT.rate,
        MESSAGE_RATE_LIMIT.burst,
      ) - 1;
    bucket.bytes =
      Math.min(bucket.bytes + elapsedSeconds * BYTE_RATE_LIMIT.rate, BYTE_RATE_LIMIT.burst) -
      estimateSize(payload);
    bucket.at = now;
    if (bucket.messages < 0 || bucket.bytes < 0)
      return this.#dispatchError("it sent too much data to the page");
    this.dispatchEvent(new MessageEvent("message", { data: sanitiseResponse(payload ?? {}) }));
  }

  /** @param {string} message */
  #dispatchError(message) {
    this.dispatchEvent(new ErrorEvent("error", { message }));
  }
}

/**
 * Converts every non-raw response to an error, because Comlink would deserialise it as a live
 * object.
 * @param {any} payload
 */
function sanitiseResponse(payload) {
  if (!payload.id || payload.type === "RAW") return payload;
  const { name, message } = payload.value?.value ?? {};
  const truncateText = (/** @type {unknown} */ text) =>
    typeof text === "string" ? text.slice(0, MAX_ERROR_LENGTH) : "Error";
  const value = {
    isError: true,
    value: { name: truncateText(name), message: truncateText(message) },
  };
  return { id: payload.id, type: "HANDLER", name: "throw", value };
}

/**
 * Returns the approximate size in bytes, or Infinity for a non-plain object or too many nodes, as
 * in a cycle.
 * @param {unknown} message
 */
function estimateSize(message) {
  const nodes = [message];
  let byteCount = 0;
  for (const node of nodes) {
    byteCount += 16;
    if (typeof node === "string") byteCount += node.length;
    else if (ArrayBuffer.isView(node)) byteCount += node.buffer.byteLength;
    else if (node && typeof node === "object") {
      const isPlain = Array.isArray(node) || Object.getPrototypeOf(node) === Object.prototype;
      const entries = Object.entries(node);
      if (!isPlain || nodes.length + entries.length > MAX_NODE_COUNT) return Infinity;
      for (const [key, value] of entries) {
        byteCount += key.length;
        nodes.push(value);
      }
    }
  }
  return byteCount;
}
