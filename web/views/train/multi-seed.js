// Trains several seeds of the current setup in extra workers, and saves them to the library.
import { html, nothing } from "lit-html";
import { downloadFile } from "../../components/download.js";
import { renderProgressBar } from "../../components/forms.js";
import { getMaxWorkerCount, runInExtraWorker } from "../../runtime/extra-workers.js";
import { renderProtocolControls } from "./protocol.js";
import { SeedBatches } from "./seed-batches.js";

/** @import {PythonWorker} from "../../runtime/python-worker.js" */
/** @import {RunPlan} from "../../runtime/messages.js" */

/** @typedef {{checkpoint?: Uint8Array, id?: string}} TrainedSeed `id` is set once it is saved. */

const SEED_COUNTS = [3, 5];

/** Trains several seeds of the current setup in parallel workers. */
export class MultiSeedTrainer {
  seedCount = SEED_COUNTS[0];
  /** @type {{fractions: number[], workerCount: number, abortController: AbortController} | undefined} */
  #batch;
  #finishedBatches = new SeedBatches();
  /** The ids of the runs in the latest comparison. @type {string[]} */
  #comparedIds = [];
  /**
   * The last batch of seeds, until all of them are saved to the library.
   * @type {{game: string, seeds: TrainedSeed[]} | undefined}
   */
  #unsavedBatch;
  #store;
  #requestRender;

  /** @param {import("./store.js").TrainStore} store @param {(isDeferred?: boolean) => void} requestRender */
  constructor(store, requestRender) {
    this.#store = store;
    this.#requestRender = requestRender;
    // Warn before unloading, because seeds have no autosave during training.
    addEventListener("beforeunload", (event) => {
      if (this.#batch || this.#unsavedBatch) event.preventDefault();
    });
  }

  get isTraining() {
    return Boolean(this.#batch);
  }

  /** @param {boolean} isProtocol */
  async trainSeeds(isProtocol) {
    const { setup, context } = this.#store;
    const worker = await context.workers.getTrainingWorker();
    const { plan, parent } = await setup.preparePlan(worker);
    const parentBytes = isProtocol ? null : parent;
    const plans = await (isProtocol
      ? worker.call("training.make_protocol_plans", plan)
      : worker.call("training.make_seed_plans", plan, this.seedCount, parentBytes));
    const workerCount = Math.min(plans.length, getMaxWorkerCount(await worker.getMemoryBytes()));
    const batch = {
      fractions: plans.map(() => 0),
      workerCount,
      abortController: new AbortController(),
    };
    const seedQueue = [...plans.keys()];
    /** @type {TrainedSeed[]} */
    const seeds = plans.map(() => ({}));

    /** @param {PythonWorker} extraWorker */
    const trainQueuedSeeds = async (extraWorker) => {
      await setup.preparePlan(extraWorker);
      while (seedQueue.length && !batch.abortController.signal.aborted) {
        const seedIndex = /** @type {number} */ (seedQueue.shift());
        const reportProgress = (/** @type {number} */ fraction) => {
          batch.fractions[seedIndex] = fraction;
          if (batch.abortController.signal.aborted) extraWorker.stopLoop().catch(() => {});
          this.#requestRender(true);
        };
        const checkpointPromise = trainSeed(
          extraWorker,
          plans[seedIndex],
          parentBytes,
          reportProgress,
        );
        const checkpoint = await checkpointPromise.catch((error) => {
          seedQueue.unshift(seedIndex);
          throw error;
        });
        seeds[seedIndex] = { checkpoint };
        await this.#saveSeed(seeds[seedIndex]).catch(() => {}); // Retried by `#saveAllSeeds`.
      }
    };
    // A worker that crashes is replaced once. Its seed restarts and gives the same result.
    const runWorker = () => runInExtraWorker(trainQueuedSeeds);
    this.#batch = batch;
    this.#requestRender();
    const workerResults = await Promise.allSettled(
      Array.from({ length: workerCount }, () => runWorker().catch(runWorker)),
    );
    this.#batch = undefined;

    const { game } = plan.overrides;
    const savedIds = await this.#saveAllSeeds(game, seeds);
    if (batch.abortController.signal.aborted) {
      return context.notify(
        `Stopped. The library has ${savedIds.length} of the seeds, including unfinished ones.`,
      );
    }
    if (savedIds.length < plans.length)
      throw workerResults.find((result) => result.status === "rejected")?.reason;
    this.#showComparisonLink(game, savedIds);
  }

  /** @param {TrainedSeed} seed */
  async #saveSeed(seed) {
    if (!seed.checkpoint) return;
    seed.id = (await this.#store.context.library.addItem("runs", seed.checkpoint)).id;
    seed.checkpoint = undefined;
  }

  /**
   * Saves `seeds` to the library, and returns their ids.
   * @param {string} game @param {TrainedSeed[]} seeds
   */
  async #saveAllSeeds(game, seeds) {
    this.#unsavedBatch = { game, seeds };
    for (const seed of seeds) await this.#saveSeed(seed);
    this.#unsavedBatch = undefined;
    return seeds.flatMap(({ id }) => id ?? []);
  }

  /**
   * Opens Compare if Train is visible. Otherwise, shows a notification with a link to it.
   * @param {string} game @param {string[]} runIds
   */
  #showComparisonLink(game, runIds) {
    const { context, isVisible } = this.#store;
    const { selectedIds, omittedCount } = this.#finishedBatches.addBatch(game, runIds);
    this.#comparedIds = selectedIds;
    if (omittedCount) {
      context.notify(
        `Compare is full, so it omits ${omittedCount} earlier seeds. They remain in the library.`,
      );
    }
    const openCompare = () => context.navigate("compare", { runs: selectedIds.join(",") });
    const action = { label: "Compare", run: openCompare };
    if (isVisible) openCompare();
    else context.notify(`${runIds.length} seeds have finished.`, { action });
  }

