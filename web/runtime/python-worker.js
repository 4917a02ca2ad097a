// The page's proxy for one Python worker.

import { wrap } from "comlink";
import { downloadAssets, getAssetUrl, refreshDownloads } from "./assets.js";
import { ON_DEMAND_PACKAGES } from "./constants.js";

/** @import {FetchedAsset} from "./assets.js" */
/** @import {Args, Call, Result} from "./messages.js" */

/**
 * @typedef {object} BootProgress
 * @property {"download" | "start"} stage
 * @property {string} label a user-facing description of the stage
 * @property {number} loaded bytes received, counted after decompression
 * @property {number} total
 */
/** @typedef {(progress: BootProgress) => void} ProgressCallback */
/** @typedef {EventTarget & {postMessage: (message: any) => void, terminate: () => void}} WorkerLike */

// Pyodide's boot never settles if its wasm is corrupt, so it fails after this long without
// progress.
const WATCHDOG_MS = 60_000;

/**
 * Resolves to a booted worker, or rejects with a message that includes recovery advice.
 * @param {{numpy?: boolean, onProgress?: ProgressCallback}} [options]
 */
export async function startPythonWorker({ numpy = false, onProgress = () => {} } = {}) {
  const worker = new PythonWorker();
  await worker.bootPython(numpy, onProgress);
  return worker;
}

/** Boots Python in a worker, forwards calls to it and reports its crashes. */
export class PythonWorker {
  #worker;
  /** @type {import("comlink").Remote<import("./worker.js").WorkerApi>} */
  #remote;
  /** @type {Set<(error: Error) => void>} */
  #pendingRejections = new Set();
  /** @type {Set<(error: Error) => void>} */
  #crashListeners = new Set();
  /** @type {Error | undefined} */
  #terminationError;
  /** @type {Promise<void> | undefined} */
  #numpyPromise;
  /** @type {Map<string, Promise<void>>} */
  #packagePromises = new Map();
  #lastLoopId = 0;

  /** @param {WorkerLike} worker @param {string} recoveryHint appended to crash messages */
  constructor(
    worker = new Worker(getAssetUrl("worker.js"), { type: "module" }),
    recoveryHint = "Reload the page to start again.",
  ) {
    this.#worker = worker;
    this.#remote = wrap(worker);
    worker.addEventListener("error", (event) => {
      const { message } = /** @type {ErrorEvent} */ (event);
      // The message is undefined only if the script failed to download.
      this.terminateWithError(
        message === undefined
          ? createBootError("worker.js could not be downloaded")
          : new Error(`Python stopped (${message}). ${recoveryHint}`),
      );
    });
  }

  /**
   * Calls a Python method, and retries after loading any on-demand package that it needs.
   * @template {Call} Name
   * @param {Name} name "part.method" in lab/apps/worker
   * @param {Args<Name>} args
   * @returns {Promise<Result<Name>>}
   */
  async call(name, ...args) {
    const unfetchedPackages = new Set(ON_DEMAND_PACKAGES);
    for (;;) {
      try {
        return await this.#rejectOnTermination(this.#remote.callPython(name, args));
      } catch (error) {
        const { name: errorName, message: packageName } = /** @type {Error} */ (error);
        if (errorName !== "PackageNeeded" || !unfetchedPackages.delete(packageName)) throw error;
        await this.loadPackage(packageName);
      }
    }
  }

  /**
   * Makes the worker call a method repeatedly, replacing any earlier loop. Resolves when a result
   * has `done: true` or the loop is stopped, after every result has been passed to `onResult`.
   * @template {Call} Name
   * @param {Name} name
   * @param {Args<Name>} args
   * @param {(result: Result<Name>) => void} onResult
   */
  async runLoop(name, args, onResult) {
    const loopId = ++this.#lastLoopId;
    const handleMessage = (/** @type {Event} */ event) => {
      const { data } = /** @type {MessageEvent} */ (event);
      if (data.loopId === loopId) onResult(data.result);
    };
    this.#worker.addEventListener("message", handleMessage);
    try {
      await this.#rejectOnTermination(this.#remote.runLoop(loopId, name, args));
    } finally {
      this.#worker.removeEventListener("message", handleMessage);
    }
  }

  stopLoop() {
    return this.#rejectOnTermination(this.#remote.stopLoop());
  }

