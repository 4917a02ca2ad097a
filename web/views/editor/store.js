import { GAMES } from "../../app/games.js";
import { AsyncTask } from "../../components/async-task.js";
import { downloadFile } from "../../components/download.js";
import { getErrorMessage } from "../../components/formatting.js";
import { getModelGame } from "../../components/selection.js";
import { MAX_NAME_LENGTH, MAX_REPORT_BYTES } from "../../runtime/constants.js";
import { formatAddResult } from "../../storage/descriptions.js";
import { readFile } from "../../storage/files.js";
import { loadLevel, storeLevelInTab } from "../../storage/levels.js";
import { loadModel } from "../../storage/models.js";
import { HTTP_STATUS, LibraryError } from "../../storage/types.js";
import { getWebStorage } from "../../storage/web-storage.js";
import { EditorCanvas } from "./canvas.js";
import { LevelDraft } from "./draft.js";
import { createTileIcon } from "./drawing.js";
import { decodeLevel, encodeLevel, resizeRows, serialiseRows, TILES } from "./grid.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {Model} from "../../storage/models.js" */
/** @import {EditorSetup, LevelAnalysis, SearchProgress} from "../../runtime/messages.js" */
/** @typedef {(action: () => unknown) => Promise<void>} ActionRunner Displays the action's error. */

export const GAME = "skyline";
export const DEFAULT_DISTRICT_INDEX = 1;
const DEFAULT_NAME = "My level";
/** Many web hosts reject URLs longer than 8 KB. */
const MAX_ENCODED_LENGTH = 6000;
/** The contamination check can block the worker, so it is debounced by this delay. */
const CONTAMINATION_DELAY_MS = 1500;
/**
 * Session storage restores a tab's parameters after a reload on another view. Local storage gives a
 * new tab the last edited level.
 */
const STORAGE_KEY = `skyline-lab/editor${location.pathname}`;
const [tabStorage, siteStorage] = [getWebStorage("sessionStorage"), getWebStorage("localStorage")];

/** Holds the Editor view's state and implements its actions. */
export class EditorStore {
  name = DEFAULT_NAME;
  /** @type {Model | undefined} */
  model;
  /** The reason why the model in the URL could not be used. */
  modelWarning = "";
  fitsInLink = true;
  /** The URL parameters, while the view is visible. @type {URLSearchParams | undefined} */
  #activeParams;
  #hasOpened = false;
  #context;

