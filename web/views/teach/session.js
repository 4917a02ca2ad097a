import { runEvaluation } from "../../app/evaluation-job.js";
import { downloadFile } from "../../components/download.js";
import { formatCount, getErrorMessage } from "../../components/formatting.js";
import { parseReport } from "../../components/report.js";
import { loadModel } from "../../storage/models.js";
import { LibraryError } from "../../storage/types.js";
import { saveRecord } from "./records.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {LoadedReport} from "../../components/report.js" */
/** @import {AgentRetry, Args, Call, DemoFile, FailureMessage, TeachingStatus} from "../../runtime/messages.js" */
/** @import {SessionRecord} from "./records.js" */

const OPENING_DEMO_COUNT = 2;
const POOL_INTERVAL_MS = 10_000;

/** Drives a session's background work in the training worker, and stores its demos. */
export class TeachingSession {
  /** It is undefined until the session has loaded. @type {TeachingStatus | undefined} */
  status;
  /** @type {AgentRetry | undefined} */
  agentRetry;
  /** @type {LoadedReport | undefined} */
  report;
  /** The completed fraction of the final evaluation, while it runs. @type {number | undefined} */
  evaluationFraction;
  #loadedIds = new Set();
  #abortController = new AbortController();
  /** @type {Promise<void> | undefined} */
  #workPromise;
  #hasNewWork = false;
  #isPolling = false;
  #context;
  #listener;

  /**
   * @param {AppContext} context
   * @param {SessionRecord} record
   * @param {{onChange: () => void, onError: (error: unknown) => void}} listener
   */
  constructor(context, record, listener) {
    this.#context = context;
    this.record = record;
    this.#listener = listener;
  }

  /** Opens the session in the worker, and loads its stored demos from the library. */
  async open() {
    const { id, game, parentRef, demoIds } = this.record;
    const settings = { seed: `${id}`, ...this.record.settings };
    const parent = parentRef ? await loadModel(this.#context.library, parentRef) : undefined;
    await this.#call("teaching.open_session", game, settings, parent?.bytes, parent?.name ?? "");
    await this.#loadDemos(demoIds);
    const loadedDemoCount = this.#loadedIds.size;
    await this.#loadPool();
    if (this.#loadedIds.size > loadedDemoCount) this.record.isOpening = false;
    this.#runWork();
    const timerId = setInterval(() => this.#pollPool(), POOL_INTERVAL_MS);
    this.#abortController.signal.addEventListener("abort", () => clearInterval(timerId));
  }

  close() {
    this.#abortController.abort();
  }

  /** Whether the teacher should play a whole level next, because the agent knows too little. */
  get needsDemo() {
    const { parentRef, isOpening } = this.record;
    return isOpening
      ? this.#loadedIds.size < OPENING_DEMO_COUNT
      : !parentRef && !this.#loadedIds.size;
  }

  get canEndOpening() {
    return this.needsDemo && this.#loadedIds.size > 0;
  }

  endOpening() {
    this.record.isOpening = false;
    saveRecord(this.record);
  }

  /** Resolves to the next level or failure for the teacher, or to null if none is ready. */
  async takeFailure() {
    if (this.needsDemo) return this.#call("teaching.generate_demo_level");
    const failure = await this.#call("teaching.take_failure");
    if (failure) this.#runWork();
    return failure;
  }

  /**
   * Stores a successful attempt at `failure`, and retrains the agent on it.
   * @param {DemoFile} demo
   * @param {FailureMessage} failure
   */
  async addDemo({ id, data }, failure) {
    this.#loadedIds.add(id);
    this.record.demoIds.push(id);
    saveRecord(this.record);
    this.#context.library.saveDemo(data).catch((error) => {
      const action = { label: "Download it", run: () => downloadFile("demo.json", data) };
      this.#context.notify(
        `The demo could not be saved to the library. ${getErrorMessage(error)}`,
        {
          action,
        },
      );
    });
    await this.#call("teaching.add_demo", data, failure);
    this.#runWork();
  }

  /** Resolves to the actor file, once the actor has learnt from every demo. */
  async exportActor() {
    do await this.#advance();
    while (this.status?.is_retraining);
    this.#runWork();
    return this.#call("teaching.export_actor");
  }

