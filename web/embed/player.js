import { html, nothing, render } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { GAMES } from "../app/games.js";
import { createWorkers } from "../app/workers.js";
import { formatOutcome } from "../components/episode-outcome.js";
import { EpisodePlayer } from "../components/episode-player.js";
import { getErrorMessage } from "../components/formatting.js";
import { renderError } from "../components/forms.js";
import { isTaskScene } from "../renderer/task-renderer.js";
import { Race } from "./race.js";

/** @import {Replay, ReplayEpisode} from "../runtime/messages.js" */

/** New levels use held-out seeds from this range, which starts above those of an evaluation. */
const [MIN_SEED, SEED_COUNT] = [10_000, 1_000_000];

/** Returns the level, the conditions and the outcome of an episode. @param {ReplayEpisode} episode */
function getLabels({ level, exposure, sticky, scene, ending }) {
  const labels = [`${level} (${exposure})`, ...(sticky ? [`sticky ${sticky}`] : [])];
  return isTaskScene(scene) ? labels : [...labels, formatOutcome(ending)];
}

/** Plays a model's recorded episodes. It starts Python only for a new level or a race. */
export class EmbeddedPlayer {
  element = document.createElement("main");
  #bootElement = document.createElement("div");
  #workers = createWorkers(this.#bootElement);
  #episodePlayer = new EpisodePlayer(reportError);
  #episodeIndex = 0;
  /** The level that the URL requests, if it has no recorded episode and has not been played. */
  #missingLevel = "";
  #errorMessage = "";
  #isBusy = false;
  #isRacing = false;
  /** @type {Race | undefined} */
  #race;
  /** @type {Uint8Array | undefined} */
  #modelBytes;
  #replay;
  #fetchModel;

  /**
   * @param {Replay} replay
   * @param {string} levelName the level to loop. If it is empty, all episodes play in turn
   * @param {() => Promise<Uint8Array>} [fetchModel] omitted if the model cannot run here
   */
  constructor(replay, levelName, fetchModel) {
    this.#replay = replay;
    this.#fetchModel = fetchModel;
    const levelIndex = replay.episodes.findIndex(({ level }) => level === levelName);
    if (levelIndex < 0) this.#missingLevel = levelName;
    if (!replay.episodes.length) this.#render();
    else if (levelIndex >= 0) this.#showEpisode(levelIndex);
    else this.#playAllEpisodes();
  }

  #playAllEpisodes() {
    let playedCount = 0;
    this.#render();
    this.#episodePlayer.setSource(async () =>
      // The episode must not change while a race on its level is starting.
      this.#isBusy ? null : this.#selectEpisode(playedCount++ % this.#replay.episodes.length),
    );
  }

  /** Marks an episode as current, and returns it for the episode player. @param {number} index */
  #selectEpisode(index) {
    this.#episodeIndex = index;
    this.#render();
    const episode = this.#replay.episodes[index];
    return { ...episode, labels: getLabels(episode) };
  }

  /** Loops one episode. @param {number} index */
  #showEpisode(index) {
    this.#episodePlayer.setSource();
    this.#episodePlayer.showEpisode(this.#selectEpisode(index));
  }

  /**
   * Starts Python and downloads the model if necessary, and then calls `action`.
   * @param {(worker: import("../runtime/python-worker.js").PythonWorker, modelBytes: Uint8Array) => Promise<void>} action
   */
  async #runWithModel(action) {
    if (this.#isBusy || !this.#fetchModel) return;
    [this.#isBusy, this.#errorMessage] = [true, ""];
    this.#render();
    try {
      const [worker, modelBytes] = await Promise.all([
        this.#workers.getEvaluationWorker(),
        this.#modelBytes ?? this.#fetchModel(),
      ]);
      this.#modelBytes = modelBytes;
      await action(worker, modelBytes);
    } catch (error) {
      this.#errorMessage = getErrorMessage(error);
    }
    this.#isBusy = false;
    this.#render();
  }

  #playLevel(levelName = `held-out-${MIN_SEED + Math.floor(Math.random() * SEED_COUNT)}`) {
    this.#runWithModel(async (worker, modelBytes) => {
      const episode = await worker.call("replays.play_level", modelBytes, levelName);
      this.#missingLevel = "";
      this.#showEpisode(this.#replay.episodes.push(episode) - 1);
    });
  }

  #startRace() {
    const { name, game, episodes } = this.#replay;
    this.#runWithModel(async (worker, modelBytes) => {
      this.#race ??= new Race(worker, game, name, () => this.#render());
      await this.#race.openLevel(episodes[this.#episodeIndex].level, modelBytes);
      this.#isRacing = true;
      this.#render();
      this.#race.start();
    });
  }

  #stopRace() {
    this.#race?.stop();
    this.#isRacing = false;
    this.#showEpisode(this.#episodeIndex);
  }

  #renderReplayControls() {
    const { episodes, game } = this.#replay;
    if (!episodes.length) return nothing;
    const selectEpisode = (/** @type {{target: HTMLSelectElement}} */ { target }) =>
      this.#showEpisode(target.selectedIndex);
    const options = episodes.map(
      (episode, index) =>
        html`<option .selected=${live(index === this.#episodeIndex)}>${getLabels(episode).join(" · ")}</option>`,
    );
    return html`<select aria-label="Episode" @change=${selectEpisode}>${options}</select>
      ${this.#fetchModel ? this.#renderButton("New level", () => this.#playLevel()) : nothing}
      ${this.#fetchModel && Object.hasOwn(GAMES, game) ? this.#renderButton("Race it", () => this.#startRace()) : nothing}`;
  }

  /** @param {string} label @param {() => void} onClick */
  #renderButton(label, onClick) {
    return html`<button class="small" ?disabled=${this.#isBusy} @click=${onClick}>${label}</button>`;
  }

  #renderMissingLevel() {
    const level = this.#missingLevel;
    return html`<p class="toast"><span>Level <bdi>${level}</bdi> was not recorded.</span>
      ${this.#fetchModel ? this.#renderButton("Run it now", () => this.#playLevel(level)) : nothing}</p>`;
  }

  #render() {
    const { name, headline, details, episodes } = this.#replay;
    const race = this.#isRacing ? this.#race : undefined;
    const raceControls = html`${this.#renderButton("Restart", () => race?.restart())}
      ${this.#renderButton("Back to replays", () => this.#stopRace())}`;
    const template = html`
      <div class="stage">
        ${race?.renderScreen() ?? (episodes.length ? this.#episodePlayer.element : nothing)}
        <div class="corner" aria-live="polite">
          ${this.#missingLevel && !race ? this.#renderMissingLevel() : nothing} ${this.#bootElement}
        </div>
      </div>
      ${race?.gamepad.element ?? nothing}
      <footer class="row">
        <details ?open=${!episodes.length}>
          <summary class="verdict"><bdi>${name}</bdi>: ${headline}</summary>
          <p class="help">${details}</p>
        </details>
        <div class="row">${race ? raceControls : this.#renderReplayControls()}</div>
        ${renderError(this.#errorMessage)}
      </footer>`;
    render(template, this.element);
  }
}
