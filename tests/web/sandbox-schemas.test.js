import assert from "node:assert/strict";
import { test } from "node:test";
import { RESPONSE_SCHEMAS } from "../../web/runtime/sandbox-schemas.js";
import { parseUntrustedValue } from "../../web/runtime/schemas.js";

const MB = 2 ** 20;
const UPDATE = {
  rows: '{"loss":0.5,"kl":null}\n',
  events: [{ iteration: 1, decisions: 2, text: "started" }],
  stage: "training",
  decisions: 2,
  samples: 2,
  fraction_done: 0.5,
  remaining_seconds: { low: 1, high: 2 },
  has_request: false,
  is_consistent: true,
  done: false,
};
const SCENE = {
  game: "gym:Task",
  id: "id",
  name: "name",
  render_mode: "pixels",
  width: 2,
  height: 1,
  static_strokes: new Float32Array(),
  frame_values: new Float32Array(),
  pixels: new Uint8Array(6),
  texts: [],
  returns: new Float32Array(1),
  note: "",
};
const REQUEST = {
  kind: "final",
  iteration: 1,
  decisions: 2,
  actor: new Uint8Array(1),
  settings: { game: "skyline", seed: 1, sampled: true },
};
const EPISODE = {
  kind: "whole",
  game: "skyline",
  level: { name: "name", text: "SG" },
  start: 0,
  number: 0,
  decisions: 1,
  cleared: true,
};

const parseResponse = (name, response) => parseUntrustedValue(RESPONSE_SCHEMAS[name], response);
const parseUpdate = (overrides) =>
  parseResponse("training.advance_frame", { ...UPDATE, ...overrides });
const parseRequest = (request) =>
  parseResponse("training.get_next_request", { request, update: UPDATE }).request;
const parseActions = (actions) =>
  parseResponse("training.get_new_episode", { ...EPISODE, actions });
const parseScene = (overrides) =>
  parseResponse("evaluation.replay_episode", {
    scene: { ...SCENE, ...overrides },
    trajectory: { fields: ["x"], values: new Int32Array(1) },
  });
const createRecord = (size) => Object.fromEntries(Array(size).fill(0).entries());

test("undeclared keys are removed at every depth", () => {
  const events = [{ ...UPDATE.events[0], extra: 1 }];
  assert.deepEqual(parseUpdate({ extra: 1, events }), UPDATE);
});

test("NaN and infinity are accepted as measurements", () => {
  for (const value of [NaN, Infinity])
    assert.equal(parseUpdate({ fraction_done: value }).fraction_done, value);
});

test("fixed fields ignore the response's value", () => {
  assert.deepEqual(parseRequest({ ...REQUEST, levels: ["level"] }), { ...REQUEST, levels: [] });
  assert.deepEqual(parseRequest(REQUEST).levels, []);
  assert.equal(parseRequest(null), null);
  assert.equal(parseResponse("code.dry_run", { extra: 1 }), null);
  const { scene, trajectory } = parseScene({ ticksPerSecond: 1 });
  assert.deepEqual([scene.ticksPerSecond, trajectory.fields], [60, ["t"]]);
});

for (const [name, limit, parseAtSize] of [
  ["event count", 1000, (size) => parseUpdate({ events: Array(size).fill(UPDATE.events[0]) })],
  ["metric count", 64, (size) => parseUpdate({ rows: JSON.stringify(createRecord(size)) })],
  ["key length", 100, (size) => parseUpdate({ remaining_seconds: { ["k".repeat(size)]: 1 } })],
  ["setting count", 200, (size) => parseRequest({ ...REQUEST, settings: createRecord(size) })],
  ["actor size", 16 * MB, (size) => parseRequest({ ...REQUEST, actor: new Uint8Array(size) })],
  ["run id length", 32, (size) => parseResponse("training.fork_run", "a".repeat(size))],
  ["discrete action count", 10_000, (size) => parseActions(new Uint8Array(size))],
  ["continuous action size", 256, (size) => parseActions([Array(size).fill(0.5)])],
  ["scene width", 4096, (width) => parseScene({ render_mode: "text", width })],
  [
    "plot series count",
    8,
    (size) => parseScene({ render_mode: "plot", texts: Array(size).fill("") }),
  ],
]) {
  test(`${name} is limited to ${limit}`, () => {
    parseAtSize(limit);
    assert.throws(() => parseAtSize(limit + 1));
  });
}

test("invalid update fields are rejected by name", () => {
  for (const [key, values] of Object.entries({
    decisions: [-1, 0.5, NaN, 2 ** 53, "1", null, undefined],
    stage: ["other", ["training"]],
    done: [0, "true"],
    events: [{ length: 0 }, [null], Array(1), Array(2 ** 32 - 1)],
    remaining_seconds: [null, { low: "1" }, { constructor: "1" }],
  })) {
    for (const value of values) assert.throws(() => parseUpdate({ [key]: value }), RegExp(key));
  }
});

test("metric rows must be JSON objects of numbers, whatever their keys", () => {
  for (const rows of ["{", "null", '{"loss":"1"}', '{"constructor":[]}', '{"__proto__":{}}']) {
    assert.throws(() => parseUpdate({ rows }));
  }
});

test("inconsistent scenes are rejected", () => {
  for (const overrides of [
    { pixels: new Uint8Array(5) },
    { pixels: new Int8Array(6) },
    { render_mode: "text", returns: new Float32Array() },
  ]) {
    assert.throws(() => parseScene(overrides));
  }
});
