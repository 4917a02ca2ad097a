import { runEvaluation } from "../../app/evaluation-job.js";
import { AsyncTask } from "../../components/async-task.js";
import { parseReport } from "../../components/report.js";
import { getModelGameOrTask } from "../../components/selection.js";
import { MAX_REPORT_BYTES } from "../../runtime/constants.js";
import { readFile } from "../../storage/files.js";
import { loadLevel } from "../../storage/levels.js";
import { loadModel, openModelFile } from "../../storage/models.js";

/** @import {Model} from "../../storage/models.js" */
/** @import {LevelText, Result} from "../../runtime/messages.js" */
/** @import {LoadedReport} from "../../components/report.js" */

const MAX_FILE_SIZE_MB = MAX_REPORT_BYTES / 2 ** 20;

/** Holds the Evaluate view's model, levels, settings and report. */
export class EvaluateStore {
  /** @type {Model | undefined} */
  model;
  /** The model's game. */
  game = "";
  /** The model's capabilities. @type {Result<"choices.get_capabilities">} */
  capabilities = [];
  /**
   * The form fields that apply to the model's game.
   * @type {Result<"evaluation.get_form_fields">}
   */
  fields = [];
  /** @type {Record<string, string>} */
  overrides = {};
  /** Validation errors by setting name. @type {Record<string, string>} */
  settingErrors = {};
  /**
   * Replaces the default evaluation levels with level files, a library level (`own`), or the levels
   * of `reportFile`.
   * @type {{levels: LevelText[], own?: string, reportFile?: File}}
   */
  levelSource = { levels: [] };
  #context;

  /** @param {import("../../app/types.js").AppContext} context @param {() => void} requestRender */
  constructor(context, requestRender) {
    this.#context = context;
    /** @type {AsyncTask<{report: LoadedReport, comparison?: string}>} */
    this.evaluation = new AsyncTask(
      () => [this.model, this.levelSource, JSON.stringify(this.overrides)],
      requestRender,
    );
  }

  getUrlParams() {
    const { model, levelSource, overrides } = this;
    return {
      ...(model && { model: model.ref }),
      ...(levelSource.own && { own: levelSource.own }),
      ...overrides,
    };
  }

  /**
   * Applies `params`. Open level files are kept, because a URL cannot refer to them.
   * @param {URLSearchParams} params
   */
  async loadFromParams(params) {
    const { library } = this.#context;
    const { model: modelRef, own: levelId, ...overrides } = Object.fromEntries(params);
    if (JSON.stringify(overrides) !== JSON.stringify(this.overrides)) this.setOverrides(overrides);
    const isNewModel = modelRef && modelRef !== this.model?.ref;
    if (isNewModel) this.model = undefined;
    try {
      if (levelId !== this.levelSource.own) {
        this.levelSource = { levels: [] };
        if (levelId)
          this.levelSource = { levels: [await loadLevel(library, levelId)], own: levelId };
      }
      if (isNewModel) await this.setModel(await loadModel(library, modelRef));
    } finally {
      if (!this.model) await this.#updateFormFields();
    }
  }

  /**
   * Sets the overrides and clears `reportFile`, because a repeat uses the report's settings.
   * @param {Record<string, string>} overrides
   */
  setOverrides(overrides) {
    this.overrides = overrides;
    if (this.levelSource.reportFile) this.levelSource = { levels: this.levelSource.levels };
  }

  /** Updates `settingErrors` for the current overrides, and returns whether all are valid. */
  async validateSettings() {
    const { game, overrides } = this;
    const worker = await this.#context.workers.getEvaluationWorker();
    const errors = await worker.call("evaluation.validate_settings", overrides, game || undefined);
    if (overrides === this.overrides) this.settingErrors = errors;
    return !Object.keys(errors).length;
  }

  /**
   * Selects `model`, and loads its game, capabilities and form fields.
   * @param {Model} model
   */
  async setModel(model) {
    const game = await getModelGameOrTask(this.#context, model);
    const worker = await this.#context.workers.getEvaluationWorker();
    const capabilities = await worker.call("choices.get_capabilities", model.bytes, model.name);
    await this.#updateFormFields(game);
    [this.model, this.game, this.capabilities] = [model, game, capabilities];
    this.setOverrides(this.overrides);
  }

  /**
   * Selects the model in a file. Throws if there is more than one file.
   * @param {File[]} files
   */
  async openModel([file, ...extraFiles]) {
    if (extraFiles.length)
      throw new Error("Evaluate takes one model. Drop several on Arena to rank them.");
    await this.setModel(await openModelFile(file));
  }

  /**
   * Reads `files` and selects them as the evaluation levels.
   * @param {File[]} files
   */
  async openLevels(files) {
    const worker = await this.#context.workers.getEvaluationWorker();
    const readLevelFile = async (/** @type {File} */ file) =>
      worker.call("choices.read_level_file", await readFile(file, MAX_FILE_SIZE_MB), file.name);
    this.levelSource = { levels: await Promise.all(files.map(readLevelFile)) };
  }

  /**
   * Repeats a report's evaluation. On failure, restores the previous levels and throws.
   * @param {File[]} files
   */
  async repeatReport([reportFile, ...extraFiles]) {
    if (extraFiles.length) throw new Error("Evaluate repeats one report at a time.");
    if (!this.model) throw new Error("Choose the report's model first.");
    const previousSource = this.levelSource;
    const reportSource = { levels: [], reportFile };
    this.levelSource = reportSource;
    await this.evaluateModel();
    const { error } = this.evaluation;
    if (!error || this.levelSource !== reportSource) return;
    this.levelSource = previousSource;
    throw new Error(error);
  }

  async evaluateModel() {
    const { model, overrides, levelSource } = this;
    const { workers } = this.#context;
    if (!model) throw new Error("Choose a model first.");
    await this.evaluation.start(async ({ signal, reportProgress: onProgress }) => {
      const { reportFile, levels } = levelSource;
      const reportBytes = reportFile && (await readFile(reportFile, MAX_FILE_SIZE_MB));
      const { bytes, name } = model;
      const reportJson = await runEvaluation(
        workers,
        reportBytes
          ? ["repeat", bytes, name, reportBytes, reportFile.name]
          : ["evaluate", bytes, name, overrides, levels],
        signal,
        onProgress,
      );
      if (!reportJson) return undefined;
      const report = parseReport(reportJson);
      if (!reportFile || !reportBytes) return { report };
      const worker = await workers.getEvaluationWorker();
      const repeatResult = await worker.call("evaluation.compare_reports", reportBytes, reportJson);
      signal.throwIfAborted();
      this.overrides = repeatResult.overrides;
      this.levelSource = { levels: repeatResult.levels, reportFile };
      const comparisonText = `${repeatResult.matches ? "Every row matches" : "The rows differ from"} ${reportFile.name}.`;
      this.evaluation.value = { report, comparison: comparisonText };
      return undefined;
    });
  }

  /**
   * Loads the form fields of `game`, and removes the overrides of fields that no longer apply.
   * @param {string} [game]
   */
  async #updateFormFields(game) {
    const worker = await this.#context.workers.getEvaluationWorker();
    const allFields = await worker.call("evaluation.get_form_fields");
    const fields = await worker.call("evaluation.get_form_fields", game);
    const isRemoved = (/** @type {string} */ name) =>
      allFields.some((field) => field.name === name) &&
      !fields.some((field) => field.name === name);
    this.fields = fields;
    this.overrides = Object.fromEntries(
      Object.entries(this.overrides).filter(([name]) => !isRemoved(name)),
    );
  }
}
