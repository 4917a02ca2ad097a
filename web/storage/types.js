/** @import {ItemMetadata, ItemPage, ItemQuery, AddResult, Result} from "../runtime/messages.js" */

/** @typedef {import("../runtime/messages.js").Item} Item */
/** @typedef {import("../runtime/messages.js").Overview & {isInBrowser?: boolean}} Overview */
/** @typedef {Item["kind"]} ItemKind */
/** @typedef {ItemKind | "bin"} Collection */
/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

/**
 * Identifies an actor: a library model, a shipped model, or a run's last or best actor.
 * @typedef {{from: "models" | "shipped", id: string} | {from: "runs", id: string, which: "last" | "best"}} ActorSource
 */

/**
 * The storage interface. Every method rejects with a LibraryError that has a user-facing message.
 * @typedef {object} LibraryBackend
 * @property {() => Promise<Overview>} getOverview
 * @property {(nickname: string) => Promise<void>} setNickname
 * @property {(collection: Collection, query?: ItemQuery) => Promise<ItemPage>} listItems newest first
 * @property {(kind: ItemKind, id: string) => Promise<Item>} getItem
 * @property {(kind: ItemKind, id: string) => Promise<Result<"library.get_state">>} getItemState
 * @property {(kind: ItemKind, id: string) => Promise<Bytes>} getFile the original bytes, or a run's checkpoint
 * @property {(id: string) => Promise<string>} getLevelText in the lab's own format
 * @property {(kind: ItemKind | "any", file: Uint8Array, name?: string, automatic?: boolean) => Promise<AddResult>} addItem
 *   "any" detects the kind from the content. An `automatic` save never restores a deleted item
 * @property {(kind: ItemKind, id: string, name: string) => Promise<void>} renameItem
 * @property {(kind: ItemKind, id: string) => Promise<void>} deleteItem moves it to the bin
 * @property {(kind: ItemKind, id: string) => Promise<void>} restoreItem
 * @property {() => Promise<void>} emptyBin
 * @property {(source: ActorSource, format?: "safetensors" | "onnx") => Promise<Bytes>} getActor
 * @property {() => Promise<Record<string, ItemMetadata>>} getShippedMetadata of the models that come with the lab
 */

/** The HTTP status codes of library errors. The browser backend uses the same codes. */
export const HTTP_STATUS = {
  forbidden: 403,
  notFound: 404,
  conflict: 409,
  gone: 410,
  tooLarge: 413,
  invalid: 422,
  unavailable: 503,
  insufficientStorage: 507,
};
const { forbidden, notFound, conflict, gone, tooLarge, invalid } = HTTP_STATUS;

/** A failed library request, with a user-facing message and an HTTP status code. */
export class LibraryError extends Error {
  /**
   * @param {string} message
   * @param {number} status
   */
  constructor(message, status) {
    super(message);
    this.status = status;
  }

  /** Whether the same request may work later. */
  get isTemporary() {
    return ![forbidden, notFound, conflict, gone, tooLarge, invalid].includes(this.status);
  }
}
