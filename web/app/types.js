/** @import {PythonWorker} from "../runtime/python-worker.js" */

/**
 * Separate workers keep calls from queuing behind training. Each starts on first use and restarts
 * after a crash, so call the getter every time instead of caching the worker. `getAnyWorker` is for
 * calls that do not need numpy, and prefers a running worker.
 * @typedef {Record<"getPlayWorker" | "getTrainingWorker" | "getEvaluationWorker" | "getAnyWorker",
 *   () => Promise<PythonWorker>>} Workers
 */

/** @typedef {Pick<PythonWorker, "call" | "runLoop" | "stopLoop" | "onCrash">} TrainingWorker */
/**
 * The workers that a run and its reports use. The Code view implements this with its sandbox.
 * @typedef {{getTrainingWorker: () => Promise<TrainingWorker>, getEvaluationWorker: () => Promise<Pick<PythonWorker, "call">>}} RunWorkers
 */
/** @typedef {{workers: RunWorkers, notify: AppContext["notify"]}} ReportContext */

/** @typedef {{label: string, run: () => unknown}} ToastAction */

/** @typedef {URLSearchParams | Record<string, string>} Params */

/**
 * The services that the shell passes to every view.
 * @typedef {object} AppContext
 * @property {Workers} workers
 * @property {import("../storage/library.js").Library} library
 * @property {(view: string, params?: Params, options?: {replace?: boolean}) => void} navigate
 *   with `replace`, only updates the URL and does not call `onShow`
 * @property {(text: string, options?: {action?: ToastAction}) => void} notify
 */

/** @typedef {import("../runtime/messages.js").Result<"files.detect_kind">} FileKind */
/** @typedef {(files: File[]) => unknown} FileHandler */
/** @typedef {Partial<Record<FileKind, FileHandler>>} FileHandlers */

/**
 * A view stays mounted while it is hidden. `onShow` is also called when only the URL has changed.
 * @typedef {object} View
 * @property {(params: URLSearchParams) => unknown} onShow
 * @property {() => unknown} [onHide]
 * @property {{hint: string, handlers: FileHandlers | FileHandler}} [dropTarget] for files dropped on
 *   the page: those of the kinds that it names, or all
 */

/**
 * @typedef {object} Route
 * @property {string} title
 * @property {(element: HTMLElement, context: AppContext) => View} mount
 * @property {boolean} [isPrimary] whether its tab is in the first group, for newcomers
 */

export {};
