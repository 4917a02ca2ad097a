// Renders the actions that download a run's actor or open it in another view.
import { html, nothing } from "lit-html";
import { DEFAULT_GAME, GAMES, getGameParams } from "../../app/games.js";
import { downloadFile } from "../../components/download.js";
import { formatCompact, formatCount } from "../../components/formatting.js";
import { downloadReplayPage } from "../../components/share.js";
import { formatAddResult } from "../../storage/descriptions.js";
import { openModelFile } from "../../storage/models.js";

/** @import {TrainStore} from "./store.js" */
/** @import {TrainingRun} from "./run.js" */
/**
 * The Train or Code store. If `session.evaluatesInSandbox`, the actor runs only in the sandbox.
 * @typedef {Pick<TrainStore, "run" | "context" | "runAction" | "saveToLibrary" | "hasDownloaded">
 *   & {session?: {evaluatesInSandbox: boolean, workers: import("../../app/types.js").RunWorkers}}} RunStore
 */

const FILE_NAMES = {
  actor: "actor.safetensors",
  best: "best.safetensors",
  onnx: "actor.onnx",
  checkpoint: "checkpoint.safetensors",
};

/** @param {TrainingRun} run */
function formatActorName({ method, settings: { game, recipe, seed }, update }) {
  const gameSuffix = game === DEFAULT_GAME ? "" : ` on ${game}`;
  return `${method.title} ${recipe}${gameSuffix}, seed ${seed}, ${formatCompact(update.decisions)}`;
}

/**
 * Returns a reference with which another view in this tab can open the run's current actor.
 * @param {TrainingRun} run
 */
export async function createActorRef(run) {
  return (await openModelFile(new File([await run.exportFile("actor")], formatActorName(run)))).ref;
}

/**
 * Renders the buttons that download the actor or open it in another view.
 * @param {RunStore} store
 */
export function renderExportActions(store) {
  const run = store.run?.state === "lost" ? undefined : store.run;
  return html`
    <button class=${run?.isComplete ? "primary" : ""} ?disabled=${!run} @click=${createDownloadHandler(store, "actor")}>
      Download actor
    </button>
    ${run ? renderActorActions(store, run) : nothing}`;
}

/** @param {RunStore} store @param {keyof typeof FILE_NAMES} kind */
const createDownloadHandler = (store, kind) => () =>
  store.runAction(async () => {
    if (!store.run) return;
    downloadFile(FILE_NAMES[kind], await store.run.exportFile(kind));
    store.hasDownloaded = true;
  });

/** Toggles a menu, and scrolls it into view when it opens. @param {MouseEvent} event */
function toggleAndReveal(event) {
  event.preventDefault();
  const menu = /** @type {Element} */ (event.currentTarget).closest("details");
  if (menu?.toggleAttribute("open")) menu.scrollIntoView({ block: "nearest" });
}

/** @param {RunStore} store @param {TrainingRun} run */
function renderActorActions(store, run) {
  const { library, navigate, notify } = store.context;
  const { settings, initialState } = run;
  const { best: bestActor } = run.results;
  /** @param {string} collection */
  const createShowAction = (collection) => ({
    action: { label: "Show", run: () => navigate("library", { in: collection }) },
  });

  async function saveActor() {
    const bytes = await run.exportFile("actor");
    const item = await library.addItem("models", bytes, formatActorName(run));
    notify(formatAddResult(item), createShowAction("models"));
  }

  async function saveDemos() {
    const demos = await run.worker.call("training.export_demos");
    if (!demos.length)
      return notify(`${run.method.title} has not cleared its level yet, so it has no demos.`);
    let existingCount = 0;
    for (const demo of demos) {
      const { outcome } = (await library.saveDemo(demo)) ?? {};
      if (outcome === "held" || outcome === "duplicate") existingCount++;
    }
    const existingNote = existingCount ? ` The library already had ${existingCount}.` : "";
    notify(
      `Saved ${formatCount(demos.length - existingCount, "demo")}.${existingNote}`,
      createShowAction("demos"),
    );
  }

  async function downloadRunReplay() {
    const model = { name: formatActorName(run), bytes: await run.exportFile("actor") };
    const { workers } = store.session ?? store.context;
    if (run.reports.final) await downloadReplayPage(workers, model, run.reports.final);
  }

  /** Saves the run first, because Compare reads runs from the library. */
  async function openInCompare() {
    if (await store.saveToLibrary(run)) navigate("compare", { runs: run.id });
  }

  /** @param {string} viewName @param {(ref: string) => Record<string, string>} getParams */
  async function openInView(viewName, getParams = (modelRef) => ({ model: modelRef })) {
    navigate(viewName, getParams(await createActorRef(run)));
  }

  async function openInEvaluate() {
    const protocol = await run.worker.call("training.get_protocol");
    await openInView("evaluate", (modelRef) => ({ model: modelRef, ...protocol }));
  }

  const openInPlay = () =>
    openInView("play", (modelRef) => ({ ...getGameParams(settings.game), model: modelRef }));
  const openInArena = () =>
    openInView("arena", (ref) => ({ models: `${ref},${GAMES[settings.game].champion}` }));
  /** @param {string} label @param {() => unknown} action */
  const renderButton = (label, action) =>
    html`<button class="small" @click=${() => store.runAction(action)}>${label}</button>`;

  const canOpenInOtherViews =
    Object.hasOwn(GAMES, settings.game) && !store.session?.evaluatesInSandbox;
  const inspectButton = store.session
    ? renderButton("View its network", () => openInView("inspect"))
    : html`<a class="button small" href="?view=inspect&model=live">View its network</a>`;

  return html`
    <div class="more">
      ${canOpenInOtherViews ? inspectButton : nothing} ${renderButton("Compare runs", openInCompare)}
      ${canOpenInOtherViews ? [renderButton("Open in Arena", openInArena), renderButton("Race it", openInPlay)] : nothing}
      ${initialState.makes_demos ? renderButton("Save its clears as demos", saveDemos) : nothing}
    </div>
    <details .open=${run.isComplete}>
      <summary @click=${toggleAndReveal}>More with this actor</summary>
      <div class="more">
        ${!store.session?.evaluatesInSandbox ? renderButton("Evaluate it", openInEvaluate) : nothing}
        ${run.reports.final ? renderButton("Share", downloadRunReplay) : nothing}
        ${renderButton("Save actor to library", saveActor)}
        <button class="small" ?hidden=${!initialState.has_onnx} @click=${createDownloadHandler(store, "onnx")}>Download ONNX</button>
        <button class="small" @click=${createDownloadHandler(store, "checkpoint")}>Download checkpoint</button>
        <button class="small" ?disabled=${!bestActor} @click=${createDownloadHandler(store, "best")}>Download best actor</button>
      </div>
      ${
        bestActor && Object.hasOwn(GAMES, settings.game)
          ? html`<p class="help">The best actor, from ${formatCompact(bestActor.decisions)} decisions, cleared
              ${bestActor.clears} of ${bestActor.episodes} validation levels.</p>`
          : nothing
      }
    </details>`;
}
