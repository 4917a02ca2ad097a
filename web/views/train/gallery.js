// Renders the levels that evolve during a run, and the link that starts such a run.
import { html, nothing } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";
import { formatCount, formatPercent } from "../../components/formatting.js";
import { createActorRef } from "./export-actions.js";

/** @import {GalleryLevel, GalleryPage} from "../../runtime/messages.js" */
/** @import {TrainingRun} from "./run.js" */

const POLL_INTERVAL_MS = 3000;

export const evolveLink = html`<a href="?view=train&recipe=evolve&init=champion&pace=turbo">Continue the champion's training on evolving levels</a>`;

/** Polls the training worker for a run's evolved levels, and renders them as cards. */
export class Gallery {
  /** @type {{run: TrainingRun, decisions: number, page: GalleryPage} | undefined} */
  #displayedPage;
  #store;

  /**
   * @param {import("./store.js").TrainStore} store
   * @param {HTMLElement} viewElement
   * @param {() => void} requestRender
   */
  constructor(store, viewElement, requestRender) {
    this.#store = store;
    setInterval(async () => {
      const { run } = store;
      const isHidden = viewElement.hidden || document.hidden;
      if (!run?.initialState.evolves || run.state === "lost" || isHidden) return;
      const { decisions } = run.update;
      // Do not reorder the cards while one is hovered or focused.
      const activeControl = viewElement.querySelector(".gallery :is(button:hover, :focus-visible)");
      const displayedPage = this.#displayedPage;
      if (displayedPage?.run === run && (activeControl || displayedPage.decisions === decisions))
        return;
      this.#displayedPage = { run, decisions, page: await run.worker.call("training.get_gallery") };
      requestRender();
    }, POLL_INTERVAL_MS);
  }

  /** @param {TrainingRun} run */
  renderGallery(run) {
    if (!run.initialState.evolves) return nothing;
    const { total: totalCount = 0, levels = [] } =
      this.#displayedPage?.run === run ? this.#displayedPage.page : {};
    const renderLevelCard = (/** @type {GalleryLevel} */ level) => this.#renderCard(run, level);
    return html`<h2>Levels that the agent sometimes clears
        <span class="help">Random edits create new training levels. The run keeps those that the agent
          sometimes clears and sometimes fails, ${formatCount(totalCount, "level")} so far, and edits them further.
          Opening a level saves it to the library, and training continues.</span></h2>
      <ul class="gallery" aria-label="Evolved levels">${repeat(levels, ({ name }) => name, renderLevelCard)}</ul>`;
  }

  /** @param {TrainingRun} run @param {GalleryLevel} level */
  #renderCard(
    run,
    { name, text, svg, clears: clearCount, episodes: episodeCount, ancestor, generation, edits },
  ) {
    const { library, navigate } = this.#store.context;
    const createOpenHandler = (/** @type {string} */ viewName) => () =>
      this.#store.runAction(async () => {
        const { id } = await library.addItem("levels", new TextEncoder().encode(text), name);
        navigate(viewName, { own: id, model: await createActorRef(run) });
      });
    const lineage = [ancestor, ...(generation > edits.length ? ["…"] : []), ...edits];
    return html`<li class="panel stack">
      <header class="row"><h3>${name}</h3>
        <span>${formatPercent(clearCount / episodeCount)} cleared <span class="help">of its last ${episodeCount}</span></span></header>
      <img alt="The whole of ${name}" src="data:image/svg+xml,${encodeURIComponent(svg)}">
      <p class="help">Generation ${generation}: ${lineage.join(" → ")}</p>
      <div class="row">
        <button class="small" @click=${createOpenHandler("play")}>Play it</button>
        <button class="small" @click=${createOpenHandler("editor")}>Edit it</button>
      </div>
    </li>`;
  }
}
