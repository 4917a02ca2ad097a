import { html, nothing } from "lit-html";
import { GAMES, getGameParams } from "../../app/games.js";
import { createSubmitHandler, renderFileButton } from "../../components/forms.js";
import { formatTime, getBestTime } from "./best-times.js";
import { DEFAULT_GENERATED_LEVEL, parseLevelParams } from "./level-selection.js";

/** @import {District, GeneratedChoice} from "../../runtime/messages.js" */
/** @import {LevelSelection} from "./level-selection.js" */

/**
 * Renders a link to each game, and a card for each district of `game`.
 * @param {District[]} districts
 * @param {District | undefined} currentDistrict
 * @param {string} game
 */
export function renderDistricts(districts, currentDistrict, game) {
  const renderDistrictCard = (/** @type {District} */ district, /** @type {number} */ index) => {
    const bestTime = getBestTime(district.id);
    const query = new URLSearchParams({
      view: "play",
      ...getGameParams(game),
      level: district.name,
    });
    return html`<a class="play-district" href="?${query}"
      aria-current=${district === currentDistrict}>
      <b>${index + 1}</b><span>${district.title}</span>
      <small class=${bestTime ? "cleared" : "muted"}>${bestTime ? `✓ ${formatTime(bestTime)}` : "No time yet"}</small>
    </a>`;
  };
  const gameLinks = Object.entries(GAMES).map(
    ([name, { title }]) =>
      html`<a class="button" href="?view=play&game=${name}" aria-current=${name === game}>${title}</a>`,
  );
  return html`<nav class="play-games" aria-label="Games">${gameLinks}</nav>
    <nav class="play-districts" aria-label="Districts">${districts.map(renderDistrictCard)}</nav>`;
}

/**
 * Renders the collapsible form that generates a level.
 * @param {object} form
 * @param {LevelSelection | undefined} form.choice The current level.
 * @param {string[] | undefined} form.styles Loaded lazily, because it imports the generator.
 * @param {() => void} form.onExpand
 * @param {(choice: LevelSelection) => void} form.onChoose
 */
export function renderGenerator({ choice, styles, onExpand, onChoose }) {
  const generatedLevel = choice && "seed" in choice ? choice : undefined;
  const handleSubmit = createSubmitHandler((formValues) => {
    const selection = parseLevelParams(new URLSearchParams(formValues)) ?? DEFAULT_GENERATED_LEVEL;
    onChoose({ ...getGameParams(choice?.game), ...selection });
  });

  const renderForm = (/** @type {GeneratedChoice} */ { seed, difficulty, style }) => html`
    <form class="play-generator" @submit=${handleSubmit}>
      <label class="field">Seed
        <input name="seed" type="number" min="0" max="999999999" required .value=${seed}></label>
      <label class="field">Difficulty
        <input name="difficulty" type="number" min="0" max="1" step="0.01" required
          .value=${difficulty}></label>
      <label class="field" ?hidden=${!styles?.length}>Style <select name="style">
        ${styles?.map((name) => html`<option .selected=${name === style}>${name}</option>`)}
      </select></label>
      <button>Generate</button>
    </form>`;

  return html`<details class="panel" ?open=${Boolean(generatedLevel)} @toggle=${onExpand}>
    <summary>Generate a level</summary>
    ${styles ? renderForm(generatedLevel ?? DEFAULT_GENERATED_LEVEL) : nothing}
  </details>`;
}

/** @param {(files: File[]) => void} onFiles */
export const renderFileOpener = (onFiles) => html`<div class="row">
  ${renderFileButton("Open a level or a demo…", onFiles)}
  <span class="help">or drop the file on this page</span>
</div>`;
