import { html, nothing } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { EpisodePlayer } from "../../components/episode-player.js";
import {
  formatCompact,
  formatCount,
  formatMeasurement,
  formatPercent,
  getErrorMessage,
} from "../../components/formatting.js";
import { renderError } from "../../components/forms.js";
import { isTaskScene } from "../../renderer/task-renderer.js";
import { LINE_STYLES } from "./line-styles.js";
import { SnapshotPlayer } from "./snapshot-player.js";

/** @import {InputEvent} from "../../components/forms.js" */
/** @import {ComparedRun, FinishedEpisode} from "../../runtime/messages.js" */

/** Plays each saved actor of one run on the same level. */
export class Timeline {
  /** @type {SnapshotPlayer | undefined} */
  #snapshotPlayer;
  #levelIndex = 0;
  #snapshotIndex = 0;
  /** @type {string[]} */
  #levelNames = [];
  /**
   * One episode for each snapshot that has been played so far.
   * @type {FinishedEpisode[]}
   */
  #episodes = [];
  #errorMessage = "";
  #player = new EpisodePlayer((error) => this.#handleError(error));
  #workers;
  #requestRender;

  /** @param {import("../../app/types.js").Workers} workers @param {() => void} requestRender */
  constructor(workers, requestRender) {
    this.#workers = workers;
    this.#requestRender = requestRender;
  }

