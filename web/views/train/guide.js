// Renders the steps of a first visit: play, train, test and download.
import { html, nothing } from "lit-html";
import { GAMES, getGameParams } from "../../app/games.js";
import { hasBestTime } from "../play/best-times.js";
import { evolveLink } from "./gallery.js";

/**
 * Renders the four introductory steps, and marks those that are complete.
 * @param {import("./store.js").TrainStore} store
 */
export function renderGuide({ run, setup, hasDownloaded }) {
  const gameName = run?.settings.game ?? setup.form?.game ?? "";
  const gameParams = Object.hasOwn(GAMES, gameName) ? getGameParams(gameName) : {};
  const playLink = html`<a href="?${new URLSearchParams({ view: "play", ...gameParams })}">Try it</a>`;
  const isTested = Boolean(run?.reports.final);
  /** @type {[unknown, string, boolean][]} */
  const steps = [
    [playLink, "Play a level yourself, to see what the agent must learn.", hasBestTime()],
    ["Train", "Start an agent, and watch it get better.", Boolean(run?.isTrained)],
    ["Test", "Evaluate it on held-out test levels.", isTested],
    ["Download", "Download its network as a small file.", isTested && hasDownloaded],
  ];
  // Playing is optional, so that step is skipped once a run exists.
  const currentIndex = steps.findIndex(([, , isDone], index) => !isDone && (index > 0 || !run));
  return html`<ol class="guide" aria-label="Steps">${steps.map(
    ([title, description, isDone], index) => html`
      <li class=${isDone ? "done" : ""} aria-current=${index === currentIndex ? "step" : "false"}>
        <b aria-hidden="true">${isDone ? "✓" : index + 1}</b>
        <strong>${title}</strong>
        <span class="help">${description}</span>
        <span class="visually-hidden" ?hidden=${!isDone}>Done.</span>
      </li>`,
  )}</ol>`;
}

/** @param {import("./store.js").TrainStore} store */
export function renderMethodDescription({ run, setup }) {
  const method = run?.method ?? setup.form?.method;
  return html`<p class="method" ?hidden=${!method}>
    <strong>${method?.title}.</strong> <span class="muted">${method?.explanation}</span>
    ${run || setup.overrides.recipe === "evolve" ? nothing : evolveLink}</p>`;
}
