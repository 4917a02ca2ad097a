// Saves a run's checkpoints frequently to IndexedDB, and less frequently to the library.

import { getErrorMessage } from "../../components/formatting.js";
import { IndexedDbStore } from "../../storage/indexed-db-store.js";
import { HTTP_STATUS } from "../../storage/types.js";

/** @import {LibraryError} from "../../storage/types.js" */
/** @import {TrainingRun} from "./run.js" */
/**
 * @typedef {object} LocalRun
 * @property {string} id
 * @property {Uint8Array} checkpoint
 * @property {TrainingRun["settings"]} settings
 * @property {number} decisions
 * @property {boolean} isOver
 * @property {number} saved The time of saving in milliseconds since the Unix epoch.
 */

const LOCAL_SAVE_INTERVAL_MS = 4000;
const LIBRARY_SAVE_INTERVAL_MS = 60_000;
const RETRY_DELAY_MS = 10_000;
/** Large checkpoints are saved less often, so that saving takes a small fraction of the time. */
const SAVE_BYTES_PER_MS = 1000;
const TAB_RESPONSE_TIMEOUT_MS = 250;

/** Saves the attached run's checkpoints periodically to IndexedDB and the library. */
export class Autosave {
  /** @type {TrainingRun | undefined} */
  run;
  /** The reason why the latest checkpoint could not be saved. */
  error = "";
  /** The number of checkpoints that a reload would lose. */
  pendingWriteCount = 0;
  /** @type {IndexedDbStore<LocalRun>} */
  #store = new IndexedDbStore("checkpoints");
  #tabChannel = new BroadcastChannel("skyline-lab-runs");
  /** @type {Set<string>} */
  #idsOpenInOtherTabs = new Set();
  #writeQueue = Promise.resolve(true);
  #nextSaveTime = { local: 0, library: 0 };
  #retryTimer = 0;
  #library;
  #notify;
  #onChange;

  /**
   * `onChange` is called after a library save, or when the error or the run's id changes.
   * @param {import("../../app/types.js").AppContext} context
   * @param {() => void} onChange
   */
  constructor({ library, notify }, onChange) {
    this.#library = library;
    this.#notify = notify;
    this.#onChange = onChange;
    this.#tabChannel.onmessage = ({ data }) => this.#handleTabMessage(data);
    document.addEventListener("visibilitychange", () => {
      if (document.hidden && this.run?.isBusy) this.saveCheckpoint(false);
    });
  }

  /**
   * Returns this browser's runs, newest first, or [] if storage is unavailable. A run in the
   * library's bin is omitted, and is deleted locally once the bin is emptied.
   */
  async listLocalRuns() {
    const localRuns = [];
    for (const localRun of await this.#store.values().catch(() => [])) {
      const itemState = await this.#getLibraryState(localRun.id);
      if (itemState === "erased") await this.discardLocalRun(localRun.id);
      else if (itemState !== "binned") localRuns.push(localRun);
    }
    return localRuns.sort((a, b) => b.saved - a.saved);
  }

  /**
   * Returns the local checkpoint, which is saved more often, or else the library's.
   * @param {string} id
   */
  async loadLatestCheckpoint(id) {
    const localRun = (await this.listLocalRuns()).find((candidate) => candidate.id === id);
    const checkpoint = localRun?.checkpoint ?? (await this.#library.getFile("runs", id));
    return { checkpoint, isLocal: Boolean(localRun) };
  }

  /**
   * Starts saving `run`. It gets a new id if `isCopy` is set or another tab has it open.
   * @param {TrainingRun} run
   * @param {{isCopy?: boolean, isNew?: boolean}} origin
   */
  async attachRun(run, { isCopy, isNew }) {
    if (this.run === run) return;
    const tabQuery = this.#queryOtherTabs();
    if (!isNew) await tabQuery;
    if (isCopy) await run.forkRun();
    else if (this.#idsOpenInOtherTabs.has(run.id)) await this.#forkRun(run);
    this.run = run;
    this.#nextSaveTime = { local: 0, library: performance.now() + LIBRARY_SAVE_INTERVAL_MS };
    run.addEventListener("rest", () => this.saveCheckpoint(true));
    run.addEventListener("change", () => {
      const now = performance.now();
      if (run.isBusy && now > this.#nextSaveTime.local)
        this.saveCheckpoint(now > this.#nextSaveTime.library);
    });
    this.#moveOtherRunsToLibrary(run, tabQuery);
  }

  /** Waits for pending writes, and resolves to whether the last checkpoint was stored anywhere. */
  waitUntilSaved() {
    return this.#writeQueue;
  }

  detachRun() {
    this.run = undefined;
    this.#writeQueue = this.#writeQueue.then(() => true);
    this.error = "";
  }

  /**
   * Queues a local save. It also uploads if `shouldUpload` is set or the local save fails.
   * @param {boolean} shouldUpload
   */
  saveCheckpoint(shouldUpload) {
    const { run } = this;
    if (!run?.isConsistent) return;
    this.#nextSaveTime.local = Infinity;
    if (shouldUpload) this.#nextSaveTime.library = performance.now() + LIBRARY_SAVE_INTERVAL_MS;
    const snapshotPromise = this.#createSnapshot(run);
    this.pendingWriteCount++;
    this.#writeQueue = this.#writeQueue.then(async (wasSaved) => {
      const localRun = await snapshotPromise;
      const isLocal = localRun ? await this.#storeLocally(localRun) : false;
      const uploadPromise =
        localRun && (shouldUpload || !isLocal) && this.#uploadCheckpoint(run, localRun, isLocal);
      if (!isLocal) await uploadPromise;
      this.pendingWriteCount--;
      if (shouldUpload) this.#onChange();
      return !localRun && run.error ? wasSaved : (await uploadPromise) || isLocal;
    });
  }

  /**
   * Saves a local run's checkpoint to the library, then deletes the local copy.
   * @param {LocalRun} localRun
   */
  async moveToLibrary({ id, checkpoint }) {
    await this.#library.saveRun(checkpoint);
    await this.discardLocalRun(id);
  }

  /** @param {string} id */
  discardLocalRun(id) {
    return this.#store.delete(id);
  }

  /**
   * Returns the run's library state. If the server is unreachable, the run counts as not deleted.
   * @param {string} id
   */
  #getLibraryState(id) {
    return this.#library.getItemState("runs", id).catch(() => "kept");
  }

  /** @param {TrainingRun} run @returns {Promise<LocalRun | void>} */
  #createSnapshot(run) {
    const { id, settings, isComplete } = run;
    return run.exportFile("checkpoint").then(
      (checkpoint) => {
        this.#nextSaveTime.local =
          performance.now() +
          Math.max(LOCAL_SAVE_INTERVAL_MS, checkpoint.length / SAVE_BYTES_PER_MS);
        const { decisions } = run.update;
        return { id, checkpoint, settings, decisions, isOver: isComplete, saved: Date.now() };
      },
      (error) => {
        this.#nextSaveTime.local = performance.now() + RETRY_DELAY_MS;
        // If training failed after this request, the previous checkpoint is the last valid one.
        if (!run.error) this.#setError(`The run could not be saved. ${getErrorMessage(error)}`);
      },
    );
  }

