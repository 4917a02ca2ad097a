import assert from "node:assert/strict";
import { test } from "node:test";
import { COMMANDS, SKYLINE_BUTTONS } from "../../web/input/bindings.js";
import { ButtonState } from "../../web/input/button-state.js";
import { readGamepads } from "../../web/input/gamepad.js";
import { GameLoop } from "../../web/views/play/game-loop.js";
import {
  DEFAULT_GENERATED_LEVEL,
  getNextLevel,
  parseLevelParams,
  toLevelParams,
} from "../../web/views/play/level-selection.js";

const [, RIGHT, , JUMP] = SKYLINE_BUTTONS;
const sampleNibbles = (buttons, count) =>
  Array.from({ length: count }, () => buttons.sampleNibble());

test("press and release between two ticks lasts one tick", () => {
  const buttons = new ButtonState();
  buttons.pressButton("Space", JUMP);
  buttons.releaseButton("Space");
  assert.deepEqual(sampleNibbles(buttons, 2), [4, 0]);
});

test("release and press between two ticks is a second press", () => {
  const buttons = new ButtonState();
  buttons.pressButton("Space", JUMP);
  buttons.sampleNibble();
  buttons.releaseButton("Space");
  buttons.pressButton("Space", JUMP);
  assert.deepEqual(sampleNibbles(buttons, 3), [0, 4, 4]);
});

test("button stays down while either of its keys is", () => {
  const buttons = new ButtonState();
  buttons.pressButton("KeyD", RIGHT);
  buttons.sampleNibble();
  buttons.pressButton("ArrowRight", RIGHT);
  buttons.releaseButton("KeyD");
  assert.deepEqual(sampleNibbles(buttons, 2), [2, 2]);
});

test("gamepad's stick has a dead zone, and a held command fires once", () => {
  const commands = [];
  const buttons = new ButtonState((command) => commands.push(command));
  const nibbles = [-1, -0.2, 0.2, 1].map((x) => {
    const gamepad = {
      axes: [x],
      buttons: [0, 1, 2, 3].map((index) => ({ pressed: index % 3 === 0 })),
    };
    readGamepads(buttons, [...SKYLINE_BUTTONS, COMMANDS.restart], [null, gamepad]);
    return buttons.sampleNibble();
  });
  assert.deepEqual(nibbles, [5, 4, 4, 6]);
  assert.deepEqual(commands, [COMMANDS.restart]);
});

test("gamepad buttons held through releaseAll are not pressed again", () => {
  let commandCount = 0;
  const buttons = new ButtonState(() => {
    commandCount++;
    buttons.releaseAll();
  });
  const nibbles = [true, true, true, false, true].map((pressed) => {
    const gamepad = {
      axes: [Number(pressed)],
      buttons: { [COMMANDS.pause.gamepadButtons[0]]: { pressed } },
    };
    readGamepads(buttons, [...SKYLINE_BUTTONS, COMMANDS.pause], [gamepad]);
    return buttons.sampleNibble();
  });
  assert.deepEqual(nibbles, [0, 0, 0, 0, 0]);
  assert.equal(commandCount, 2);
});

test("stalled worker is not sent a backlog of ticks", async () => {
  let tickCount = 0;
  async function call(name, nibbles) {
    if (name === "play.open_level") return { scene: {} };
    tickCount += nibbles.length;
    return new Promise(() => {});
  }
  const buttons = new ButtonState();
  const game = new GameLoop({ call }, buttons, { onChange() {} });
  await game.openLevel({});
  buttons.pressButton("KeyD", RIGHT);
  for (let frame = 0; frame < 120; frame++) game.advanceTo((frame * 1000) / 60);
  assert.equal(tickCount, 4);
});

test("level choice round-trips through URL parameters", () => {
  for (const choice of [{ district: "district-03" }, { seed: 0, difficulty: 0, style: "mixed" }]) {
    assert.deepEqual(parseLevelParams(new URLSearchParams(toLevelParams(choice))), choice);
  }
  assert.equal(parseLevelParams(new URLSearchParams("model=x")), undefined);
});

test("generated levels follow the last district", () => {
  const districts = [{ name: "a" }, { name: "b" }];
  assert.deepEqual(getNextLevel({ district: "a" }, districts), { district: "b" });
  assert.deepEqual(getNextLevel({ district: "b" }, districts), DEFAULT_GENERATED_LEVEL);
  assert.equal(
    getNextLevel(DEFAULT_GENERATED_LEVEL, districts).seed,
    DEFAULT_GENERATED_LEVEL.seed + 1,
  );
});
