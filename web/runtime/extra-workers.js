// Limits the number of additional workers and manages their lifetime.
import { PythonWorker } from "./python-worker.js";

/** The memory that is assumed if the browser does not report `deviceMemory`. */
const DEFAULT_MEMORY_GB = 4;
const MAX_MEMORY_FRACTION = 0.25;
/** A worker's memory use in addition to its wasm memory. */
const OVERHEAD_BYTES = 100e6;

/**
 * Returns how many workers may train concurrently. With more than two cores, one is reserved for
 * the page.
 * @param {number} wasmBytes the wasm memory of one training worker
 */
export function getMaxWorkerCount(wasmBytes) {
  /** @type {{hardwareConcurrency: number, deviceMemory?: number}} */
  const device = navigator;
  const { hardwareConcurrency: coreCount, deviceMemory = DEFAULT_MEMORY_GB } = device;
  const maxWorkersByMemory = Math.floor(
    (deviceMemory * 2 ** 30 * MAX_MEMORY_FRACTION) / (wasmBytes + OVERHEAD_BYTES),
  );
  return Math.max(Math.min(coreCount > 2 ? coreCount - 1 : coreCount, maxWorkersByMemory), 1);
}

/**
 * Runs `task` in a new worker, which is terminated when the task ends.
 * @template T
 * @param {(worker: PythonWorker) => Promise<T>} task
 */
export async function runInExtraWorker(task) {
  const worker = new PythonWorker();
  try {
    await worker.bootPython(true, () => {});
    return await task(worker);
  } finally {
    worker.terminate();
  }
}
