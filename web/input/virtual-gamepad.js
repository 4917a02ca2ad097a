import { html, render } from "lit-html";

/** @import {Binding} from "./bindings.js" */
/** @import {ButtonState} from "./button-state.js" */

/** On-screen buttons that show their keys, accept touches and highlight presses from any source. */
export class VirtualGamepad {
  element = document.createElement("div");
  /** @type {Binding[]} */
  #bindings = [];
  #buttonState;

  /** @param {ButtonState} [buttonState] if omitted, the gamepad is display-only */
  constructor(buttonState) {
    this.#buttonState = buttonState;
    this.element.className = buttonState ? "pad pad-live" : "pad";
    this.element.addEventListener("contextmenu", (event) => event.preventDefault());
  }

  /**
   * Renders one on-screen button per binding.
   * @param {Binding[]} bindings
   */
  setBindings(bindings) {
    this.#bindings = bindings;
    const buttonState = this.#buttonState;
    const handlePointerUp = (/** @type {PointerEvent} */ event) =>
      buttonState?.releaseButton(`pointer ${event.pointerId}`);
    const keyTemplates = bindings.map((binding) => {
      const handlePointerDown = (/** @type {PointerEvent} */ event) => {
        if (!(event.buttons & 1)) return;
        event.preventDefault();
        // Release the implicit pointer capture, so that a touch can slide between buttons.
        /** @type {Element} */ (event.target).releasePointerCapture(event.pointerId);
        buttonState?.pressButton(`pointer ${event.pointerId}`, binding);
      };
      return html`<div class="pad-key" data-name=${binding.name}
        @pointerdown=${handlePointerDown} @pointerenter=${handlePointerDown}
        @pointerup=${handlePointerUp} @pointerleave=${handlePointerUp} @pointercancel=${handlePointerUp}
      ><kbd>${binding.keyLabel}</kbd><span>${binding.name}</span></div>`;
    });
    render(keyTemplates, this.element);
  }

  /**
   * Highlights the buttons whose bits are set in `nibble`.
   * @param {number} nibble
   */
  highlightButtons(nibble) {
    for (const [index, { bit = 0 }] of this.#bindings.entries()) {
      this.element.children[index].classList.toggle("pressed", (nibble & bit) !== 0);
    }
  }
}
