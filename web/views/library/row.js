// Renders one item of the library's list.
import { html, nothing } from "lit-html";
import { createSubmitHandler } from "../../components/forms.js";
import { MAX_NAME_LENGTH } from "../../runtime/constants.js";
import { describeItem } from "../../storage/descriptions.js";
import { getRunRef } from "../../storage/models.js";
import { renderIcon } from "./icons.js";
import { BULK_ACTIONS } from "./store.js";

/** @import {ActorSource, Item} from "../../storage/types.js" */
/** @import {LibraryStore} from "./store.js" */
/** @typedef {{label: string, fileName: string, getBytes: () => Promise<Uint8Array>}} DownloadOption */

const dateFormat = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "short" });

/**
 * Renders the name, description and actions of `item`.
 * @param {LibraryStore} store @param {Item} item @param {boolean} isInBin
 */
export function renderRow(store, item, isInBin) {
  const savedDate = new Date(item.saved * 1000);
  const nameHeading = html`<h3><bdi>${item.name}</bdi></h3>`;
  const restoreButton = html`<button class="small" @click=${() => store.restoreItem(item)}>Restore</button>`;
  return html`<li class="item ${item.kind}" data-id=${item.id}>
    ${item.kind in BULK_ACTIONS && !isInBin ? renderCheckbox(store, item) : nothing}
    ${renderIcon(item.kind)}
    <div class="about">
      ${store.renamingId === item.id ? renderRenameForm(store, item) : nameHeading}
      <p class="help">
        ${describeItem(item)} · <time datetime=${savedDate.toISOString()}>${dateFormat.format(savedDate)}</time>
      </p>
    </div>
    <div class="actions" role="group" aria-label=${item.name}>
      ${isInBin ? restoreButton : renderActions(store, item)}
    </div>
  </li>`;
}

/** @param {LibraryStore} store @param {Item} item */
function renderCheckbox(store, item) {
  const isSelected = store.selectedIds.has(item.id);
  return html`<input type="checkbox" aria-label="Select ${item.name}" .checked=${isSelected}
    @change=${() => store.setSelected([item], !isSelected)}>`;
}

/** @param {LibraryStore} store @param {Item} item */
function renderActions(store, item) {
  /** @param {{currentTarget: HTMLElement}} event */
  function startRenaming({ currentTarget }) {
    store.update({ renamingId: item.id });
    currentTarget.closest("li")?.querySelector("form")?.querySelector("input")?.select();
  }
  const ownerButtons = html`
    <button class="small quiet rename" @click=${startRenaming}>Rename</button>
    <button class="small quiet danger" @click=${() => store.deleteItem(item)}>Delete</button>`;
  return html`
    ${Object.entries(getItemLinks(item)).map(
      ([label, query]) => html`<a class="button small" href="?view=${query}">${label}</a>`,
    )}
    ${renderDownloadMenu(store, item)}
    ${store.isOwner ? ownerButtons : nothing}`;
}

/**
 * Returns the links to views that can open the item, as queries keyed by label.
 * @param {Item} item @returns {Record<string, string>}
 */
function getItemLinks({ kind, id, facts: metadata }) {
  /** @type {Record<string, string>} */
  const openLink = kind === "runs" ? { Open: `${metadata.code ? "code" : "train"}&run=${id}` } : {};
  if (kind === "demos") return { Replay: `play&demo=${id}` };
  if (kind === "levels") {
    const viewsByLabel = {
      Edit: "editor",
      Play: "play",
      Inspect: "inspect",
      Race: "arena",
      "Train on": "train",
    };
    return Object.fromEntries(
      Object.entries(viewsByLabel).map(([label, view]) => [label, `${view}&own=${id}`]),
    );
  }
  const modelRef = kind === "runs" ? getRunRef(id, metadata.best ? "best" : "last") : id;
  const { capabilities = [] } = metadata;
  return {
    ...openLink,
    ...(capabilities.includes("evaluate") && { Evaluate: `evaluate&model=${modelRef}` }),
    ...(capabilities.includes("play") && { Play: `play&model=${modelRef}` }),
    ...(capabilities.includes("train") &&
      kind === "models" && { "Train on": `train&init=${modelRef}` }),
  };
}

/** @param {LibraryStore["library"]} library @param {Item} item @returns {DownloadOption[]} */
function getDownloadOptions(library, { kind, id, name, facts: metadata }) {
  /** @type {("safetensors" | "onnx")[]} */
  const formats = metadata.capabilities?.includes("onnx")
    ? ["safetensors", "onnx"]
    : ["safetensors"];
  /** @type {(label: string, stem: string, source: ActorSource) => DownloadOption[]} */
  const getActorOptions = (label, stem, source) =>
    formats.map((format) => ({
      label: `${label} (.${format})`,
      fileName: `${stem}.${format}`,
      getBytes: () => library.getActor(source, format),
    }));
  const getBytes = () => library.getFile(kind, id);
  if (kind === "demos") return [{ label: "Download", fileName: `${name}.json`, getBytes }];
  if (kind === "levels") return [{ label: "Download", fileName: `${name}.txt`, getBytes }];
  if (kind === "models") return getActorOptions("Actor", name, { from: kind, id });
  return [
    ...(metadata.best
      ? getActorOptions("Best actor", `${name} (best)`, { from: kind, id, which: "best" })
      : []),
    ...getActorOptions("Last actor", `${name} (last)`, { from: kind, id, which: "last" }),
    { label: "Checkpoint", fileName: `${name}.checkpoint.safetensors`, getBytes },
  ];
}

/** @param {LibraryStore} store @param {Item} item */
function renderDownloadMenu(store, item) {
  const options = getDownloadOptions(store.library, item);
  const buttons = options.map(
    ({ label, fileName, getBytes }) =>
      html`<button class="small quiet" @click=${() => store.downloadItem(fileName, getBytes())}>${label}</button>`,
  );
  if (options.length === 1) return buttons;
  const isOpen = store.downloadMenuId === item.id;
  /** @param {{currentTarget: Element}} event */
  function toggleMenu({ currentTarget }) {
    store.update({ downloadMenuId: isOpen ? "" : item.id });
    if (!isOpen) currentTarget.nextElementSibling?.scrollIntoView({ block: "nearest" });
  }
  return html`
    <button class="small quiet" aria-expanded=${isOpen} @click=${toggleMenu}>Download…</button>
    <div class="downloads" ?hidden=${!isOpen} @click=${toggleMenu}>${buttons}</div>`;
}

/** @param {LibraryStore} store @param {Item} item */
function renderRenameForm(store, item) {
  /** @param {Element} element */
  function closeForm(element) {
    const renameButton = element.closest("li")?.querySelector(".rename");
    /** @type {HTMLElement} */ (renameButton)?.focus();
    store.update({ renamingId: "" });
  }
  const handleSubmit = createSubmitHandler(async ({ name }, form) => {
    if (await store.runAction(store.library.renameItem(item.kind, item.id, name))) closeForm(form);
  });
  /** @param {KeyboardEvent & {target: Element}} event */
  const closeOnEscape = (event) => event.key === "Escape" && closeForm(event.target);
  return html`<form class="row" @submit=${handleSubmit} @keydown=${closeOnEscape}>
    <input name="name" aria-label="New name" value=${item.name} maxlength=${MAX_NAME_LENGTH} required>
    <button class="primary">Save</button>
    <button type="button" class="quiet"
      @click=${(/** @type {{target: Element}} */ event) => closeForm(event.target)}>Cancel</button>
  </form>`;
}
