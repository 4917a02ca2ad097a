import { getGameParams } from "../../app/games.js";
import { getErrorMessage } from "../../components/formatting.js";
import { LibraryError } from "../../storage/types.js";
import { RunInputs } from "./run-inputs.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {Form, Preview, ValidationFailure} from "../../runtime/messages.js" */

const RESERVED_PARAMS = ["pace", "run", "init", "demos", "own"];
/** The settings that survive a change of learner or game. All other overrides are cleared. */
const PRESERVED_SETTINGS = {
  learner: ["game", "seed", "decisions", "pinned"],
  game: ["learner", "seed"],
};
const VALIDATION_STOPPED_MESSAGE =
  "The check of the demos was stopped. Press Train to continue it.";

/** Holds the next run's settings, pace and library inputs. */
export class RunSetup {
  /** @type {Form | undefined} */
  form;
  /** @type {Record<string, string>} */
  overrides = {};
  /** @type {import("./pace.js").Pace} */
  pace = "watch";
  /** The preview of the last valid run. @type {Preview | undefined} */
  preview;
  /**
   * The reason why the settings are invalid.
   * @type {(ValidationFailure & {isRetryable?: boolean}) | undefined}
   */
  validationError;
  /** The current validation step. @type {{label: string, fraction?: number} | undefined} */
  progress = { label: "Starting Python" };
  /**
   * The estimated training time of a slow network, or null while it is being measured.
   * @type {number | null | undefined}
   */
  estimatedSeconds;
  /** The names of the fields that the form offered at the last edit. @type {string[]} */
  #fieldNamesAtLastEdit = [];
  #validationController = new AbortController();
  #context;
  #onChange;
  #requestRender;

  /** @param {AppContext} context @param {() => void} onChange @param {(isDeferred?: boolean) => void} requestRender */
  constructor(context, onChange, requestRender) {
    this.#context = context;
    this.#onChange = onChange;
    this.#requestRender = requestRender;
    this.inputs = new RunInputs(context, onChange, requestRender);
  }

  /**
   * Reads the overrides, inputs and pace from `params`. Throws if the pace is invalid.
   * @param {URLSearchParams} params
   */
  readParams(params) {
    const settingEntries = [...params].filter(([name]) => !RESERVED_PARAMS.includes(name));
    this.overrides = Object.fromEntries(settingEntries);
    this.#fieldNamesAtLastEdit = [];
    this.inputs.readParams(params);
    const pace = params.get("pace") ?? "watch";
    this.pace = pace === "turbo" ? pace : "watch";
    if (pace !== this.pace) throw new Error(`pace must be one of watch, turbo, not '${pace}'.`);
  }

  getUrlParams() {
    const params = new URLSearchParams(this.overrides);
    if (this.pace !== "watch") params.set("pace", this.pace);
    this.inputs.writeParams(params);
    return params;
  }

  /**
   * Sets one override. A change of learner or game clears those not in `PRESERVED_SETTINGS`.
   * @param {string} name @param {string} value
   */
  setOverride = (name, value) => {
    if (name === "learner" || name === "game") {
      const preservedEntries = Object.entries(this.overrides).filter(([key]) =>
        PRESERVED_SETTINGS[name].includes(key),
      );
      this.overrides = Object.fromEntries(preservedEntries);
    }
    if (name === "game") this.inputs.readParams(new URLSearchParams());
    this.overrides[name] = value;
    this.#fieldNamesAtLastEdit = this.form?.fields.map((field) => field.name) ?? [];
    this.#onChange();
  };

  resetOverrides = () => {
    this.overrides = {};
    this.inputs.readParams(new URLSearchParams());
    this.#onChange();
  };

  /** Aborts the current validation, and returns the abort signal for the next one. */
  abortValidation() {
    this.#validationController.abort();
    this.#validationController = new AbortController();
    this.progress = this.estimatedSeconds = undefined;
    return this.#validationController.signal;
  }

  cancelValidation() {
    this.abortValidation();
    this.validationError = {
      error_message: VALIDATION_STOPPED_MESSAGE,
      setting: null,
      isRetryable: true,
    };
  }

