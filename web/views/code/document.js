import { MAX_CHECKPOINT_BYTES } from "../../runtime/constants.js";
import { readFile } from "../../storage/files.js";
import { DraftEntry } from "./drafts.js";
import { decodeLinkCode, readCode, transferredCheckpoints } from "./sources.js";

/** @import {Exercise} from "../../exercises/index.js" */
/** @import {StoredCode} from "../../runtime/messages.js" */
/** @import {DraftMetadata, CodeInputs} from "./drafts.js" */
/** @typedef {StoredCode & {checkpoint: Uint8Array, isFile: boolean}} StoredRun */
/** @typedef {Pick<typeof import("./code-editor.js"), "EXERCISES" | "OPENING_TEXT">} EditorBundle */

export const CUSTOM_KEY = "own";

/** @param {string | null} name */
const sanitiseFileName = (name) =>
  /^[\w -]{1,60}\.py$/.test(name ?? "") ? String(name) : "mine.py";

/** Holds the editor's text, game and settings. Opening a document neither runs nor stores it. */
export class CodeDocument {
  /** @type {Exercise | undefined} */
  exercise;
  /** The run from which the code was loaded. @type {StoredRun | undefined} */
  run;
  /** The source of third-party code, such as "a link". */
  origin = "";
  isStored = true;
  /** For an unedited solution, the document from which it was opened. @type {CodeDocument | undefined} */
  parent;
  /**
   * The URL parameters of the document's source, until the first edit.
   * @type {Record<string, string> | undefined}
   */
  #sourceParams;
  /** The draft's storage entry. A link, run, file or solution has none until it is edited. */
  #draftEntry;

  /** @param {CodeInputs} inputs @param {DraftEntry} [draftEntry] */
  constructor({ text, name, game, settings }, draftEntry) {
    this.inputs = { text, name, game, settings };
    this.#draftEntry = draftEntry;
  }

  /** The key of its draft, or "" if it has none. @returns {string} */
  get key() {
    return this.#draftEntry?.key ?? this.parent?.key ?? "";
  }

