/** @typedef {"loading" | "ready" | "running" | "preview" | "paused" | "finished"} ViewState */

/**
 * Sets the attributes `data-state` and `data-error` of a view, which test scripts wait for.
 * docs/testing.md documents their values.
 * @param {HTMLElement} element
 * @param {ViewState} state
 * @param {string} [errorMessage] if it is not empty, the state is "error"
 */
export function setViewState(element, state, errorMessage = "") {
  Object.assign(element.dataset, { state: errorMessage ? "error" : state, error: errorMessage });
}
