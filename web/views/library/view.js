// The Library view lists every stored demo, model, run and level.
import { html, nothing, render } from "lit-html";
import { live } from "lit-html/directives/live.js";
import { renderFileButton } from "../../components/forms.js";
import { MAX_SEARCH_LENGTH } from "../../runtime/constants.js";
import { renderBanners } from "./banners.js";
import { renderList } from "./list.js";
import { COLLECTION_LABELS, LibraryStore } from "./store.js";

/** @import {Collection} from "../../storage/types.js" */

/** The polling interval for items that other users or the command line have added. */
const POLL_INTERVAL_MS = 5000;
const BROWSER_STORAGE_NOTE = `· Only this browser keeps these, and Safari clears them after seven days without
  a visit, so download what you would miss.`;

/** @type {import("../../app/types.js").Route["mount"]} */
export function mountLibraryView(element, context) {
  const store = new LibraryStore(context, renderView);
  /** @type {AbortController | undefined} */
  let subscription;

  function renderView() {
    const focusedElement = document.activeElement;
    const wasInList = element.querySelector(".items")?.contains(focusedElement);
    render(renderLibrary(store), element);
    // Keep the keyboard focus in the list when the focused control is removed or disabled.
    if (wasInList && !focusedElement?.matches(":focus:enabled, :focus:not(button)")) {
      /** @type {HTMLElement} */ (element.querySelector(".items")).focus({ preventScroll: true });
    }
  }

  /** @param {PointerEvent | KeyboardEvent} event */
  function closeDownloadMenu(event) {
    const isOutside = !(/** @type {Element} */ (event.target).closest(".actions"));
    if ("key" in event ? event.key === "Escape" : isOutside) store.update({ downloadMenuId: "" });
  }

  function subscribeToChanges() {
    const controller = new AbortController();
    const refreshListing = () => !store.upload && !document.hidden && store.loadListing();
    const pollTimer = setInterval(
      () => (store.error || !store.renamingId) && refreshListing(),
      POLL_INTERVAL_MS,
    );
    const stopListening = context.library.onChange(refreshListing);
    document.addEventListener("visibilitychange", refreshListing, { signal: controller.signal });
    document.addEventListener("pointerdown", closeDownloadMenu, { signal: controller.signal });
    document.addEventListener("keydown", closeDownloadMenu, { signal: controller.signal });
    controller.signal.onabort = () => {
      clearInterval(pollTimer);
      stopListening();
    };
    return controller;
  }

  return {
    onShow(params) {
      subscription ??= subscribeToChanges();
      store.loadFromParams(params);
    },
    onHide() {
      subscription?.abort();
      subscription = undefined;
    },
    dropTarget: {
      hint: "Drop demos, models, levels or checkpoints to add them",
      handlers: (files) => store.uploadFiles(files),
    },
  };
}

/** @param {LibraryStore} store */
function renderLibrary(store) {
  const { overview } = store;
  const collections = /** @type {Collection[]} */ (Object.keys(COLLECTION_LABELS));
  /** @param {{target: HTMLInputElement}} event */
  const handleSearchInput = (event) => store.navigateWith({ search: event.target.value, page: 0 });
  return html`
    <header>
      <h2 class="visually-hidden">Library</h2>
      <p class="lead">Everything played and trained here. Drop files on this page to add them.</p>
      ${renderFileButton("Upload files…", (files) => store.uploadFiles(files), { multiple: true })}
    </header>
    ${renderBanners(store)}
    <div class="filters">
      <nav aria-label="Kinds">
        ${collections
          .filter((collection) => collection !== "bin" || store.isOwner)
          .map(
            (collection) => html`
              <a href="?view=library&in=${collection}" aria-current=${collection === store.collection}>
                ${COLLECTION_LABELS[collection]} <small>${overview?.counts[collection].toLocaleString("en")}</small>
              </a>`,
          )}
      </nav>
      <input type="search" aria-label="Search by name or author" placeholder="Name, author, game or level"
        maxlength=${MAX_SEARCH_LENGTH} .value=${live(store.search)} @input=${handleSearchInput}>
    </div>
    <section class="panel items" tabindex="-1" aria-label=${COLLECTION_LABELS[store.collection]}>${renderList(store)}</section>
    <p class="help">
      ${overview ? `${formatMegabytes(overview.used)} of ${formatMegabytes(overview.limit)} MB used` : nothing}
      ${overview?.isInBrowser ? BROWSER_STORAGE_NOTE : nothing}
    </p>`;
}

/** @param {number} byteCount */
const formatMegabytes = (byteCount) =>
  (byteCount / 2 ** 20).toLocaleString("en", { maximumFractionDigits: 1 });
