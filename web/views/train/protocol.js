// Offers the founding experiment, whose runs Python plans and the multi-seed trainer trains.
import { html, nothing } from "lit-html";

/**
 * Renders the button that starts the experiment if the recipe is `classic`, or else a link to it.
 * @param {import("./store.js").TrainStore} store
 * @param {boolean} isDisabled
 */
export function renderProtocolControls(store, isDisabled) {
  const { overrides, form, inputs } = store.setup;
  if (form?.game !== "skyline") return nothing;
  if (overrides.recipe !== "classic")
    return html`<a class="help" href="?view=train&recipe=classic">The founding experiment: does cloning help?</a>`;
  const demosText = inputs.demos.selectedIds.size
    ? "the selected demos"
    : "the solver's demos, unless you select your own below";
  return html`<div class="row">
      <button ?disabled=${isDisabled} @click=${() => store.runAction(() => store.trainSeeds(true))}>
        Run the founding experiment</button>
    </div>
    <p class="help">It trains the recipe classic with and without behaviour cloning of ${demosText}, and ends with a table
      and a figure to download. Of your settings, it uses only the number of decisions.</p>`;
}
