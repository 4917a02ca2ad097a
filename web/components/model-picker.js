// A dialog that selects a library model, a run's actor, a shipped model or a file.
import { html, nothing, render } from "lit-html";
import { describeItem, describeShippedModel } from "../storage/descriptions.js";
import { getRunRef, loadModel, openModelFile } from "../storage/models.js";
import { formatTitle, getErrorMessage } from "./formatting.js";
import { renderError, renderFileButton, renderSearchField } from "./forms.js";

/** @typedef {import("../storage/models.js").Model} Model */
/** @typedef {import("../storage/types.js").Item} Item */
/** @typedef {{ref: string, name: string, detail: string}} ModelOption */
/** @typedef {{title: string, choices: ModelOption[], hasMore: boolean}} OptionGroup */
/**
 * Constraints on the selectable models. An omitted property imposes no constraint.
 * @typedef {object} ModelRequirements
 * @property {string} [game]
 * @property {NonNullable<Item["facts"]["capabilities"]>[number]} [capability] "evaluate" by default
 * @property {string[]} [kinds] such as "mlp"
 * @property {(model: Model) => unknown} [validateModel] its error is shown in the dialog, which stays
 *   open. Only this can reject a file, because reading its game and kind requires Python
 */

const MAX_LISTED_MODELS = 20;
/** Only this many of the newest items are fetched and filtered by capability and kind. */
const MAX_SCANNED_MODELS = 500;

/**
 * Resolves to the selected model, or to null if the dialog is dismissed.
 * @param {import("../storage/library.js").Library} library
 * @param {string} [title]
 * @param {ModelRequirements} [requirements]
 * @returns {Promise<Model | null>}
 */
export function promptForModel(library, title = "Choose a model", requirements = {}) {
  const dialog = document.createElement("dialog");
  dialog.className = "model-picker";
  dialog.ariaLabel = title;
  /** @type {Model | null} */
  let selectedModel = null;
  /** @type {OptionGroup[] | undefined} */
  let groups;
  let currentQuery = "";
  let errorMessage = "";

  /** @param {() => Promise<void>} action */
  async function runAction(action) {
    try {
      await action();
      errorMessage = "";
    } catch (error) {
      errorMessage = getErrorMessage(error);
    }
    renderDialog();
  }

  /** @param {string} query */
  function searchModels(query) {
    currentQuery = query;
    runAction(async () => {
      const matchingGroups = await findGroups(library, query, requirements);
      if (query === currentQuery) groups = matchingGroups;
    });
  }

  /** @param {Promise<Model>} modelPromise */
  function selectModel(modelPromise) {
    runAction(async () => {
      const model = await modelPromise;
      await requirements.validateModel?.(model);
      selectedModel = model;
      dialog.close();
    });
  }

  /** @param {OptionGroup} group */
  const renderGroup = (group) => html`
    <h3>${group.title}</h3>
    ${group.choices.map(
      ({ ref, name, detail }) => html`
        <button type="button" class="choice" @click=${() => selectModel(loadModel(library, ref))}>
          <bdi>${name}</bdi> <small>${detail}</small>
        </button>`,
    )}
    ${group.hasMore ? html`<p>Search to find older ones.</p>` : nothing}`;

  function renderDialog() {
    const emptyMessage = `No compatible model ${currentQuery ? "has that name" : "exists yet. Train one, or open a file"}.`;
    const template = html`
      <h2>${title}</h2>
      ${renderSearchField("Search models", searchModels)}
      <div class="choices">
        ${groups?.length === 0 ? html`<p>${emptyMessage}</p>` : groups?.map(renderGroup)}
      </div>
      ${renderError(errorMessage)}
      <footer>
        ${renderFileButton("Open a file…", ([file]) => selectModel(openModelFile(file)))}
        <button type="button" @click=${() => dialog.close()}>Cancel</button>
      </footer>`;
    render(template, dialog);
  }

  renderDialog();
  document.body.append(dialog);
  dialog.showModal();
  searchModels("");
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(selectedModel);
    };
  });
}

/**
 * @param {import("../storage/library.js").Library} library
 * @param {string} search
 * @param {ModelRequirements} requirements
 * @returns {Promise<OptionGroup[]>}
 */
async function findGroups(library, search, { game, kinds, capability = "evaluate" }) {
  const meetsRequirements = (/** @type {Item["facts"]} */ metadata) =>
    metadata.capabilities?.includes(capability) &&
    (!game || metadata.game === game) &&
    (!kinds || kinds.includes(metadata.kind ?? ""));
  /** @param {"models" | "runs"} kind @param {(item: Item) => ModelOption[]} getOptions */
  async function loadGroup(kind, getOptions) {
    const { items, total } = await library.listItems(kind, {
      search,
      game,
      limit: MAX_SCANNED_MODELS,
    });
    const matchingItems = items.filter(({ facts: metadata }) => meetsRequirements(metadata));
    const hasMore = total > items.length || matchingItems.length > MAX_LISTED_MODELS;
    return {
      title: formatTitle(kind),
      choices: matchingItems.slice(0, MAX_LISTED_MODELS).flatMap(getOptions),
      hasMore,
    };
  }
  const [shippedMetadata, modelGroup, runGroup] = await Promise.all([
    library.getShippedMetadata(),
    loadGroup("models", (item) => [{ ref: item.id, name: item.name, detail: describeItem(item) }]),
    loadGroup("runs", getRunActorOptions),
  ]);
  /** @param {string} title @param {boolean} isPublished */
  function getSiteGroup(title, isPublished) {
    const choices = Object.entries(shippedMetadata)
      .filter(([, metadata]) => meetsRequirements(metadata) && !metadata.published !== isPublished)
      .filter(([name]) => name.toLowerCase().includes(search.trim().toLowerCase()))
      .map(([name, metadata]) => ({
        ref: name,
        name,
        detail: describeShippedModel(name, metadata),
      }));
    return { title, choices, hasMore: false };
  }
  const groups = [
    getSiteGroup("Published on this site", true),
    modelGroup,
    runGroup,
    getSiteGroup("Shipped with the lab", false),
  ];
  return groups.filter((group) => group.choices.length);
}

/** @param {Item} run @returns {ModelOption[]} */
function getRunActorOptions(run) {
  /** @type {("last" | "best")[]} */
  const actorNames = run.facts.best ? ["best", "last"] : ["last"];
  return actorNames.map((actorName) => ({
    ref: getRunRef(run.id, actorName),
    name: `${run.name} (${actorName})`,
    detail:
      actorName === "best"
        ? `The actor with the best validation score · ${describeItem(run)}`
        : `The most recent actor · ${describeItem({ ...run, facts: { ...run.facts, best: undefined } })}`,
  }));
}
