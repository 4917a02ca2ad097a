// Runs in the sandbox's worker. Forwards Python's output to the page at a limited rate.

const MAX_CHARACTERS = 20_000;
const FLUSH_INTERVAL_MS = 100;
/** The burst allowance lets the last lines before a hang reach the page. */
const BURST_SIZE = 50;

const decoder = new TextDecoder();
let bufferedText = "";
/** The time at which all messages so far would have been sent, at one per `FLUSH_INTERVAL_MS`. */
let scheduledAt = 0;
let flushTimer = 0;

/**
 * Buffers Pyodide's output. It also flushes, because timers cannot fire during an infinite loop.
 * @param {Uint8Array} bytes
 */
export function writeOutput(bytes) {
  bufferedText += decoder.decode(bytes, { stream: true });
  if (bufferedText.length > 2 * MAX_CHARACTERS) bufferedText = bufferedText.slice(-MAX_CHARACTERS);
  if (
    bufferedText.endsWith("\n") &&
    scheduledAt - performance.now() < BURST_SIZE * FLUSH_INTERVAL_MS
  )
    flushOutput();
  else flushTimer ||= setTimeout(flushOutput, 2 * FLUSH_INTERVAL_MS);
  return bytes.length;
}

/** Sends the last `MAX_CHARACTERS` of the buffered output to the page, and empties the buffer. */
export function flushOutput() {
  clearTimeout(flushTimer);
  if (bufferedText) postMessage({ printed: bufferedText.slice(-MAX_CHARACTERS) });
  [bufferedText, scheduledAt, flushTimer] = [
    "",
    Math.max(scheduledAt, performance.now()) + FLUSH_INTERVAL_MS,
    0,
  ];
}