  /** @param {{game: string, seeds: TrainedSeed[]}} unsavedBatch */
  #renderUnsavedSeeds({ game, seeds }) {
    const retrySave = async () =>
      this.#showComparisonLink(game, await this.#saveAllSeeds(game, seeds));
    const downloadSeeds = () => {
      for (const [seedIndex, { checkpoint }] of seeds.entries()) {
        if (checkpoint)
          downloadFile(`seed-${seedIndex + 1}-of-${seeds.length}.safetensors`, checkpoint);
      }
      this.#unsavedBatch = undefined;
      this.#requestRender();
    };
    return html`<p class="help">Some seeds could not be saved to the library.</p>
      <div class="row">
        <button @click=${() => this.#store.runAction(retrySave)}>Try again</button>
        <button @click=${downloadSeeds}>Download them</button>
      </div>`;
  }

  /**
   * Renders the batch's progress, its save retry prompt, or the controls that start one.
   * @param {boolean} isDisabled
   */
  renderControls(isDisabled) {
    const batch = this.#batch;
    if (batch) {
      const { fractions, workerCount, abortController } = batch;
      const fraction = fractions.reduce((sum, value) => sum + value) / fractions.length;
      const label = `${fractions.length} seeds on ${workerCount} worker${workerCount > 1 ? "s" : ""}`;
      return html`${renderProgressBar(fraction, label)}
        <div class="row"><button @click=${() => abortController.abort()}>Stop the seeds</button></div>`;
    }
    if (this.#unsavedBatch) return this.#renderUnsavedSeeds(this.#unsavedBatch);
    const handleCountChange = (
      /** @type {import("../../components/forms.js").InputEvent} */ { target },
    ) => {
      this.seedCount = Number(target.value);
      this.#requestRender();
    };
    const [store, runIds] = [this.#store, this.#comparedIds];
    return html`<div class="row">
      <button ?disabled=${isDisabled} @click=${() => store.runAction(() => store.trainSeeds())}>
        Run ${this.seedCount} seeds</button>
      <select aria-label="Number of seeds" ?disabled=${isDisabled} @change=${handleCountChange}>
        ${SEED_COUNTS.map((count) => html`<option ?selected=${count === this.seedCount}>${count}</option>`)}
      </select>
      <span class="help">Several seeds show whether a result is more than chance.</span>
    </div>
    ${renderProtocolControls(store, isDisabled)}
    ${runIds.length ? html`<a href="?view=compare&runs=${runIds.join(",")}">Compare the ${runIds.length} finished seeds</a>` : nothing}`;
  }
}

/**
 * Trains one seed and returns its checkpoint, even if the run loop is stopped early.
 * @param {PythonWorker} worker
 * @param {RunPlan} plan
 * @param {Uint8Array | null} parentBytes
 * @param {(fraction: number) => void} onProgress
 */
async function trainSeed(worker, plan, parentBytes, onProgress) {
  const prepareResult = await worker.call("training.prepare_run", plan, parentBytes);
  if ("error_message" in prepareResult) throw new Error(prepareResult.error_message);
  await worker.call("training.start_run");
  await worker.runLoop("training.advance_headless", [], ({ fraction_done: fraction }) =>
    onProgress(fraction),
  );
  return worker.call("training.export_file", "checkpoint");
}