  /**
   * Installs numpy and msgspec. Repeated calls share one installation.
   * @param {ProgressCallback} [onProgress]
   */
  loadNumpy(onProgress = () => {}) {
    this.#numpyPromise ??= this.#runBootSteps(onProgress, async (fetchFiles) => {
      const files = await fetchFiles("numpy", ["micropip", "numpy", "msgspec"]);
      await this.#remote.installWheels(files.micropip, [files.numpy, files.msgspec]);
      await this.#remote.importNumpy();
    });
    return this.#numpyPromise;
  }

  /**
   * Installs an optional package. Repeated calls share one installation.
   * @param {string} name one of a method's `packages`, or one that Python has asked for
   * @param {ProgressCallback} [onProgress]
   */
  loadPackage(name, onProgress = () => {}) {
    const packagePromise =
      this.#packagePromises.get(name) ??
      this.#runBootSteps(onProgress, async (fetchFiles) => {
        const files = await fetchFiles(name, ["micropip", name]);
        if (ON_DEMAND_PACKAGES.includes(name)) await this.#remote.mountWheel(files[name]);
        else await this.#remote.installWheels(files.micropip, [files[name]]);
      });
    this.#packagePromises.set(name, packagePromise);
    return packagePromise;
  }

  /** Resolves to the size of the worker's wasm memory. */
  getMemoryBytes() {
    return this.#rejectOnTermination(this.#remote.getMemoryBytes());
  }

  /**
   * Registers a crash listener, and returns a function that removes it.
   * @param {(error: Error) => void} listener called once on a crash, but not by `terminate`
   */
  onCrash(listener) {
    this.#crashListeners.add(listener);
    return () => this.#crashListeners.delete(listener);
  }

  /** Terminates the worker immediately. Pending and later calls reject with `reason`. */
  terminate(reason = new Error("The worker was stopped.")) {
    this.#terminationError ??= reason;
    this.#worker.terminate();
    for (const reject of this.#pendingRejections) reject(reason);
    this.#pendingRejections.clear();
  }

  /**
   * Downloads and boots Python, with numpy if `needsNumpy` is true, and opens the session.
   * @param {boolean} needsNumpy
   * @param {ProgressCallback} onProgress
   * @param {Promise<string> | string} interpreterUrl the URL of Pyodide's script
   */
  async bootPython(needsNumpy, onProgress, interpreterUrl = getAssetUrl("interpreter")) {
    const remote = this.#remote;
    await this.#runBootSteps(onProgress, async (fetchFiles, resetWatchdog) => {
      const assetNames = ["wasm", "stdlib", "lab"];
      if (needsNumpy) assetNames.push("micropip", "numpy", "msgspec", "training");
      const [files] = await Promise.all([
        fetchFiles(needsNumpy ? "Python and numpy" : "Python", assetNames),
        Promise.resolve(interpreterUrl).then((url) => remote.loadInterpreter(url)),
      ]);
      const { wasm, stdlib } = files;
      await remote.bootPyodide({ wasm, stdlib });
      resetWatchdog();
      if (needsNumpy) {
        const wheels = [files.numpy, files.msgspec, files.lab, files.training];
        await remote.installWheels(files.micropip, wheels);
        resetWatchdog();
        await remote.importNumpy();
        resetWatchdog();
        this.#numpyPromise = Promise.resolve();
      } else {
        await remote.mountWheel(files.lab);
      }
      await remote.openSession();
    });
  }

  /**
   * Runs `runSteps` with progress reports and a watchdog, and converts a failure to a user-facing
   * error.
   * @param {ProgressCallback} onProgress
   * @param {(fetchFiles: (description: string, names: string[]) => Promise<Record<string, FetchedAsset>>,
   *   resetWatchdog: () => void) => Promise<void>} runSteps
   */
  async #runBootSteps(onProgress, runSteps) {
    let watchdogTimerId = 0;
    /** @type {Promise<void>} */
    const bootPromise = new Promise((resolve, reject) => {
      const resetWatchdog = () => {
        clearTimeout(watchdogTimerId);
        watchdogTimerId = setTimeout(reject, WATCHDOG_MS, new Error("no progress for a minute"));
      };
      const reportProgress = (/** @type {BootProgress} */ progress) => {
        resetWatchdog();
        if (!this.#terminationError) onProgress(progress);
      };
      /** @param {string} description @param {string[]} names */
      const fetchFiles = (description, names) =>
        downloadAssets(names, (loaded, total) => {
          if (loaded < total) {
            reportProgress({
              stage: "download",
              label: `Downloading ${description}`,
              loaded,
              total,
            });
          } else
            reportProgress({ stage: "start", label: `Starting ${description}`, loaded, total });
        });
      runSteps(fetchFiles, resetWatchdog).then(resolve, reject);
    });
    try {
      await this.#rejectOnTermination(bootPromise);
    } catch (cause) {
      if (this.#terminationError) throw this.#terminationError;
      const bootError = createBootError(cause);
      refreshDownloads();
      this.terminateWithError(bootError);
      throw bootError;
    } finally {
      clearTimeout(watchdogTimerId);
    }
  }

  /** Terminates the worker and notifies the crash listeners. @param {Error} error */
  terminateWithError(error) {
    if (this.#terminationError) return;
    this.terminate(error);
    for (const listener of this.#crashListeners) listener(error);
  }

  /**
   * Rejects if the worker terminates first. Promise.race would also do that, but it would
   * retain every reply for the lifetime of the worker.
   * @template T
   * @param {Promise<T>} responsePromise
   * @returns {Promise<T>}
   */
  #rejectOnTermination(responsePromise) {
    return new Promise((resolve, reject) => {
      if (this.#terminationError) return reject(this.#terminationError);
      this.#pendingRejections.add(reject);
      responsePromise.then(resolve, reject).finally(() => this.#pendingRejections.delete(reject));
    });
  }
}

/** @param {unknown} cause */
function createBootError(cause) {
  const lastLine = String(cause instanceof Error ? cause.message : cause)
    .trim()
    .split("\n")
    .at(-1);
  const recoveryHint = "Check the connection and that the server is running, then reload the page.";
  return new Error(`The lab could not start (${lastLine}). ${recoveryHint}`, { cause });
}