  /** @param {AppContext} context @param {EditorSetup} setup @param {() => void} requestRender @param {ActionRunner} runAction */
  constructor(context, setup, requestRender, runAction) {
    this.#context = context;
    this.setup = setup;
    this.runAction = runAction;
    const getInputs = () => [this.draft.rows, this.model];
    /** @type {AsyncTask<LevelAnalysis>} */
    this.analysis = new AsyncTask(getInputs, requestRender);
    /** @type {AsyncTask<SearchProgress>} */
    this.search = new AsyncTask(getInputs, requestRender);
    this.draft = new LevelDraft(setup.districts[DEFAULT_DISTRICT_INDEX].rows, {
      onChange: () => runAction(() => this.#analyseLevel()),
      onStep: () => runAction(() => this.#recordEdit(false)),
    });
    this.canvas = new EditorCanvas(this.draft, () => this.visibleAnalysis, setup.standing);
    this.brushes = TILES.map((tileDefinition) => ({
      ...tileDefinition,
      icon: createTileIcon(tileDefinition.tile, setup.standing),
    }));
  }

  /** The previous analysis stays visible while the next is computed, to prevent flicker. */
  get visibleAnalysis() {
    return this.analysis.value ?? (this.analysis.isBusy ? this.analysis.latestValue : undefined);
  }

  /**
   * Opens the level and model in `params`, falling back to the stored ones.
   * @param {URLSearchParams} params
   */
  async loadFromParams(params) {
    this.#activeParams = params;
    const storedQuery = tabStorage?.getItem(STORAGE_KEY) ?? siteStorage?.getItem(STORAGE_KEY) ?? "";
    const savedParams = new URLSearchParams(this.#hasOpened ? "" : storedQuery);
    const modelRef = params.get("model") ?? savedParams.get("model") ?? this.model?.ref;
    try {
      await this.#openLevel(params, savedParams);
    } finally {
      this.#hasOpened = true;
      if (!this.model || modelRef !== this.model.ref)
        await this.#openModel(modelRef ?? GAMES[GAME].champion, params);
      this.#analyseLevel();
    }
    this.#syncUrl(true);
  }

  stopTasks() {
    this.#activeParams = undefined;
    this.analysis.stop();
    this.search.stop();
  }

  /**
   * Selects `model` and analyses the level with it. Throws if it plays another game.
   * @param {Model} model
   */
  async setModel(model) {
    await getModelGame(this.#context, model, GAME);
    [this.model, this.modelWarning] = [model, ""];
    this.#syncUrl(true);
    this.#analyseLevel();
  }

  /** @param {string} name */
  renameLevel(name) {
    this.name = name.trim() || DEFAULT_NAME;
    this.#recordEdit(true);
  }

  /**
   * Resizes the level to `width` by `height` tiles. Throws if either is out of range.
   * @param {number} width @param {number} height
   */
  resizeLevel(width, height) {
    const { columns: maxColumns, rows: maxRows } = this.setup.max_size;
    const isValidSize = (/** @type {number[]} */ ...[size, maxSize]) =>
      Number.isInteger(size) && size >= 2 && size <= maxSize;
    if (!isValidSize(width, maxColumns) || !isValidSize(height, maxRows)) {
      throw new Error(`A level has 2 to ${maxColumns} columns and 2 to ${maxRows} rows.`);
    }
    this.draft.replaceRows(resizeRows(this.draft.rows, width, height));
  }

  /** @param {string} style @param {number} difficulty */
  async generateLevel(style, difficulty) {
    const worker = await this.#context.workers.getEvaluationWorker();
    this.draft.replaceRows(
      await worker.call("editor.generate_level", generateSeed(), difficulty, style),
    );
  }

  /**
   * Replaces the level and its name with those of `file`.
   * @param {File} file
   */
  async importFile(file) {
    const worker = await this.#context.workers.getEvaluationWorker();
    const bytes = await readFile(file, MAX_REPORT_BYTES / 2 ** 20);
    this.draft.replaceRows(await worker.call("editor.read_level", bytes, file.name));
    this.renameLevel(file.name.replace(/\.txt$/i, ""));
  }

  exportFile() {
    downloadFile(`${this.name}.txt`, serialiseRows(this.draft.rows));
  }

  /**
   * Saves the level to the library, then opens it in `view` if that is set. A valid level that the
   * library rejects, such as one that the owner deleted, still opens in `view`.
   * @param {string} [view] @param {Record<string, string>} [params]
   */
  async saveLevel(view, params) {
    const { library, navigate, notify } = this.#context;
    const level = { name: this.name, text: serialiseRows(this.draft.rows) };
    let item;
    try {
      item = await library.addItem("levels", new TextEncoder().encode(level.text), level.name);
    } catch (error) {
      if (!view || !(error instanceof LibraryError) || error.status === HTTP_STATUS.invalid)
        throw error;
      notify(`${error.message} The level is open in this tab only.`);
      return navigate(view, { ...params, own: storeLevelInTab(level) });
    }
    const action = { label: "Show", run: () => navigate("library", { in: "levels" }) };
    if (view) navigate(view, { ...params, own: item.id });
    else notify(formatAddResult(item), { action });
  }

  /** Searches for a level that `model` fails, and opens it. @param {Model} model */
  startSearch(model) {
    const { rows } = this.draft;
    return this.search.start(async ({ signal, reportProgress }) => {
      const worker = await this.#context.workers.getEvaluationWorker();
      let progress = await worker.call("editor.start_search", rows, model.bytes, generateSeed());
      while (!progress.done && !signal.aborted) {
        reportProgress(progress.attempt_count / progress.max_attempts, progress);
        progress = await worker.call("editor.continue_search");
      }
      if (!progress.found || !this.search.isBusy || signal.aborted) return progress;
      this.draft.replaceRows(progress.found.rows);
      this.search.value = progress;
      this.canvas.scrollToTile(progress.found.tile);
      return undefined;
    });
  }

  /**
   * Opens the level in `params`, or else the level in `savedParams`, which was stored before a reload.
   * @param {URLSearchParams} params @param {URLSearchParams} savedParams
   */
  async #openLevel(params, savedParams) {
    const levelId = params.get("own");
    const sourceParams = params.has("level") ? params : savedParams;
    const encodedLevel = sourceParams.get("level");
    if (encodedLevel) {
      this.draft.restoreFromHistory(
        decodeLevel(encodedLevel, this.setup.max_size),
        !this.fitsInLink,
      );
      this.name = sourceParams.get("name")?.slice(0, MAX_NAME_LENGTH) || DEFAULT_NAME;
    }
    if (!levelId) return;
    const { name, text } = await loadLevel(this.#context.library, levelId);
    const rows = text.trim().split("\n");
    if (params !== this.#activeParams) return;
    this.name = name;
    // If a level was being edited, Undo restores it.
    if (encodedLevel || this.#hasOpened) this.draft.replaceRows(rows, true);
    else this.draft.restoreFromHistory(rows);
  }

  /** @param {string} modelRef @param {URLSearchParams} params */
  async #openModel(modelRef, params) {
    const { library } = this.#context;
    let [model, warning] = [this.model, ""];
    try {
      model = await loadModel(library, modelRef);
      await getModelGame(this.#context, model, GAME);
    } catch (error) {
      model = await loadModel(library, GAMES[GAME].champion);
      warning = `The link's model cannot be used here, so the champion plays. ${getErrorMessage(error)}`;
    }
    if (params === this.#activeParams) [this.model, this.modelWarning] = [model, warning];
  }

  #analyseLevel() {
    const [{ rows }, modelBytes] = [this.draft, this.model?.bytes];
    if (!this.#activeParams || !this.#hasOpened) return;
    this.analysis.ensureStarted(async ({ signal, reportProgress }) => {
      const worker = await this.#context.workers.getEvaluationWorker();
      let analysis = await worker.call("editor.start_analysis", rows, modelBytes);
      for (; !analysis.done; analysis = await worker.call("editor.continue_analysis")) {
        reportProgress(
          analysis.fraction_done,
          analysis.attempt || !modelBytes ? analysis : undefined,
        );
        signal.throwIfAborted();
      }
      if (!modelBytes || analysis.fault) return analysis;
      reportProgress(1, analysis);
      await new Promise((resolve) => {
        setTimeout(resolve, signal.aborted ? 0 : CONTAMINATION_DELAY_MS);
        signal.onabort = resolve;
      });
      signal.throwIfAborted();
      return { ...analysis, exposure: await worker.call("editor.get_exposure", rows, modelBytes) };
    });
  }

  /**
   * Updates the URL and stores the level. Opening a link does not replace the stored level.
   * @param {boolean} shouldReplace
   */
  #recordEdit(shouldReplace) {
    this.#syncUrl(shouldReplace);
    const encodedLevel = encodeLevel(this.draft.rows);
    siteStorage?.setItem(
      STORAGE_KEY,
      `${new URLSearchParams({ name: this.name, level: encodedLevel })}`,
    );
  }

  /** @param {boolean} shouldReplace */
  #syncUrl(shouldReplace) {
    if (!this.#activeParams) return;
    const params = new URLSearchParams(this.model && { model: this.model.ref });
    const encodedLevel = encodeLevel(this.draft.rows);
    if (this.name !== DEFAULT_NAME) params.set("name", this.name);
    params.set("level", encodedLevel);
    tabStorage?.setItem(STORAGE_KEY, `${params}`);
    this.fitsInLink = encodedLevel.length <= MAX_ENCODED_LENGTH;
    if (!this.fitsInLink) params.delete("level");
    this.#context.navigate("editor", params, { replace: shouldReplace });
  }
}

const generateSeed = () => Math.floor(Math.random() * 1e6);
