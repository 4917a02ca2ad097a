// Error handling and render scheduling for the views that train.
import { getErrorMessage } from "../components/formatting.js";

/** The interval between deferred renders. */
const RENDER_INTERVAL_MS = 250;

/** Thrown by calls to a sandbox that the user has stopped. It is not displayed as an error. */
export const SANDBOX_STOPPED_ERROR = new Error(
  "That code is no longer running. Run it again in Code.",
);

/**
 * Runs `action`, and requests a render after it starts and after it settles.
 * @param {{error: string}} store receives the message of any error that `action` throws
 * @param {() => void} requestRender
 * @param {() => unknown} action
 */
export async function runAction(store, requestRender, action) {
  store.error = "";
  try {
    const actionPromise = action();
    requestRender();
    await actionPromise;
  } catch (error) {
    if (error !== SANDBOX_STOPPED_ERROR) store.error = getErrorMessage(error);
  }
  requestRender();
}

/**
 * Returns a function that renders immediately or after a delay, and only while `element` is
 * visible.
 * @param {HTMLElement} element
 * @param {() => void} renderView
 */
export function createRenderScheduler(element, renderView) {
  let timerId = 0;
  document.addEventListener("visibilitychange", () => requestRender());
  function requestRender(isDeferred = false) {
    if (isDeferred) {
      timerId ||= setTimeout(requestRender, RENDER_INTERVAL_MS);
      return;
    }
    clearTimeout(timerId);
    timerId = 0;
    if (!element.hidden && !document.hidden) renderView();
  }
  return requestRender;
}
