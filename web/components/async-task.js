import { getErrorMessage } from "./formatting.js";

/**
 * The argument that a task passes to its work function.
 * @template T
 * @typedef {object} TaskContext
 * @property {AbortSignal} signal aborted once the result is no longer needed
 * @property {(fraction: number, value?: T) => void} reportProgress takes an optional partial value
 */

/**
 * An asynchronous task whose value, progress and error are tied to its inputs. All three are hidden
 * while the inputs differ by identity from those at the start, so a view cannot show stale results.
 * @template T
 */
export class AsyncTask {
  /** The latest value for any inputs. Display it only if marked as stale. @type {T | undefined} */
  latestValue;
  /** @type {{inputs: unknown[], abortController?: AbortController, fraction?: number, value?: T, error?: string} | undefined} */
  #state;
  #queue = Promise.resolve();
  #getInputs;
  #onChange;

  /** @param {() => unknown[]} getInputs @param {() => void} onChange */
  constructor(getInputs, onChange) {
    this.#getInputs = getInputs;
    this.#onChange = onChange;
  }

  get #currentState() {
    const [currentInputs, startInputs] = [this.#getInputs(), this.#state?.inputs];
    return startInputs && currentInputs.every((input, index) => input === startInputs[index])
      ? this.#state
      : undefined;
  }

  get value() {
    return this.#currentState?.value;
  }

  /** Sets the value for the current inputs, for example after the work has changed them. */
  set value(value) {
    this.stop();
    this.#state = { inputs: this.#getInputs(), value };
    this.#onChange();
  }

  get error() {
    return this.#currentState?.error ?? "";
  }

  get fraction() {
    return this.#currentState?.fraction ?? 0;
  }

  get isBusy() {
    return Boolean(this.#currentState?.abortController);
  }

  /**
   * Starts `work` unless it is running or complete for the current inputs.
   * @param {(progress: TaskContext<T>) => Promise<T | undefined>} work
   */
  async ensureStarted(work) {
    if (this.isBusy) await this.#queue;
    else if (this.value === undefined) await this.start(work);
  }

  /**
   * Aborts earlier work and waits for it before starting `work`, so that rapid input changes do not
   * build a queue in a worker.
   * @param {(progress: TaskContext<T>) => Promise<T | undefined>} work
   */
  start(work) {
    this.stop();
    const abortController = new AbortController();
    const { signal } = abortController;
    this.#state = { inputs: this.#getInputs(), abortController };
    const state = this.#state;
    /** @type {TaskContext<T>["reportProgress"]} */
    const reportProgress = (fraction, value) => {
      if (value !== undefined) this.latestValue = state.value = value;
      state.fraction = fraction;
      if (state === this.#state && !this.#currentState) this.stop();
      this.#onChange();
    };
    this.#onChange();
    this.#queue = this.#queue.then(async () => {
      try {
        signal.throwIfAborted();
        reportProgress(1, await work({ signal, reportProgress }));
      } catch (error) {
        [state.value, state.error] = [undefined, getErrorMessage(error)];
      }
      state.abortController = undefined;
      this.#onChange();
    });
    return this.#queue;
  }

  /** Aborts the running work and discards its partial result. */
  stop() {
    if (!this.#state?.abortController) return;
    this.#state.abortController.abort();
    this.#state = undefined;
  }
}
