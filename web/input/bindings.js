/**
 * An input binding. Keys are physical positions (`KeyboardEvent.code`), and gamepad buttons are
 * indices in the standard mapping.
 * @typedef {object} Binding
 * @property {string} name
 * @property {string} keyLabel what is printed on its first key
 * @property {string[]} codes
 * @property {number[]} gamepadButtons
 * @property {number} [stickDirection] the direction of the left stick that also presses it
 * @property {number} [bit] its bit of the nibble; a binding without one is a command
 */

const JUMP_BINDING = {
  bit: 4,
  keyLabel: "Space",
  codes: ["Space", "ArrowUp", "KeyW", "KeyZ"],
  gamepadButtons: [0],
};

/** @type {Binding[]} */
export const FLAPPY_BUTTONS = [{ name: "Flap", ...JUMP_BINDING }];

/** @type {Binding[]} */
export const SKYLINE_BUTTONS = [
  {
    name: "Left",
    bit: 1,
    keyLabel: "←",
    codes: ["ArrowLeft", "KeyA"],
    gamepadButtons: [14],
    stickDirection: -1,
  },
  {
    name: "Right",
    bit: 2,
    keyLabel: "→",
    codes: ["ArrowRight", "KeyD"],
    gamepadButtons: [15],
    stickDirection: 1,
  },
  { name: "Dash", bit: 8, keyLabel: "X", codes: ["KeyX", "KeyK"], gamepadButtons: [1, 2, 5] },
  { name: "Jump", ...JUMP_BINDING },
];

/** @satisfies {Record<string, Binding>} */
export const COMMANDS = {
  restart: { name: "Restart", keyLabel: "R", codes: ["KeyR"], gamepadButtons: [3] },
  pause: { name: "Pause", keyLabel: "P", codes: ["KeyP"], gamepadButtons: [8] },
  next: { name: "Next level", keyLabel: "N", codes: ["KeyN"], gamepadButtons: [9] },
  toggleAutopilot: { name: "Model drives", keyLabel: "H", codes: ["KeyH"], gamepadButtons: [4] },
  ghost: { name: "Race its ghost", keyLabel: "G", codes: ["KeyG"], gamepadButtons: [] },
};

/** @satisfies {Record<string, Binding>} */
export const TEACHING_COMMANDS = {
  slowMotion: { name: "Slow motion", keyLabel: "M", codes: ["KeyM"], gamepadButtons: [4] },
  retry: { ...COMMANDS.restart, name: "Retry" },
  skip: { ...COMMANDS.next, name: "Skip" },
  pause: COMMANDS.pause,
};
