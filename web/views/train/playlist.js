import { GAMES } from "../../app/games.js";
import { formatCompact } from "../../components/formatting.js";
import { createReportEpisodeSource } from "../../components/report.js";

/** @import {AppContext, RunWorkers} from "../../app/types.js" */
/** @import {Playback} from "../../runtime/messages.js" */
/** @import {EpisodeSource, EpisodePlayer} from "../../components/episode-player.js" */
/** @import {TrainingRun} from "./run.js" */

const DISPLAY_SECONDS = { failed: 8, cleared: 20, notable: 45 };

/** Selects the episodes that the Train view's canvas plays. */
export class Playlist {
  /** The game whose champion is playing. */
  #championGame = "";
  #context;
  #player;
  #isIdle;

  /**
   * @param {AppContext} context
   * @param {EpisodePlayer} player
   * @param {() => boolean} isIdle Whether the evaluation worker is free to play the champion.
   */
  constructor(context, player, isIdle) {
    this.#context = context;
    this.#player = player;
    this.#isIdle = isIdle;
  }

  /**
   * Shows the selected level, or else the game's champion.
   * @param {import("./setup.js").RunSetup} setup
   */
  followSetup({ form, preview, validationError, overrides, inputs }) {
    const isLevelChosen = !validationError && (overrides.pinned || inputs.levels.length);
    if (!form || (!isLevelChosen && this.#championGame === form.game)) return;
    this.#championGame = isLevelChosen ? "" : form.game;
    this.#player.clearEpisode();
    if (preview && !validationError) this.#showPreview(preview.episode);
    // If the champion fails to load, as when the server is offline, the preview stays visible.
    if (!isLevelChosen && Object.hasOwn(GAMES, form.game))
      this.#followChampion(form.game).catch(() => {});
  }

  /**
   * Plays the run's training episodes, or its report's episodes once it has a report.
   * @param {TrainingRun} run
   * @param {Playback | null} preview
   * @param {RunWorkers} workers
   */
  followRun(run, preview, workers = this.#context.workers) {
    const [player, trainingSource] = [this.#player, this.#createTrainingSource(run, workers)];
    /** @type {unknown} */
    let activeSource;
    const selectSource = () => {
      player.isThrottled = run.isBusy && run.pace === "turbo" && !run.isPreviewingClone;
      const report = run.isPreviewingClone ? run.reports.clone : run.reports.final;
      const requestedSource = run.state === "lost" ? undefined : (report ?? trainingSource);
      if (requestedSource === activeSource) return;
      activeSource = requestedSource;
      if (!requestedSource || !report) return player.setSource(requestedSource && trainingSource);
      const actorLabel = run.isPreviewingClone ? "The clone" : "The last actor";
      // Export the actor now, even if hidden, because training changes it before the clone's
      // replays need it.
      const episodeSourcePromise = run
        .exportFile("actor")
        .then((actorBytes) => createReportEpisodeSource(workers, actorBytes, report, actorLabel));
      episodeSourcePromise.catch(() => {}); // The player reports the error when it requests an episode.
      player.setSource(async () => (await episodeSourcePromise)());
    };
    this.#championGame = "";
    if (preview) this.#showPreview(preview);
    run.addEventListener("change", selectSource);
    selectSource();
  }

  /** @param {Playback} preview */
  #showPreview(preview) {
    this.#player.showEpisode({ ...preview, labels: [preview.scene.name] });
  }

  /**
   * Plays the champion in the evaluation worker, so that the training worker is free to start.
   * @param {string} game
   */
  async #followChampion(game) {
    const { workers, library } = this.#context;
    const modelBytes = await library.getActor({ from: "shipped", id: GAMES[game].champion });
    if (this.#championGame !== game) return;
    this.#player.setSource(async () => {
      const worker = await workers.getEvaluationWorker();
      if (!this.#isIdle()) return null;
      const seed = Math.floor(Math.random() * 1e9);
      const episode = await worker.call("showcase.play_episode", modelBytes, seed);
      return {
        ...episode,
        labels: ["★ The lab's champion", "On a level that it has never seen"],
        seconds: DISPLAY_SECONDS[episode.cleared ? "notable" : "failed"],
      };
    });
  }

  /** @param {TrainingRun} run @param {RunWorkers} workers @returns {EpisodeSource} */
  #createTrainingSource(run, workers) {
    return async () => {
      const worker = await workers.getEvaluationWorker();
      const episode = await run.worker.call("training.get_new_episode");
      if (!episode) return null;
      const {
        kind,
        level,
        number: episodeNumber,
        decisions,
        start: startCheckpoint,
        cleared,
      } = episode;
      const isFirstClear = kind === "first clear";
      return {
        ...(await worker.call("evaluation.replay_episode", episode)),
        key: `${run.id} ${episodeNumber}`,
        isUnfinished: kind === "under way",
        seconds: DISPLAY_SECONDS[isFirstClear ? "notable" : cleared ? "cleared" : "failed"],
        labels: [
          level.name,
          `Episode ${episodeNumber}, at ${formatCompact(decisions)} decisions`,
          startCheckpoint ? `From checkpoint ${startCheckpoint}` : "",
          isFirstClear ? "★ First clear" : "",
        ].filter(Boolean),
      };
    };
  }
}
