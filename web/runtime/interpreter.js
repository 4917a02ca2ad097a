// Runs in a worker. Boots Pyodide from the assets that the page downloaded, and calls the session.
import { loadPyodide } from "pyodide";
import { info } from "pyodide/pyodide-lock.json";
import { flushOutput, writeOutput } from "./stdout.js";

/** @import {FetchedAsset} from "./assets.js" */

const IS_SANDBOX = origin === "null";

/** @type {import("pyodide").PyodideAPI} */
let pyodide;
/** @type {Promise<{default: Required<import("pyodide").PyodideConfig>["createPyodideModule"]}>} */
let interpreterPromise;
/** @typedef {{value?: any, error?: string, name?: string, traceback?: string, line?: number, frames?: string}} PythonReply */
/** @type {(name: string, args: unknown[]) => PythonReply} */
let callSession;

/**
 * Starts importing Pyodide's script from `url`, without waiting for it.
 * @param {string} url
 */
export function loadInterpreter(url) {
  interpreterPromise = import(url);
  interpreterPromise.catch(() => {}); // `bootPyodide` reports it.
}

/**
 * Starts Pyodide from the downloaded wasm and standard library.
 * @param {Record<string, FetchedAsset>} files
 */
export async function bootPyodide({ wasm, stdlib }) {
  // Pyodide loads its core only by fetch. Serving it from memory also keeps Python off the network.
  globalThis.fetch = async (url) => {
    const file = [wasm, stdlib].find(({ name }) => String(url).endsWith(name));
    if (!file) throw new TypeError(`A worker cannot fetch ${url}`);
    return new Response(file.bytes, { headers: { "Content-Type": "application/wasm" } });
  };
  pyodide = await loadPyodide({
    indexURL: "https://in-memory.invalid/",
    lockFileContents: JSON.stringify({ info, packages: {} }),
    // The wasm compiles while its script is still loading.
    createPyodideModule: async (settings) => (await interpreterPromise).default(settings),
  });
  if (IS_SANDBOX) {
    pyodide.setStdout({ write: writeOutput, isatty: true }); // A TTY is line-buffered.
    pyodide.setStderr({ write: writeOutput, isatty: true });
  }
}

/**
 * Adds a pure-Python wheel to `sys.path`. Installing it would delay the start of Play.
 * @param {FetchedAsset} wheel
 */
export function mountWheel(wheel) {
  pyodide.pyimport("sys").path.append(writeTemporaryFile(wheel));
}

/**
 * Installs `wheels` with micropip, without their dependencies.
 * @param {FetchedAsset} micropip
 * @param {FetchedAsset[]} wheels
 */
export async function installWheels(micropip, wheels) {
  mountWheel(micropip);
  for (const path of wheels.map(writeTemporaryFile)) {
    await pyodide.pyimport("micropip").install.callKwargs(`emfs:${path}`, { deps: false });
    pyodide.FS.unlink(path);
  }
}

/** @param {FetchedAsset} file */
function writeTemporaryFile({ name, bytes }) {
  pyodide.FS.writeFile(`/tmp/${name}`, bytes, { canOwn: true });
  return `/tmp/${name}`;
}

export function importNumpy() {
  pyodide.pyimport("numpy.random").destroy();
}

/** Imports the Python bridge that `callPython` uses. */
export function openSession() {
  callSession = pyodide.pyimport("lab.apps.worker.bridge").call;
}

/**
 * Calls the session method `name`, and returns its value or throws its error.
 * @param {string} name
 * @param {unknown[]} args
 */
export function callPython(name, args) {
  if (name.startsWith("code.") && !IS_SANDBOX) throw new Error("Code runs only in the sandbox.");
  let response;
  try {
    response = callSession(name, args);
  } catch (error) {
    // The bridge catches Python exceptions, so this is an interpreter crash. Report it to the page.
    reportError(error);
    throw error;
  }
  if (response.traceback) console.error(response.traceback);
  if (response.error === undefined) return response.value;
  if (response.frames !== undefined) {
    flushOutput();
    const { error, line, frames } = response;
    postMessage({
      failure: { message: error.slice(0, 2000), line, frames: frames.slice(-10_000) },
    });
  }
  throw Object.assign(new Error(response.error), { name: response.name ?? "Error" });
}

/**
 * Returns the size of the wasm memory in bytes.
 * @returns {number}
 */
export const getMemoryBytes = () => /** @type {any} */ (pyodide)._module.HEAPU8.length;
