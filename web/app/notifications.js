import { html, nothing, render } from "lit-html";
import { repeat } from "lit-html/directives/repeat.js";

/** @typedef {{text: string, action?: import("./types.js").ToastAction}} Toast */

const TOAST_DURATION_MS = 10_000;
const MAX_TOASTS = 3;

/**
 * Returns a function that shows a toast in `element` for `TOAST_DURATION_MS`.
 * @param {HTMLElement} element
 * @returns {import("./types.js").AppContext["notify"]}
 */
export function createNotifier(element) {
  /** @type {Toast[]} */
  let toasts = [];

  const renderToasts = () =>
    render(
      repeat(toasts, (toast) => toast, renderToast),
      element,
    );

  /** @param {Toast} toast */
  function dismissToast(toast) {
    toasts = toasts.filter((otherToast) => otherToast !== toast);
    renderToasts();
  }

  /** @param {Toast} toast */
  function renderToast(toast) {
    const { text, action } = toast;
    const runAction = () => {
      dismissToast(toast);
      action?.run();
    };
    return html`<p class="toast">
      <span>${text}</span>
      ${action ? html`<button @click=${runAction}>${action.label}</button>` : nothing}
      <button class="quiet" aria-label="Dismiss" @click=${() => dismissToast(toast)}>×</button>
    </p>`;
  }

  return (text, { action } = {}) => {
    const toast = { text, action };
    toasts = [...toasts.filter((otherToast) => otherToast.text !== text), toast].slice(-MAX_TOASTS);
    setTimeout(dismissToast, TOAST_DURATION_MS, toast);
    renderToasts();
  };
}