  /** The URL parameters that reopen this document. @returns {Record<string, string>} */
  get params() {
    if (this.#sourceParams) return this.#sourceParams;
    return this.key === this.exercise?.id ? { exercise: this.key } : { draft: this.key };
  }

  /** Whether its draft is neither the user's main one nor an exercise's. */
  get isExtraDraft() {
    return Boolean(this.#draftEntry) && ![CUSTOM_KEY, this.exercise?.id].includes(this.key);
  }

  /**
   * Stores the edit. Returns whether it went to a new draft because another tab changed this one.
   * @param {Partial<CodeInputs>} changes
   */
  applyEdit(changes) {
    this.inputs = { ...this.inputs, ...changes };
    const hasConflict = Boolean(this.#draftEntry?.isStale);
    /** @type {DraftMetadata | undefined} */
    let metadata = this.#draftEntry?.draft;
    if (!this.#draftEntry || hasConflict) {
      const originLabel = this.parent ? "the solution" : this.origin;
      metadata = this.#createMetadata(hasConflict ? "from a second tab" : `from ${originLabel}`);
      this.#draftEntry = new DraftEntry();
    }
    this.#sourceParams = this.parent = undefined;
    this.isStored = this.#draftEntry.writeDraft({ ...metadata, ...this.inputs });
    return hasConflict;
  }

  /** Returns whether a copy was stored as a new draft. @param {string} label */
  saveCopy(label) {
    return new DraftEntry().writeDraft({ ...this.#createMetadata(label), ...this.inputs });
  }

  deleteDraft() {
    this.#draftEntry?.deleteDraft();
  }

  /** Returns the solution as another document, so that this one's draft stays as it is. @param {Exercise} exercise */
  openSolution(exercise) {
    const { solution: text, game, settings } = exercise;
    const inputs = { text, name: this.inputs.name, game, settings };
    return CodeDocument.#createFromSource("", inputs, this.params, { exercise, parent: this });
  }

  /** @param {string} label @returns {DraftMetadata} */
  #createMetadata(label) {
    return { exercise: this.exercise?.id, origin: this.origin, label, created: Date.now() };
  }

  /**
   * Loads the link, run, file, exercise or draft that `params` identifies.
   * @param {URLSearchParams} params @param {EditorBundle} bundle
   * @param {(exerciseId: string) => Promise<Uint8Array>} getCheckpoint
   * @param {import("../../app/types.js").Workers} workers
   */
  static async loadFromParams(params, { EXERCISES, OPENING_TEXT }, getCheckpoint, workers) {
    const {
      code: encodedCode,
      run: runId,
      file: transferKey,
      exercise: exerciseId,
      draft: draftKey,
    } = Object.fromEntries(params);
    const findExercise = (/** @type {unknown} */ key) =>
      EXERCISES.find((candidate) => candidate.id === key);
    const exercise = findExercise(exerciseId ?? draftKey);
    if (exerciseId && !exercise) throw new Error("The lab has no such exercise.");
    if (encodedCode) {
      const [game, settings] = [params.get("game") ?? "", params.get("settings") ?? ""];
      const text = await decodeLinkCode(encodedCode);
      const inputs = { text, name: sanitiseFileName(params.get("name")), game, settings };
      const sourceParams = Object.fromEntries(params);
      return CodeDocument.#createFromSource("a link", inputs, sourceParams, { exercise });
    }
    if (runId) {
      const checkpoint = await getCheckpoint(runId);
      return CodeDocument.#loadFromCheckpoint(checkpoint, "The run", workers, { run: runId });
    }
    if (transferKey) {
      const transferredCheckpoint = transferredCheckpoints.get(transferKey);
      if (!transferredCheckpoint)
        throw new Error("That run came from a local file. Choose the file again.");
      const { checkpoint, description } = transferredCheckpoint;
      return CodeDocument.#loadFromCheckpoint(checkpoint, description, workers, {
        file: transferKey,
      });
    }
    const draftEntry = new DraftEntry(exercise?.id ?? draftKey ?? CUSTOM_KEY);
    const storedDraft = draftEntry.draft;
    if (!exercise && draftEntry.key !== CUSTOM_KEY) {
      if (!storedDraft) throw new Error("This browser has no such draft.");
      return Object.assign(new CodeDocument(storedDraft, draftEntry), {
        exercise: findExercise(storedDraft.exercise),
        origin: storedDraft.origin ?? "a link, a run or a file",
      });
    }
    const { text = OPENING_TEXT, game = "", settings = "decisions=100000" } = exercise ?? {};
    const fileName = `${exercise?.id.replaceAll("-", "_") ?? "mine"}.py`;
    const defaultInputs = { text, game, settings, name: fileName };
    return Object.assign(new CodeDocument(storedDraft ?? defaultInputs, draftEntry), { exercise });
  }

  /**
   * Loads a plugin or a checkpoint. A null byte in the header identifies a checkpoint.
   * @param {File} file @param {import("../../app/types.js").Workers} workers
   */
  static async loadFromFile(file, workers) {
    const headerBytes = new Uint8Array(
      await file
        .slice(0, 9)
        .arrayBuffer()
        .catch(() => new ArrayBuffer(0)),
    );
    if (headerBytes.includes(0)) {
      const checkpoint = await readFile(file, MAX_CHECKPOINT_BYTES / 2 ** 20);
      return CodeDocument.#loadFromCheckpoint(checkpoint, file.name, workers, {});
    }
    const text = await readCode(file);
    const inputs = { text, name: sanitiseFileName(file.name), game: "", settings: "" };
    return CodeDocument.#createFromSource("a file", inputs, {});
  }

  /**
   * @param {Uint8Array} checkpoint @param {string} description
   * @param {import("../../app/types.js").Workers} workers @param {Record<string, string>} sourceParams
   */
  static async #loadFromCheckpoint(checkpoint, description, workers, sourceParams) {
    const worker = await workers.getEvaluationWorker();
    const storedCode = await worker.call("code_checks.read_stored_code", checkpoint, description);
    if (!storedCode) throw new Error(`${description} has no custom code. Open it in Train.`);
    const { text, name, game, settings } = storedCode;
    const run = { ...storedCode, checkpoint, isFile: !sourceParams.run };
    return CodeDocument.#createFromSource("a run", { text, name, game, settings }, sourceParams, {
      run,
    });
  }

  /** @param {string} origin @param {CodeInputs} inputs @param {Record<string, string>} sourceParams @param {object} properties */
  static #createFromSource(origin, inputs, sourceParams, properties = {}) {
    const document = new CodeDocument(inputs);
    document.#sourceParams = sourceParams;
    return Object.assign(document, { origin }, properties);
  }
}
