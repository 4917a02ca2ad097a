// Renders the banners above the list: errors, upload progress, pending demos and the nickname form.
import { html, nothing } from "lit-html";
import { downloadFile } from "../../components/download.js";
import { formatCount } from "../../components/formatting.js";
import { renderNicknameForm } from "./nickname.js";

/** @import {LibraryStore} from "./store.js" */

/** @param {LibraryStore} store */
export const renderBanners = (store) =>
  [
    renderLoadError,
    renderUploadProgress,
    renderRejectedFiles,
    renderPendingDemos,
    renderGuestBanner,
  ].map((renderBanner) => renderBanner(store));

/** @param {LibraryStore} store */
function renderLoadError(store) {
  if (!store.error) return nothing;
  return html`<div class="panel note row" role="alert">
    <p class="error">${store.error}</p>
    <button class="small" @click=${() => store.loadListing()}>Try again</button>
  </div>`;
}

/** @param {LibraryStore} store */
function renderUploadProgress({ upload }) {
  if (!upload) return nothing;
  return html`<div class="panel note row">
    <p>Checking and adding file ${upload.completedCount + 1} of ${upload.count}</p>
    <button class="small" @click=${() => Object.assign(upload, { isCancelled: true })}>Stop</button>
    <progress aria-label="Upload" max=${upload.count} value=${upload.completedCount}></progress>
  </div>`;
}

/** @param {LibraryStore} store */
function renderRejectedFiles(store) {
  if (!store.rejectedFiles.length) return nothing;
  /** @param {LibraryStore["rejectedFiles"][number]} file */
  const renderRejectedFile = ({ text, existingItem }) =>
    existingItem
      ? html`<li>${text} <button class="small quiet" @click=${() => store.showSingleItem(existingItem)}>Show it</button></li>`
      : html`<li class="error">${text}</li>`;
  return html`<div class="panel note row" role="alert">
    <h3>${formatCount(store.rejectedFiles.length, "file")} not added</h3>
    <button class="small" @click=${() => store.update({ rejectedFiles: [] })}>Dismiss</button>
    <ul>${store.rejectedFiles.map(renderRejectedFile)}</ul>
  </div>`;
}

/** @param {LibraryStore} store */
function renderPendingDemos(store) {
  const blockedDemos = store.pendingDemos.filter((demo) => demo.reason);
  if (!blockedDemos.length) return nothing;
  return html`<div class="panel note stack">
    <h3>${formatCount(blockedDemos.length, "demo")} kept in this browser</h3>
    ${blockedDemos.map(
      ({ key, bytes, reason, refused: isRejected }) => html`<div class="row">
        <p class="help">${reason} ${isRejected ? nothing : "Saving is retried automatically."}</p>
        <button class="small quiet" @click=${() => downloadFile(`demo-${key}.json`, bytes)}>Download</button>
        <button class="small quiet danger" ?hidden=${!isRejected}
          @click=${() => store.runAction(store.library.discardPendingDemo(key))}>Discard</button>
      </div>`,
    )}
  </div>`;
}

/**
 * Lets a guest change nickname. `promptForNickname` handles a guest who has none yet.
 * @param {LibraryStore} store
 */
function renderGuestBanner(store) {
  const { overview, library } = store;
  if (overview?.role !== "guest" || overview.needs_nickname) return nothing;
  const text = "You are a guest here. Everyone sees what you add, under your nickname.";
  return renderNicknameForm(text, overview.nickname, (nickname) =>
    store.runAction(library.setNickname(nickname), `You are now ${nickname}.`),
  );
}
