import { html } from "lit-html";
import { GAMES } from "../../app/games.js";
import { isTabLevel } from "../../storage/levels.js";
import { formatTime, getBestTime } from "./best-times.js";

/** @import {District} from "../../runtime/messages.js" */
/** @import {LevelSelection} from "./level-selection.js" */
/** @import {GameLoop} from "./game-loop.js" */

/**
 * Renders the level's title, description and best time.
 * @param {LevelSelection | undefined} levelSelection
 * @param {District | undefined} district
 * @param {GameLoop} gameLoop
 */
export function renderHeading(levelSelection, district, { scene }) {
  const { title, lesson } = district ?? describeLevel(levelSelection);
  return html`<header class="play-heading">
    <div><h2><bdi>${title}</bdi></h2><p class="muted">${lesson}</p></div>
    <p class="play-best">Best <b data-counter="best">${formatTime(scene && getBestTime(scene.id))}</b></p>
  </header>`;
}

/** @param {LevelSelection | undefined} levelSelection */
function describeLevel(levelSelection) {
  if (levelSelection && "seed" in levelSelection) {
    const lesson = `Difficulty ${levelSelection.difficulty}.${levelSelection.game ? "" : ` Style ${levelSelection.style}.`}`;
    return { title: `Generated level ${levelSelection.seed}`, lesson };
  }
  if (levelSelection && "text" in levelSelection) {
    const storedSource =
      levelSelection.own && isTabLevel(levelSelection.own) ? "the Editor" : "the library";
    return {
      title: levelSelection.name,
      lesson: `A level from ${levelSelection.own ? storedSource : "a file"}.`,
    };
  }
  if (levelSelection && "district" in levelSelection && levelSelection.district) {
    return { title: levelSelection.district, lesson: "A generated level." };
  }
  return { title: "Play", lesson: "Choose a level." };
}

/**
 * Returns the text that overlays the game.
 * @param {GameLoop} gameLoop
 * @param {string} outcomeText The result of the last completed run.
 */
export function getPromptText({ scene, phase, isAutopilotOn }, outcomeText) {
  if (!scene) return "";
  const { startVerb } = GAMES[scene.game];
  return {
    ready: `${startVerb} to start the clock`,
    running: isAutopilotOn ? "The model is driving" : "",
    paused: `Paused. ${startVerb} to continue`,
    cleared: outcomeText,
  }[phase];
}
