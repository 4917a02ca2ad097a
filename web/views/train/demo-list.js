import { html, nothing } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { GAMES } from "../../app/games.js";
import { formatCount, formatInteger, getErrorMessage } from "../../components/formatting.js";
import { renderError, renderSearchField } from "../../components/forms.js";
import { describeItem } from "../../storage/descriptions.js";

/** @import {Item} from "../../runtime/messages.js" */

const PAGE_SIZE = 24;

/**
 * A paginated list of the library's demos for one game, from which the user selects some to clone.
 */
export class DemoList {
  /** @type {Set<string>} */
  selectedIds = new Set();
  /** The game of the selected demos, which `deselectDeleted` updates. @type {string | undefined} */
  game;
  /** @type {{items: Item[], total: number} | undefined} */
  #page;
  #query = { game: "", search: "", offset: 0 };
  #isOpen = false;
  #errorMessage = "";
  #context;
  #onChange;
  #requestRender;

  /**
   * @param {import("../../app/types.js").AppContext} context
   * @param {() => void} onChange
   * @param {() => void} requestRender
   */
  constructor(context, onChange, requestRender) {
    this.#context = context;
    this.#onChange = onChange;
    this.#requestRender = requestRender;
    context.library.onChange((kind = "demos") => {
      if (kind !== "demos") return;
      this.#updateQuery({});
      if (this.selectedIds.size) onChange();
    });
  }

  async deselectDeleted() {
    const { library, notify } = this.#context;
    const requestedIds = [...this.selectedIds];
    const items = requestedIds.length ? (await library.listItems("demos")).items : [];
    const gamesById = new Map(items.map(({ id, facts: metadata }) => [id, metadata.game]));
    const { length: deselectedCount } = requestedIds.filter(
      (id) => !gamesById.has(id) && this.selectedIds.delete(id),
    );
    if (deselectedCount)
      notify(`Left out ${formatCount(deselectedCount, "demo")} that the library no longer has.`);
    this.game = gamesById.get([...this.selectedIds][0]);
  }

  /**
   * Renders the collapsible, searchable list of the demos of `game`.
   * @param {string} game
   */
  renderList(game) {
    if (game !== this.#query.game) this.#updateQuery({ game, offset: 0 });
    const handleToggle = (/** @type {{target: HTMLDetailsElement}} */ { target }) => {
      this.#isOpen = target.open;
      this.#updateQuery({});
    };
    const { size: selectedCount } = this.selectedIds;
    return html`<details class="panel" @toggle=${handleToggle}>
      <summary>Learn from demos first
        ${selectedCount ? html`<span class="badge">${formatInteger(selectedCount)} selected</span>` : nothing}</summary>
      <div class="stack">
        <p class="muted">The agent first imitates the demos that you select, then improves on them. Every level
          that you clear in <a href="?view=play&game=${game}">Play</a> is saved as a demo.</p>
        <div class="row">
          ${renderSearchField("Search demos", (search) => this.#updateQuery({ search, offset: 0 }))}
          <button ?disabled=${!this.#page?.total} @click=${this.#selectAll}>
            Select all for ${GAMES[game].title}
          </button>
          <button ?disabled=${!selectedCount} @click=${this.clearSelection}>Select none</button>
        </div>
        ${renderError(this.#errorMessage)}
        ${this.#page ? this.#renderPage(this.#page) : nothing}
      </div>
    </details>`;
  }

  /** @param {{items: Item[], total: number}} page */
  #renderPage({ items, total: totalCount }) {
    const { offset, search } = this.#query;
    if (!totalCount) return html`<p>${search ? "No demo has that name." : "No demos yet."}</p>`;
    const toggleDemo = (/** @type {string} */ id) => {
      if (!this.selectedIds.delete(id)) this.selectedIds.add(id);
      this.#onChange();
    };
    const renderCheckbox = (/** @type {Item} */ item) => html`<label class="demo">
      <input type="checkbox" .checked=${live(this.selectedIds.has(item.id))} @change=${() => toggleDemo(item.id)}>
      <span><bdi>${item.name}</bdi> <span class="help">${describeItem(item)}</span></span>
    </label>`;
    return html`<div class="fields">${items.map(renderCheckbox)}</div>
      <div class="row" data-repeats ?hidden=${totalCount <= PAGE_SIZE && !offset}>
        <button class="small" ?disabled=${!offset}
          @click=${() => this.#updateQuery({ offset: offset - PAGE_SIZE })}>Newer</button>
        <button class="small" ?disabled=${offset + PAGE_SIZE >= totalCount}
          @click=${() => this.#updateQuery({ offset: offset + PAGE_SIZE })}>Older</button>
        <span class="muted">${formatInteger(offset + 1)} to ${formatInteger(offset + items.length)}</span>
      </div>`;
  }

  clearSelection = () => {
    this.selectedIds.clear();
    this.#onChange();
  };

  #selectAll = async () => {
    const demoPage = await this.#queryDemos({ ...this.#query, offset: 0 });
    for (const { id } of demoPage?.items ?? []) this.selectedIds.add(id);
    this.#onChange();
  };

  /** @param {{game?: string, search?: string, offset?: number}} changes */
  async #updateQuery(changes) {
    const query = { ...this.#query, ...changes };
    this.#query = query;
    if (!this.#isOpen) return;
    const page = await this.#queryDemos({ ...query, limit: PAGE_SIZE });
    if (query === this.#query) this.#page = page;
    this.#requestRender();
  }

  /** @param {import("../../runtime/messages.js").ItemQuery} query */
  async #queryDemos(query) {
    try {
      const demoPage = await this.#context.library.listItems("demos", query);
      this.#errorMessage = "";
      return demoPage;
    } catch (error) {
      this.#errorMessage = getErrorMessage(error);
    }
  }
}
