/** @import {Binding} from "./bindings.js" */
/** @import {ButtonState} from "./button-state.js" */

const DEAD_ZONE = 0.4;

/**
 * Polls `gamepads` into `buttons`. Gamepads send no button events, so call this every frame.
 * @param {ButtonState} buttonState
 * @param {Binding[]} bindings
 * @param {(Gamepad | null)[]} gamepads
 */
export function readGamepads(buttonState, bindings, gamepads) {
  for (const binding of bindings) {
    const isPressed = gamepads.some((gamepad) => gamepad && isBindingPressed(gamepad, binding));
    buttonState.pollButton(`pad ${binding.name}`, binding, isPressed);
  }
}

/**
 * @param {Gamepad} gamepad
 * @param {Binding} binding
 */
function isBindingPressed({ axes, buttons }, { gamepadButtons, stickDirection = 0 }) {
  return (
    axes[0] * stickDirection > DEAD_ZONE || gamepadButtons.some((index) => buttons[index]?.pressed)
  );
}
