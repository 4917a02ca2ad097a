import { getErrorMessage } from "../components/formatting.js";
import { MAX_MODEL_BYTES } from "../runtime/constants.js";
import { readFile } from "../storage/files.js";

/** @import {AppContext, FileHandlers, FileKind, View} from "./types.js" */

const MAX_REPORTED_ERRORS = 3;

/**
 * Accepts dropped files on the whole window, because an unhandled drop would navigate away.
 * @param {() => View["dropTarget"]} getDropTarget returns the current view's drop target
 * @param {AppContext} context
 */
export function installDropHandler(getDropTarget, context) {
  const fallbackTarget = {
    hint: "This view does not accept files",
    handlers: () =>
      context.notify("This view does not accept files. Drop them on Library to add them."),
  };

  /** @param {DragEvent} event */
  function handleDragEvent(event) {
    if (!event.dataTransfer?.types.includes("Files")) return;
    event.preventDefault();
    const { hint, handlers } = getDropTarget() ?? fallbackTarget;
    const files = [...event.dataTransfer.files];
    document.body.dataset.dropping = event.type === "dragover" ? hint : "";
    if (event.type !== "drop" || !files.length) return;
    if (typeof handlers === "function") handlers(files);
    else dispatchFiles(files, handlers, context);
  }
  addEventListener("dragover", handleDragEvent);
  addEventListener("dragleave", handleDragEvent);
  addEventListener("drop", handleDragEvent);
}

/**
 * Passes each handler the files of its kind, and notifies the user about unsupported files.
 * @param {File[]} files
 * @param {FileHandlers} handlers
 * @param {Pick<AppContext, "workers" | "notify">} context
 */
async function dispatchFiles(files, handlers, { workers, notify }) {
  const acceptedKinds = /** @type {FileKind[]} */ (Object.keys(handlers));
  /** @type {Map<File, FileKind>} */
  const kindsByFile = new Map();
  const errorMessages = [];
  try {
    const worker = await workers.getAnyWorker();
    for (const file of files) {
      try {
        // This prefix identifies the kind, so a large file such as a video is not read in full.
        const filePrefix = new File([file.slice(0, MAX_MODEL_BYTES)], file.name);
        const prefixBytes = await readFile(filePrefix, MAX_MODEL_BYTES / 2 ** 20);
        kindsByFile.set(
          file,
          await worker.call("files.detect_kind", prefixBytes, file.name, acceptedKinds),
        );
      } catch (error) {
        errorMessages.push(getErrorMessage(error));
      }
    }
    const omittedCount = errorMessages.splice(MAX_REPORTED_ERRORS).length;
    if (omittedCount) errorMessages.push(`${omittedCount} more could not be used either.`);
    if (errorMessages.length) notify(errorMessages.join(" "));
    for (const kind of acceptedKinds) {
      const matchingFiles = files.filter((file) => kindsByFile.get(file) === kind);
      if (matchingFiles.length) await handlers[kind]?.(matchingFiles);
    }
  } catch (error) {
    notify(getErrorMessage(error));
  }
}