  /** Evaluates the actor on unseen levels, and sets `report`. @param {AbortSignal} signal */
  async evaluateActor(signal) {
    const setFraction = (/** @type {number | undefined} */ fraction) => {
      this.evaluationFraction = fraction;
      this.#listener.onChange();
    };
    setFraction(0);
    try {
      await this.#call("teaching.request_final_fit");
      const model = await this.exportActor();
      const anySignal = AbortSignal.any([signal, this.#abortController.signal]);
      const json = await runEvaluation(
        this.#context.workers,
        ["evaluate", model, "The taught actor", {}, []],
        anySignal,
        setFraction,
      );
      if (json) this.report = { ...parseReport(json), model };
    } finally {
      setFraction(undefined);
    }
  }

  /** @template {Call} Name @param {Name} name @param {Args<Name>} args */
  async #call(name, ...args) {
    const worker = await this.#context.workers.getTrainingWorker();
    // The worker holds one session, which may by now be another.
    this.#abortController.signal.throwIfAborted();
    return worker.call(name, ...args);
  }

  #handleError = (/** @type {unknown} */ error) => {
    if (!this.#abortController.signal.aborted) this.#listener.onError(error);
  };

  /** Runs the worker's slices until it is idle. Only one such loop runs at a time. */
  #runWork() {
    this.#hasNewWork = true;
    const runSlices = async () => {
      while (this.#hasNewWork || !this.status?.is_idle) await this.#advance();
    };
    this.#workPromise ??= runSlices()
      .catch(this.#handleError)
      .finally(() => {
        this.#workPromise = undefined;
      });
  }

  async #advance() {
    this.#hasNewWork = false;
    const status = await this.#call("teaching.advance");
    const hasChanged = JSON.stringify(status) !== JSON.stringify(this.status);
    this.status = status;
    this.agentRetry = status.retry ?? this.agentRetry;
    if (status.validation) this.#addCurvePoint(status.validation[0] / 60, status.validation[1]);
    if (hasChanged) this.#listener.onChange();
  }

  /** Replaces the points at or after `minutes`, which a reload or a smaller pool can leave. */
  #addCurvePoint(/** @type {number} */ minutes, /** @type {number} */ clearRate) {
    const [allMinutes, clearRates] = this.record.curve;
    const retainedCount = allMinutes.filter((pointMinutes) => pointMinutes < minutes - 1e-6).length;
    this.record.curve = [
      [...allMinutes.slice(0, retainedCount), minutes],
      [...clearRates.slice(0, retainedCount), clearRate],
    ];
    saveRecord(this.record);
  }

  /** Loads the demos that the worker lacks. One that awaits upload is read from the outbox. */
  async #loadDemos(/** @type {string[]} */ ids) {
    const { library, notify } = this.#context;
    const outboxFiles = (await library.listPendingDemos()).map(({ bytes }) => bytes);
    const outboxIds = await this.#call("teaching.list_content_ids", outboxFiles);
    let missingCount = 0;
    for (const id of ids) {
      if (this.#loadedIds.has(id)) continue;
      try {
        const data = outboxFiles[outboxIds.indexOf(id)] ?? (await library.getFile("demos", id));
        await this.#call("teaching.add_demo", data);
        this.#loadedIds.add(id);
      } catch (error) {
        if (!(error instanceof LibraryError) || error.isTemporary) throw error;
        missingCount++;
      }
    }
    if (missingCount)
      notify(`Left out ${formatCount(missingCount, "demo")} that the library no longer has.`);
  }

  async #loadPool() {
    if (!this.record.isPooled) return;
    const { items } = await this.#context.library.listItems("demos", { game: this.record.game });
    const corrections = items.filter(({ facts: metadata }) => metadata.source === "correction");
    await this.#loadDemos(corrections.map(({ id }) => id).reverse());
  }

  async #pollPool() {
    if (this.#isPolling || this.report || this.evaluationFraction !== undefined) return;
    const previousCount = this.#loadedIds.size;
    this.#isPolling = true;
    await this.#loadPool().catch((error) => {
      // The next poll retries after a temporary failure of the library.
      if (!(error instanceof LibraryError)) this.#handleError(error);
    });
    this.#isPolling = false;
    if (this.#loadedIds.size > previousCount) this.#runWork();
  }
}
