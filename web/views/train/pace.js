// The drivers that advance the training worker at each of the two paces.

/** @import {TrainingWorker} from "../../app/types.js" */
/** @import {Update} from "../../runtime/messages.js" */
/** @typedef {"watch" | "turbo"} Pace */
/**
 * Starts advancing the training worker, and returns a function that stops it.
 * @typedef {(worker: TrainingWorker, onUpdate: (update: Update) => void, onError: (error: unknown) => void)
 *   => () => void} TrainingDriver
 */

/** @type {Record<Pace, TrainingDriver>} */
export const DRIVERS = {
  watch(worker, onUpdate, onError) {
    let isIdle = true;
    let frameId = requestAnimationFrame(async function advanceFrame() {
      frameId = requestAnimationFrame(advanceFrame);
      if (!isIdle) return;
      isIdle = false;
      await worker.call("training.advance_frame").then(onUpdate, onError);
      isIdle = true;
    });
    return () => cancelAnimationFrame(frameId);
  },

  turbo(worker, onUpdate, onError) {
    worker.runLoop("training.advance_turbo", [], onUpdate).catch(onError);
    return () => worker.stopLoop().catch(onError);
  },
};
