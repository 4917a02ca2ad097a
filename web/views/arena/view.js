import { html, nothing, render } from "lit-html";
import { DEFAULT_GAME } from "../../app/games.js";
import { getErrorMessage } from "../../components/formatting.js";
import { renderError, renderFileButton } from "../../components/forms.js";
import {
  getRandomLevelParams,
  mergeLevelParams,
  parseGeneratedLevel,
  renderGeneratorFields,
  renderLevelPicker,
  renderSelectField,
} from "../../components/level-picker.js";
import { Minimap } from "../../components/minimap.js";
import { ReplayPlayer } from "../../components/replay-player.js";
import { chooseModel, DEFAULT_LEVEL, getModelGame } from "../../components/selection.js";
import { openModelFile } from "../../storage/models.js";
import {
  renderTrapResults,
  renderTrapSteps,
  TRAINING_LEVEL,
  TRAP_PARAMS,
} from "./memorisation-trap.js";
import { ArenaStore, DEFAULT_LEVEL_COUNT } from "./store.js";
import { renderRacers, renderRankingTable } from "./tables.js";

/** @import {Racer} from "./store.js" */

const LEVEL_COUNTS = ["20", "50", DEFAULT_LEVEL_COUNT, "1000"];

/**
 * Mounts the Arena view, which races models on one level and ranks them on many.
 * @type {import("../../app/types.js").Route["mount"]}
 */
