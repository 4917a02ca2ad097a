/** @import {Binding} from "./bindings.js" */

/** Combines the presses of all input devices into one nibble per tick. */
export class ButtonState {
  /** @type {Map<string, Binding>} */
  #heldBySource = new Map();
  /** The polled sources that were pressed at their last poll. @type {Set<string>} */
  #pressedAtLastPoll = new Set();
  #newlyPressedBits = 0;
  #previousBits = 0;
  #onCommand;

  /** @param {(command: Binding) => void} onCommand */
  constructor(onCommand) {
    this.#onCommand = onCommand;
  }

  /**
   * Records that `source` holds `binding`, and calls `onCommand` if the binding is a command.
   * @param {string} source the key, finger or pad button, so that two can hold one button
   * @param {Binding} binding
   */
  pressButton(source, binding) {
    if (this.#heldBySource.get(source) === binding) return;
    if (binding.bit) this.#newlyPressedBits |= binding.bit & ~this.#getHeldBits();
    this.#heldBySource.set(source, binding);
    if (!binding.bit) this.#onCommand(binding);
  }

  /** @param {string} source */
  releaseButton(source) {
    this.#heldBySource.delete(source);
  }

  /**
   * Converts a polled state into a press or release on each change, as a key's events are. So a
   * button that stays down through `releaseAll`, as Pause does, is not pressed a second time.
   * @param {string} source
   * @param {Binding} binding
   * @param {boolean} isPressed
   */
  pollButton(source, binding, isPressed) {
    if (isPressed === this.#pressedAtLastPoll.has(source)) return;
    this.#pressedAtLastPoll[isPressed ? "add" : "delete"](source);
    if (isPressed) this.pressButton(source, binding);
    else this.releaseButton(source);
  }

  releaseAll() {
    this.#heldBySource.clear();
    this.#newlyPressedBits = 0;
  }

  /**
   * Returns the next tick's nibble. A press and release since the last tick lasts for one tick. A
   * button that was released and pressed again is up for one tick, so that the game detects the
   * second press.
   */
  sampleNibble() {
    const pressedAgainMask = this.#newlyPressedBits & this.#previousBits;
    this.#previousBits = (this.#getHeldBits() | this.#newlyPressedBits) & ~pressedAgainMask;
    this.#newlyPressedBits = pressedAgainMask;
    return this.#previousBits;
  }

  #getHeldBits() {
    return [...this.#heldBySource.values()].reduce((bits, { bit = 0 }) => bits | bit, 0);
  }
}
