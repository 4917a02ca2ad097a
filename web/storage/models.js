// A ref names a model in a URL: a library model's id, `<run id>-last`, `<run id>-best`,
// a shipped model's name, `file-<key>` for a file opened in this tab, or the Code view's policy.

import { MAX_MODEL_BYTES } from "../runtime/constants.js";
import { readFile } from "./files.js";
import { generateKey } from "./indexed-db-store.js";

/** @typedef {import("../views/code/session.js").SandboxSession} Session */
/** @typedef {{ref: string, name: string, bytes: Uint8Array, session?: Session}} Model a policy in Python has a `session`, and no bytes */

/** @type {Map<string, Model>} */
const openedFiles = new Map();
export const POLICY_REF = "file-policy";
/** The policy of the code that is running in the Code view. @type {Model | undefined} */
let activePolicy;

/**
 * Returns the model ref of a run's last or best actor.
 * @param {string} runId
 * @param {"last" | "best"} actorName
 */
export const getRunRef = (runId, actorName) => `${runId}-${actorName}`;

/**
 * Resolves to the model that `ref` names, or rejects if it is no longer available.
 * @param {import("./library.js").Library} library
 * @param {string} ref
 * @returns {Promise<Model>}
 */
export async function loadModel(library, ref) {
  if (ref === POLICY_REF) {
    if (!activePolicy) throw new Error("Your policy is not running. Run it in Code first.");
    return activePolicy;
  }
  if (ref.startsWith("file-")) {
    const model = openedFiles.get(ref);
    if (!model) throw new Error("That model came from a local file. Choose the file again.");
    return model;
  }
  const source = parseModelRef(ref);
  const bytes = await library.getActor(source);
  if (source.from === "shipped") return { ref, name: ref, bytes };
  const { name } = await library.getItem(source.from, source.id);
  return { ref, name: source.from === "runs" ? `${name} (${source.which})` : name, bytes };
}

/**
 * Reads a model file and registers it under a ref that is valid for the lifetime of the tab.
 * @param {File} file
 * @returns {Promise<Model>}
 */
export async function openModelFile(file) {
  const bytes = await readFile(file, MAX_MODEL_BYTES / 2 ** 20);
  const model = { ref: `file-${generateKey()}`, name: file.name, bytes };
  openedFiles.set(model.ref, model);
  return model;
}

/** Points `POLICY_REF` at the policy of `session`. @param {string} name @param {Session} session */
export function openPolicy(name, session) {
  activePolicy = { ref: POLICY_REF, name, bytes: new Uint8Array(), session };
  return activePolicy;
}

/** Sets or clears the active policy. Call it when the Code view's session is replaced or ends. @param {Session} [session] */
export function updatePolicy(session) {
  activePolicy = session?.plan.is_policy ? openPolicy(session.inputs.name, session) : undefined;
}

export const getPolicySession = () => activePolicy?.session;

/** @param {string} ref @returns {import("./types.js").ActorSource} */
function parseModelRef(ref) {
  const [, id, which] = /^([0-9a-f]{32})(?:-(last|best))?$/.exec(ref) ?? [];
  if (which === "last" || which === "best") return { from: "runs", id, which };
  return id ? { from: "models", id } : { from: "shipped", id: ref };
}
