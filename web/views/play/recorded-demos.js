import { html, nothing } from "lit-html";
import { getGameParams } from "../../app/games.js";
import { downloadFile } from "../../components/download.js";
import { getErrorMessage } from "../../components/formatting.js";
import { formatAddResult } from "../../storage/descriptions.js";
import { generateKey } from "../../storage/indexed-db-store.js";

/** @import {AppContext} from "../../app/types.js" */
/** @import {AddResult} from "../../runtime/messages.js" */

/** Tracks the demos that were recorded since the page loaded, and their upload status. */
export class RecordedDemos {
  /** The reason why the latest upload failed or was deferred, or "" if it succeeded. */
  saveError = "";
  /** The game of each saved demo by id, in order of saving. @type {Map<string, string>} */
  #gameBySavedId = new Map();
  /** @type {Set<string>} */
  #deletedIds = new Set();
  /** The demos that await upload, by outbox key. @type {Map<string, Uint8Array>} */
  #pendingDemos = new Map();
  #pendingReason = "";
  #statusMessage = "";
  #context;
  #onChange;

  /**
   * @param {AppContext} context
   * @param {() => void} onChange
   */
  constructor(context, onChange) {
    this.#context = context;
    this.#onChange = onChange;
    context.library.onChange((kind = "demos") => kind === "demos" && this.refreshStatus());
  }

  /**
   * Saves a demo to the library, or tracks it as pending if the upload is deferred.
   * @param {Uint8Array} bytes
   */
  async saveDemo(bytes) {
    const key = generateKey();
    await this.#recordUploadResult(bytes, async () => {
      const addResult = await this.#context.library.saveDemo(bytes, key);
      if (!addResult) this.#pendingDemos.set(key, bytes);
      return addResult;
    });
    await this.refreshStatus();
  }

  async refreshStatus() {
    const { library } = this.#context;
    const outboxByKey = new Map((await library.listPendingDemos()).map((demo) => [demo.key, demo]));
    for (const [key, bytes] of this.#pendingDemos) {
      const demo = outboxByKey.get(key);
      this.#pendingReason = demo?.reason ?? this.#pendingReason;
      if (demo && !demo.refused) continue;
      this.#pendingDemos.delete(key);
      // The library deduplicates files, so a second upload only retrieves the result.
      await this.#recordUploadResult(bytes, async () => {
        const addResult = await library.addItem("demos", bytes, "", true);
        return addResult.outcome === "held" ? { ...addResult, outcome: "added" } : addResult;
      });
    }
    this.#onChange();
    for (const id of this.#gameBySavedId.keys()) {
      const itemState = await library.getItemState("demos", id).catch(() => undefined);
      if (itemState) this.#deletedIds[itemState === "kept" ? "delete" : "add"](id);
    }
    this.#onChange();
  }

  /** @param {Uint8Array} bytes @param {() => Promise<AddResult | null>} uploadDemo */
  async #recordUploadResult(bytes, uploadDemo) {
    try {
      const addResult = await uploadDemo();
      this.saveError = addResult
        ? ""
        : "The demo is stored in this browser until it can be saved to the library.";
      if (!addResult) return;
      this.#gameBySavedId.delete(addResult.id);
      this.#gameBySavedId.set(addResult.id, addResult.facts.game ?? "");
      this.#statusMessage = formatAddResult(addResult);
    } catch (error) {
      this.#statusMessage = `The demo could not be saved to the library. ${getErrorMessage(error)}`;
      this.saveError = this.#statusMessage;
      const action = { label: "Download it", run: () => downloadFile("demo.json", bytes) };
      this.#context.notify(this.#statusMessage, { action });
    }
  }

  /**
   * Renders the count, upload status and links of the demos recorded for `game`.
   * @param {string} game
   */
  renderPanel(game) {
    const savedIds = [...this.#gameBySavedId.keys()];
    const gameDemoIds = savedIds.filter(
      (id) => this.#gameBySavedId.get(id) === game && !this.#deletedIds.has(id),
    );
    const pendingCount = this.#pendingDemos.size;
    const demoCount = gameDemoIds.length + pendingCount;
    const links = html`<div class="row">
      <a class="button small primary" href="?view=train&demos=${gameDemoIds.join(",")}">
        Clone from ${gameDemoIds.length === 1 ? "it" : "them"}</a>
      <a class="button small" href="?view=play&demo=${gameDemoIds.at(-1)}">Replay last</a>
    </div>`;
    const isLatestDeleted = this.#deletedIds.has(savedIds.at(-1) ?? "");
    const statusText = pendingCount
      ? `${pendingCount} waiting in this browser, not yet in the library. ${this.#pendingReason}`
      : !isLatestDeleted && this.#statusMessage;
    return html`<section class="panel stack">
      <h3 class="play-demo-count"><b>${demoCount}</b> ${demoCount === 1 ? "demo" : "demos"} recorded</h3>
      <p class="help" aria-live="polite">
        ${statusText || "Each attempt that reaches the goal is saved as a demo, which a model can learn from."}
      </p>
      ${gameDemoIds.length ? links : nothing}
      <a href="?${new URLSearchParams({ view: "train", ...getGameParams(game) })}">Let an agent learn it from scratch</a>
    </section>`;
  }
}
