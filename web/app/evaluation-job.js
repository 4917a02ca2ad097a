/** @import {Args, EvaluationRequest} from "../runtime/messages.js" */
/** @import {RunWorkers} from "./types.js" */

/**
 * Runs one evaluation in the evaluation worker, one slice per call, so that concurrent jobs
 * interleave and a hidden tab does not throttle them. Returns the result as JSON, or null if
 * `signal` is aborted.
 * @template {"check" | "check_part" | "merge_parts" | "evaluate" | "repeat" | "rank"} Method
 * @param {Pick<RunWorkers, "getEvaluationWorker">} workers
 * @param {[Method, ...Args<`evaluation.${Method}`>]} call
 * @param {AbortSignal} signal
 * @param {(fraction: number) => void} onProgress
 */
export async function runEvaluation(workers, [method, ...args], signal, onProgress) {
  const worker = await workers.getEvaluationWorker();
  const jobId = /** @type {number} */ (await worker.call(`evaluation.${method}`, ...args));
  let result = null;
  try {
    while (result === null && !signal.aborted) {
      const sliceResult = await worker.call("evaluation.advance_job", jobId);
      result = sliceResult.result;
      onProgress(sliceResult.fraction_done);
    }
  } finally {
    await worker.call("evaluation.cancel_job", jobId);
  }
  return signal.aborted ? null : result;
}

/**
 * Runs a run's `request` like `runEvaluation`, with half of its levels in the training worker,
 * which must be idle and must not be the sandbox.
 * @param {RunWorkers} workers
 * @param {EvaluationRequest} request
 * @param {AbortSignal} signal
 * @param {(fraction: number) => void} onProgress
 */
export async function runSplitEvaluation(workers, request, signal, onProgress) {
  const workerGetters = [workers.getEvaluationWorker, workers.getTrainingWorker];
  const fractions = [0, 0];
  const partPromises = workerGetters.map((getEvaluationWorker, index) =>
    runEvaluation(
      { getEvaluationWorker },
      ["check_part", request, index, 2],
      signal,
      (fraction) => {
        fractions[index] = fraction;
        onProgress((fractions[0] + fractions[1]) / 2);
      },
    ),
  );
  const parts = (await Promise.all(partPromises)).filter((part) => part !== null);
  if (signal.aborted) return null;
  return runEvaluation(workers, ["merge_parts", request, parts], signal, () => {});
}
