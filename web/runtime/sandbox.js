// The worker that runs a user's code. All of its messages are untrusted.
import * as v from "valibot";
import { downloadAssets } from "./assets.js";
import { FramedWorker } from "./framed-worker.js";
import { PythonWorker } from "./python-worker.js";
import { RESPONSE_SCHEMAS } from "./sandbox-schemas.js";
import {
  assertValid,
  createCountSchema,
  createStringSchema,
  parseUntrustedValue,
} from "./schemas.js";

/** @import {Call} from "./messages.js" */
/** @typedef {{message: string, line: number, frames: string}} CodeFailure */

/** The limit on metrics and events, which the page retains for the lifetime of the run. */
const MAX_RETAINED_BYTES = 48 * 2 ** 20;
const failureSchema = v.object({
  message: createStringSchema(4000),
  line: createCountSchema(),
  frames: createStringSchema(20_000),
});

/** @param {string} name the script's name in the build manifest @returns {Promise<string>} */
async function loadAsDataUrl(name) {
  const { bytes } = (await downloadAssets([name], () => {}))[name];
  return new Promise((resolve, reject) => {
    const reader = new FileReader();
    reader.onload = () => resolve(String(reader.result));
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(new Blob([bytes], { type: "text/javascript" }));
  });
}

/** A Python worker in a sandboxed frame, which is terminated if a response fails validation. */
export class Sandbox extends PythonWorker {
  /** @type {(text: string) => void} */
  onPrint = () => {};
  /** @type {(failure: CodeFailure) => void} */
  onFailure = () => {};
  #retainedBytes = 0;

  constructor() {
    const scriptUrlPromise = loadAsDataUrl("worker.js");
    const worker = new FramedWorker(scriptUrlPromise);
    super(worker, "Press Run to start it again.");
    worker.addEventListener("message", (event) => {
      const { data } = /** @type {MessageEvent} */ (event);
      this.#terminateOnError(() => {
        if (data.printed)
          this.onPrint(parseUntrustedValue(createStringSchema(40_000), data.printed));
        if (data.failure) this.onFailure(parseUntrustedValue(failureSchema, data.failure));
      }).catch(() => {});
    });
    /** Resolves when Python has booted, before any user code has run. */
    this.ready = Promise.all([
      scriptUrlPromise,
      this.bootPython(true, () => {}, loadAsDataUrl("interpreter")),
    ]);
    this.ready.catch((error) => this.terminateWithError(error));
  }

  /** @type {PythonWorker["call"]} */
  async call(name, ...args) {
    const response = await super.call(name, ...args);
    return this.#terminateOnError(() => this.#validateResponse(name, response));
  }

  /** @type {PythonWorker["runLoop"]} */
  runLoop(name, args, onResult) {
    return super.runLoop(name, args, (response) => {
      this.#terminateOnError(() => onResult(this.#validateResponse(name, response))).catch(
        () => {},
      );
    });
  }

  /** Terminates the sandbox unless it responds within `timeoutMs`. @param {number} timeoutMs @param {Error} reason */
  async terminateIfUnresponsive(timeoutMs, reason) {
    const timerId = setTimeout(() => this.terminateWithError(reason), timeoutMs);
    await this.call("about.get_versions").catch(() => {});
    clearTimeout(timerId);
  }

  /** @param {Call} name @param {unknown} response @returns {any} */
  #validateResponse(name, response) {
    const schema = /** @type {import("./schemas.js").Schema<any>} */ (RESPONSE_SCHEMAS[name]);
    const result = parseUntrustedValue(schema, response);
    const { rows = "", events = [] } = result?.update ?? result ?? {};
    this.#retainedBytes += rows.length + (events.length && JSON.stringify(events).length);
    assertValid(
      this.#retainedBytes < MAX_RETAINED_BYTES,
      `at most ${MAX_RETAINED_BYTES} bytes of metrics`,
    );
    return result;
  }

  /** @template T @param {() => T} validate terminates the sandbox if it throws */
  async #terminateOnError(validate) {
    try {
      return validate();
    } catch (cause) {
      const reason = /** @type {Error} */ (cause).message.slice(0, 200);
      const error = new Error(
        `The sandbox was stopped, because its response was rejected (${reason}).`,
      );
      this.terminateWithError(error);
      throw error;
    }
  }
}