export function mountArenaView(element, context) {
  const [player, minimap] = [new ReplayPlayer(), new Minimap()];
  const store = new ArenaStore(context, renderView);
  const { roster, race, ranking } = store;
  /** The racers that are loaded in the replay player. @type {Racer[] | undefined} */
  let racers;
  /** @type {Racer | undefined} */
  let followedRacer;
  /**
   * The roster for which the trap has advanced to an unseen level, which it does only once.
   * @type {unknown}
   */
  let advancedRoster;

  const navigateWith = (/** @type {Record<string, string>} */ changes) =>
    context.navigate("arena", mergeLevelParams(store.params, changes));
  const getReadableRefs = () =>
    store.refs.filter((ref) => !roster.value?.unreadableRefs.includes(ref));
  const hasCustomModels = () => "models" in store.params;

  /** @param {string[]} modelRefs */
  function setModels(modelRefs) {
    const { trap: _, ...otherParams } = store.params;
    context.navigate("arena", { ...otherParams, models: modelRefs.join() });
  }

  /**
   * Adds `models` to the race. They replace the default models only if they play another game.
   * @param {import("../../storage/models.js").Model[]} models
   */
  async function addModels(models) {
    if (!models.length) return;
    const gameResults = hasCustomModels()
      ? []
      : await Promise.allSettled(models.map((model) => getModelGame(context, model)));
    const games = gameResults.flatMap((result) =>
      result.status === "fulfilled" ? result.value : [],
    );
    const isOtherGame = games.length > 0 && !games.includes(DEFAULT_GAME);
    setModels([...(isOtherGame ? [] : getReadableRefs()), ...models.map(({ ref }) => ref)]);
  }

  /** @param {File[]} files */
  async function addFiles(files) {
    const models = [];
    for (const result of await Promise.allSettled(files.map((file) => openModelFile(file)))) {
      if (result.status === "fulfilled") models.push(result.value);
      else context.notify(getErrorMessage(result.reason));
    }
    await addModels(models);
  }

  async function openModelPicker() {
    const game = (hasCustomModels() && roster.value?.game) || undefined;
    const model = await chooseModel(context, game, "Add a model");
    if (model) await addModels([model]);
  }

  const getReplay = () =>
    followedRacer && {
      scene: followedRacer.scene,
      trajectory: followedRacer.trajectory,
      ghosts: racers,
    };

  /** @param {Racer} racer */
  function followRacer(racer) {
    followedRacer = racer;
    player.replaceReplay(getReplay());
    renderView();
  }

  player.addEventListener("frame", () => minimap.moveMarkers(player.tick));
  player.addEventListener("end", () => {
    const { trap, level } = store.params;
    if (!trap || level !== TRAINING_LEVEL || advancedRoster === roster.value) return;
    advancedRoster = roster.value;
    navigateWith({ level: DEFAULT_LEVEL });
  });

  /** @param {import("../../components/selection.js").LoadedLevel} level */
  function renderRanking(level) {
    const { params } = store;
    const levelCount = params.wide ?? DEFAULT_LEVEL_COUNT;
    const levelCountOptions = [...new Set([...LEVEL_COUNTS, levelCount])].map((count) => [
      count,
      count,
    ]);
    function toggleRanking() {
      if (ranking.isBusy) ranking.stop();
      else store.rankModels();
      renderView();
    }
    return html`<section class="panel stack">
      <header class="row picker-row">
        <h2>Ranked by clear rate on unseen levels</h2>
        ${parseGeneratedLevel(params) ? nothing : renderGeneratorFields(level, params, navigateWith)}
        ${renderSelectField("Levels", levelCountOptions, levelCount, (levelCount) => navigateWith({ wide: levelCount }))}
        <button ?hidden=${!!ranking.value} @click=${toggleRanking}>${ranking.isBusy ? "Stop" : "Rank"}</button>
      </header>
      ${ranking.isBusy ? html`<progress aria-label="Ranking" .value=${ranking.fraction}></progress>` : nothing}
      ${renderError(ranking.error)}
      ${ranking.value ? renderRankingTable(ranking.value, roster.value?.racingModels ?? []) : nothing}
    </section>`;
  }

  function renderView() {
    if (racers !== race.value?.racers) {
      racers = race.value?.racers;
      followedRacer = racers?.[0];
      player.loadReplay(getReplay());
      minimap.setTraces(racers ?? []);
    }
    const { params } = store;
    const { racingModels = [], errorMessages = [] } = roster.value ?? {};
    const level = racingModels.length || roster.isBusy ? race.latestValue?.level : undefined;
    const removeModel = (/** @type {string} */ removedRef) =>
      setModels(getReadableRefs().filter((ref) => ref !== removedRef));
    const trapActions = {
      showTrainingLevel: () => navigateWith({ level: TRAINING_LEVEL }),
      showUnseenLevel: () => navigateWith(getRandomLevelParams()),
    };
    const template = html`
      <p class="lead">Race any models on one level, then rank them on many that they have never seen.</p>
      <div class="row picker-row">${level ? renderLevelPicker(level, params, navigateWith) : nothing}</div>
      <div class="workbench">
        <div class="stack">${player.element}${racers ? minimap.element : nothing}</div>
        <div class="panel stack controls">
          ${params.trap ? renderTrapSteps(store, trapActions) : html`<h2>The race</h2>`}
          ${roster.isBusy || race.isBusy ? html`<p class="muted">Loading the race…</p>` : renderRacers(racers ?? [], followedRacer, { followRacer, removeModel })}
          <div class="errors">${[roster.error, race.error, ...errorMessages].map(renderError)}</div>
          ${errorMessages.length ? html`<button class="small" @click=${() => setModels(racingModels.map(({ ref }) => ref))}>Dismiss the omitted models</button>` : nothing}
          <div class="row actions">
            <button @click=${openModelPicker}>Add a model…</button>
            ${renderFileButton("Add files…", addFiles, { multiple: true })}
          </div>
          <p class="help">You can also drop actor files here. Select a racer for the camera to
            follow. Your best attempt at this level in <a href="?view=play">Play</a> races as “You”.</p>
          ${params.trap ? nothing : html`<a class="button primary" href="?view=arena&${new URLSearchParams({ ...TRAP_PARAMS, wide: params.wide ?? DEFAULT_LEVEL_COUNT })}">Show the memorisation trap</a>`}
        </div>
      </div>
      ${params.trap ? renderTrapResults(store) : nothing}
      ${level ? renderRanking(level) : nothing}`;
    render(template, element);
  }

  return {
    onShow(params) {
      player.startAnimation();
      store.loadFromParams(String(params) ? Object.fromEntries(params) : store.params);
    },
    onHide() {
      race.stop();
      // Retry unreadable models on the next visit, because the server may have been offline.
      if (roster.value?.unreadableRefs.length) roster.value = undefined;
      player.stopAnimation();
    },
    dropTarget: { hint: "Drop actor files to race them", handlers: { model: addFiles } },
  };
}
