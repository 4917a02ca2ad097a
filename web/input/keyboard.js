/** @import {Binding} from "./bindings.js" */
/** @import {ButtonState} from "./button-state.js" */

const TEXT_INPUT_SELECTOR = "input:not([type=checkbox], [type=file]), select, textarea, dialog *";
const SPACE_ACTIVATED_SELECTOR = "button, summary, input";

/**
 * Forwards key events to `buttonState`, except for keys that the focused control needs.
 * @param {ButtonState} buttonState
 * @param {() => Binding[]} getBindings
 * @param {HTMLElement} focusTarget takes the focus once the player moves, so that Space then jumps
 * @param {AbortSignal} signal removes the listeners
 */
export function listenToKeyboard(buttonState, getBindings, focusTarget, signal) {
  /** @param {KeyboardEvent} event */
  function handleKeyDown(event) {
    const { code, target } = event;
    if (event.ctrlKey || event.metaKey || event.altKey || event.defaultPrevented) return;
    if (target instanceof Element) {
      if (target.matches(TEXT_INPUT_SELECTOR)) return;
      if (code === "Space" && target.matches(SPACE_ACTIVATED_SELECTOR)) return;
    }
    // ArrowDown is unbound, but an accidental press must not scroll the game out of view.
    if (code === "ArrowDown" && target === focusTarget) event.preventDefault();
    const binding = getBindings().find(({ codes }) => codes.includes(code));
    if (!binding) return;
    event.preventDefault();
    if (event.repeat) return;
    if (binding.bit) focusTarget.focus({ preventScroll: true });
    buttonState.pressButton(code, binding);
  }

  addEventListener("keydown", handleKeyDown, { signal });
  addEventListener("keyup", ({ code }) => buttonState.releaseButton(code), { signal });
  addEventListener("blur", () => buttonState.releaseAll(), { signal });
  signal.addEventListener("abort", () => buttonState.releaseAll());
}