  /** @param {LocalRun} localRun */
  #storeLocally(localRun) {
    return this.#store.put(localRun.id, localRun).then(
      () => true,
      () => false,
    );
  }

  /**
   * Gives `run` a new id, unless it was deleted, since a new id would restore it.
   * @param {TrainingRun} run
   */
  async #forkRun(run) {
    if (["binned", "erased"].includes(await this.#getLibraryState(run.id))) return;
    await run.forkRun();
    this.#onChange();
  }

  /** @param {TrainingRun} run @param {LocalRun} localRun @param {boolean} isLocal @returns {Promise<boolean>} */
  async #uploadCheckpoint(run, localRun, isLocal, canFork = true) {
    clearTimeout(this.#retryTimer);
    try {
      if (isLocal && localRun.isOver) await this.moveToLibrary(localRun);
      else await this.#library.saveRun(localRun.checkpoint);
      this.#setError("");
      return true;
    } catch (error) {
      const { isTemporary, status } = /** @type {LibraryError} */ (error);
      const isIdTaken = status === HTTP_STATUS.conflict || status === HTTP_STATUS.forbidden;
      if (isIdTaken && canFork) return this.#uploadCopy(run, localRun, error).catch(() => false);
      const isRecoverable = isLocal && status !== HTTP_STATUS.gone;
      const saveStatus = isRecoverable
        ? "kept in this browser for now"
        : "not saved: download its checkpoint";
      this.#setError(`The run is ${saveStatus}. ${getErrorMessage(error)}`);
      if (isTemporary)
        this.#retryTimer = setTimeout(() => this.saveCheckpoint(true), RETRY_DELAY_MS);
      return false;
    }
  }

  /**
   * Saves the run under a new id after the library rejected it, because the library has a later
   * checkpoint or another user's run with that id.
   * @param {TrainingRun} run
   * @param {LocalRun} rejectedRun
   * @param {unknown} error
   */
  async #uploadCopy(run, rejectedRun, error) {
    if (run.id === rejectedRun.id) await this.#forkRun(run);
    const copySnapshot = await this.#createSnapshot(run);
    if (!copySnapshot) return false;
    const isForked = copySnapshot.id !== rejectedRun.id;
    if (isForked) this.#notify(`${getErrorMessage(error)} The current run continues as a copy.`);
    const isLocal = await this.#storeLocally(copySnapshot);
    const isSaved = (await this.#uploadCheckpoint(run, copySnapshot, isLocal, false)) || isLocal;
    if (isSaved && isForked) await this.discardLocalRun(rejectedRun.id);
    return isSaved;
  }

  /**
   * Moves local runs to the library, except `run` and those that are open in other tabs.
   * @param {TrainingRun} run @param {Promise<unknown>} tabQuery
   */
  async #moveOtherRunsToLibrary(run, tabQuery) {
    await tabQuery;
    for (const localRun of await this.listLocalRuns()) {
      // After `run` is detached, its local checkpoint may be older than the library's.
      if (this.run !== run) return;
      if (localRun.id === run.id || this.#idsOpenInOtherTabs.has(localRun.id)) continue;
      // If the library rejects the checkpoint, it remains recoverable in this browser.
      await this.moveToLibrary(localRun).catch(() => {});
    }
  }

  #queryOtherTabs() {
    this.#idsOpenInOtherTabs.clear();
    this.#tabChannel.postMessage({ asks: true });
    return new Promise((resolve) => setTimeout(resolve, TAB_RESPONSE_TIMEOUT_MS));
  }

  /** @param {{asks?: boolean, holds?: string}} message */
  async #handleTabMessage({ asks: isQuery, holds: openRunId }) {
    const { run } = this;
    if (isQuery && run && run.state !== "lost") this.#tabChannel.postMessage({ holds: run.id });
    if (openRunId) this.#idsOpenInOtherTabs.add(openRunId);
    // A frozen tab responds late but keeps its id, so this tab must fork.
    if (run && openRunId === run.id) await this.#forkRun(run);
  }

  /** @param {string} message */
  #setError(message) {
    this.error = message;
    this.#onChange();
  }
}