  /**
   * Builds the run in the worker, ready for `training.start_run`. Returns whether that succeeded,
   * or undefined if a later validation superseded this one.
   */
  async validateSettings() {
    const signal = this.abortValidation();
    this.validationError = undefined;
    this.#setProgress({ label: this.form ? "Checking the settings" : "Starting Python" });
    const result = await this.#prepareRun(signal).catch((error) => {
      const isRetryable = error instanceof LibraryError && error.isTemporary;
      return { error_message: getErrorMessage(error), setting: null, isRetryable };
    });
    if (signal.aborted) return undefined;
    this.progress = undefined;
    if ("error_message" in result) this.validationError = result;
    else this.preview = result;
    return !this.validationError;
  }

  /** Estimates the duration of the last validated run, until another validation starts. */
  async estimateDuration() {
    const { signal } = this.#validationController;
    const worker = await this.#context.workers.getTrainingWorker();
    while (!signal.aborted) {
      // Starting the run reports any failure.
      const { done: isDone, seconds } = await worker
        .call("training.estimate_time")
        .catch(() => ({ done: true, seconds: null }));
      if (signal.aborted) return;
      this.estimatedSeconds = isDone ? (seconds ?? undefined) : null;
      this.#requestRender(!isDone);
      if (isDone) return;
    }
  }

  /** @param {AbortSignal} signal */
  async #prepareRun(signal) {
    /** @template T @param {Promise<T>} step */
    const rejectIfAborted = (step) => step.finally(() => signal.throwIfAborted());
    const { inputs } = this;
    const worker = await rejectIfAborted(this.#context.workers.getTrainingWorker());
    this.form ??= await rejectIfAborted(worker.call("training.get_form", {}));
    await rejectIfAborted(inputs.loadMissing());
    if (!this.overrides.game) Object.assign(this.overrides, getGameParams(inputs.demos.game));
    const parentBytes = inputs.parentModel?.bytes ?? null;
    this.form = await rejectIfAborted(
      worker.call("training.get_form", this.overrides, parentBytes),
    );
    // Clear the overrides of fields that an edit has hidden. An override from a URL stays, so that
    // validation rejects it.
    const fieldNames = new Set(this.form.fields.map((field) => field.name));
    for (const name of this.#fieldNamesAtLastEdit)
      if (!fieldNames.has(name)) delete this.overrides[name];
    this.#setProgress({ label: "Checking the settings" });
    const onDemo = (/** @type {number} */ fraction) =>
      this.#setProgress({ label: "Checking the demos", fraction });
    const { plan, parent } = await this.preparePlan(worker, rejectIfAborted, onDemo);
    return worker.call("training.prepare_run", plan, parent);
  }

  /**
   * Loads the run's packages and demos in `worker`, and returns the arguments of
   * `training.prepare_run`.
   * @param {import("../../runtime/python-worker.js").PythonWorker} worker
   * @param {<T>(step: Promise<T>) => Promise<T>} guardStep
   * @param {(fraction: number) => void} onDemo
   */
  async preparePlan(worker, guardStep = (step) => step, onDemo = () => {}) {
    const { inputs } = this;
    const { method, game } = /** @type {Form} */ (this.form);
    for (const packageName of method.packages) await guardStep(worker.loadPackage(packageName));
    const demoIds = method.demos === "refused" ? [] : [...inputs.demos.selectedIds];
    const missingIds = await guardStep(worker.call("training.list_missing_demos", demoIds));
    for (const [index, id] of missingIds.entries()) {
      onDemo(index / missingIds.length);
      const demoBytes = await guardStep(this.#context.library.getFile("demos", id));
      await guardStep(worker.call("training.add_demo", id, demoBytes));
    }
    const plan = { overrides: { game, ...this.overrides }, demos: demoIds, levels: inputs.levels };
    return { plan, parent: (method.parent_kinds.length && inputs.parentModel?.bytes) || null };
  }

  /** @param {RunSetup["progress"]} progress */
  #setProgress(progress) {
    this.progress = progress;
    this.#requestRender(progress?.fraction !== undefined);
  }
}