  get #run() {
    return this.#snapshotPlayer?.run;
  }

  /**
   * Keeps the current run if it is in `runs`, and otherwise selects the first.
   * @param {ComparedRun[]} runs
   */
  setRuns(runs) {
    const run = runs.find(({ id }) => id === this.#run?.id) ?? runs.at(0);
    if (run?.id === this.#run?.id && String(run?.snapshots) === String(this.#run?.snapshots))
      return;
    this.#snapshotPlayer?.stopCode();
    this.#snapshotPlayer = run && new SnapshotPlayer(this.#workers, run);
    [this.#levelNames, this.#snapshotIndex] = [[], 0];
    this.#playSnapshots();
  }

  /** Terminates the run's code if it is still computing episodes, as it may never return. */
  stopPendingCode() {
    if (!this.#run?.required_code || !this.#isPending) return;
    this.#snapshotPlayer?.stopCode();
    this.#playSnapshots();
  }

  get #isPending() {
    const isComplete = this.#episodes.length === this.#run?.snapshots.length;
    return Boolean(this.#snapshotPlayer?.canPlay) && !isComplete && !this.#errorMessage;
  }

  /** Plays every snapshot in order. A later call cancels this one. */
  async #playSnapshots() {
    /** @type {FinishedEpisode[]} */
    const episodes = [];
    const snapshotPlayer = this.#snapshotPlayer;
    [this.#episodes, this.#errorMessage] = [episodes, ""];
    this.#player.clearEpisode();
    this.#requestRender();
    if (!snapshotPlayer) return;
    const { run } = snapshotPlayer;
    try {
      const worker = await this.#workers.getEvaluationWorker();
      const levelNames = await worker.call("compare.list_levels", run.id);
      if (episodes !== this.#episodes) return;
      this.#levelNames = levelNames;
      if (this.#levelIndex >= levelNames.length) this.#levelIndex = 0;
      this.#requestRender();
      if (!snapshotPlayer.canPlay) return;
      for (const decisions of run.snapshots) {
        episodes.push(await snapshotPlayer.playEpisode(decisions, this.#levelIndex));
        if (episodes !== this.#episodes) return;
        if (episodes.length === this.#snapshotIndex + 1) this.#selectSnapshot(this.#snapshotIndex);
        this.#requestRender();
      }
    } catch (error) {
      if (episodes === this.#episodes) this.#handleError(error);
    }
  }

  /** @param {number} snapshotIndex */
  #selectSnapshot(snapshotIndex) {
    this.#snapshotIndex = snapshotIndex;
    const episode = this.#episodes[snapshotIndex];
    const labels = [this.#snapshotLabel, this.#levelNames[this.#levelIndex]];
    if (episode) this.#player.showEpisode({ ...episode, labels });
    else this.#player.clearEpisode();
    this.#requestRender();
  }

  get #snapshotLabel() {
    return `After ${formatCompact(this.#run?.snapshots[this.#snapshotIndex] ?? 0)} decisions`;
  }

  /** @param {unknown} error */
  #handleError(error) {
    this.#errorMessage = getErrorMessage(error);
    this.#snapshotPlayer?.stopCode();
    this.#requestRender();
  }

  /**
   * Renders the episode player with its run, level and snapshot selectors.
   * @param {ComparedRun[]} runs
   */
  renderTimeline(runs) {
    const chooseRun = (/** @type {InputEvent} */ { target }) => this.setRuns([runs[+target.value]]);
    const chooseLevel = (/** @type {InputEvent} */ { target }) => {
      this.#levelIndex = +target.value;
      this.#playSnapshots();
    };
    /** @param {string[]} labels @param {number} selectedIndex */
    const renderOptions = (labels, selectedIndex) =>
      labels.map(
        (label, index) =>
          html`<option value=${index} .selected=${live(index === selectedIndex)}>${label}</option>`,
      );
    const runLabels = runs.map(({ name }, index) => `${LINE_STYLES[index].letter}: ${name}`);
    const selectedRunIndex = runs.findIndex(({ id }) => id === this.#run?.id);
    return html`<h2>Watch it learn <span class="help">Actors saved during training play the same level.</span></h2>
      <div class="workbench">
        ${this.#snapshotPlayer?.canPlay === false ? this.#renderCodePrompt() : this.#player.element}
        <div class="panel stack timeline">
          <label class="field">Run <select @change=${chooseRun}>${renderOptions(runLabels, selectedRunIndex)}</select></label>
          <label class="field">Level
            <select @change=${chooseLevel}>${renderOptions(this.#levelNames, this.#levelIndex)}</select></label>
          ${this.#run && this.#snapshotPlayer?.canPlay && !this.#errorMessage ? this.#renderSlider(this.#run) : nothing}
          <button ?hidden=${!this.#run?.required_code || !this.#isPending}
            @click=${() => this.stopPendingCode()}>Stop the code</button>
          ${renderError(this.#errorMessage)}
        </div>
      </div>`;
  }

  /** Shows the code with a button to start it, because opening a URL must never run code. */
  #renderCodePrompt() {
    const startCode = () => {
      this.#snapshotPlayer?.startCode();
      this.#playSnapshots();
    };
    return html`<div class="panel stack">
      <div class="row"><button class="primary" @click=${startCode}>Run the code and watch</button>
        <span class="help">These actors need the run's code, which runs in a sandbox.</span></div>
      <div class="code-difference" tabindex="0" role="group" aria-label="Code to run"><pre>${this.#run?.required_code?.text}</pre></div>
    </div>`;
  }

  /** @param {ComparedRun} run */
  #renderSlider({ snapshots, has_goal: hasGoal }) {
    const handleSliderInput = (/** @type {InputEvent} */ { target }) =>
      this.#selectSnapshot(+target.value);
    const episodeSummaries = (hasGoal ? summariseProgress : summariseReturns)(this.#episodes);
    const bars = snapshots.map((_, index) => {
      const { fraction = 0, label = "…" } = episodeSummaries[index] ?? {};
      const barHeight = 2 + 38 * fraction;
      return html`<span class=${index === this.#snapshotIndex ? "chosen" : ""} @click=${() => this.#selectSnapshot(index)}>
        ${label}
        <svg viewBox="0 0 10 40" preserveAspectRatio="none"><rect width="10" y=${40 - barHeight} height=${barHeight} /></svg>
      </span>`;
    });
    return html`
      <div class="snapshots" aria-hidden="true">${bars}</div>
      <input type="range" aria-label="Saved actor" aria-valuetext=${this.#snapshotLabel} min="0" max=${snapshots.length - 1}
        .value=${String(this.#snapshotIndex)} @input=${handleSliderInput}>
      <p aria-live="polite"><b>${this.#snapshotLabel}</b><br>${episodeSummaries[this.#snapshotIndex]?.description ?? "Playing…"}</p>
      <p class="help">Each bar is a saved actor, and shows ${hasGoal ? "how far it gets" : "its return"}
        in one episode without sticky actions.</p>`;
  }
}

/** @typedef {{fraction: number, label: string, description: string}} EpisodeSummary */

/** @param {FinishedEpisode[]} episodes @returns {EpisodeSummary[]} */
function summariseProgress(episodes) {
  return episodes.map(({ ending: { cause, progress, deaths } }) => {
    const outcomeText = cause ? `gets ${formatPercent(progress)} of the way` : "clears the level";
    return {
      fraction: progress,
      label: cause ? formatPercent(progress) : "✓",
      description: `It ${outcomeText}, with ${deaths.length ? formatCount(deaths.length, "death") : "no death"}.`,
    };
  });
}

/**
 * Summarises the episodes of a task that has no goal by their returns.
 * @param {FinishedEpisode[]} episodes @returns {EpisodeSummary[]}
 */
function summariseReturns(episodes) {
  const scenes = episodes.map(({ scene }) => scene).filter(isTaskScene);
  const returns = scenes.map((scene) => scene.returns.at(-1) ?? 0);
  const [minReturn, maxReturn] = [Math.min(0, ...returns), Math.max(0, ...returns)];
  return returns.map((episodeReturn, index) => ({
    fraction: (episodeReturn - minReturn) / (maxReturn - minReturn || 1),
    label: formatMeasurement(episodeReturn, null, true),
    description: `Its return is ${formatMeasurement(episodeReturn, returns)}. ${scenes[index].note}`,
  }));
}
