// The calls that the page may make to the sandbox, with the schema of each response.
import * as v from "valibot";
import { MAX_MODEL_BYTES, TICKS_PER_SECOND } from "./constants.js";
import {
  createArraySchema,
  createConstantSchema,
  createCountSchema,
  createRecordSchema,
  createStringSchema,
  createTypedArraySchema,
  numberSchema,
  parseUntrustedValue,
} from "./schemas.js";

/** @import {Call, Result} from "./messages.js" */
/** @import {Schema} from "./schemas.js" */

const MB = 2 ** 20;
const MAX_STEPS = 10_000;
const nullSchema = createConstantSchema(() => null);
const emptyArraySchema = createConstantSchema(() => []);
const createBytesSchema = (/** @type {number} */ maxLength) =>
  /** @type {Schema<Uint8Array<ArrayBuffer>>} */ (createTypedArraySchema(Uint8Array, maxLength));

const metricRowSchema = createRecordSchema(v.nullable(numberSchema), 64);
/** Metrics in JSON Lines format. The text is validated row by row and returned unchanged. */
const metricRowsSchema = v.pipe(
  createStringSchema(16 * MB),
  v.check((text) =>
    text
      .split("\n")
      .every((line) => !line || Boolean(parseUntrustedValue(metricRowSchema, JSON.parse(line)))),
  ),
);

const progressFields = { iteration: createCountSchema(), decisions: createCountSchema() };
const updateSchema = v.object({
  rows: metricRowsSchema,
  events: createArraySchema(v.object({ ...progressFields, text: createStringSchema() }), 1000),
  stage: v.picklist(["training", "finished", "stopped"]),
  decisions: createCountSchema(),
  samples: createCountSchema(),
  fraction_done: numberSchema,
  remaining_seconds: createRecordSchema(numberSchema, 2),
  has_request: v.boolean(),
  is_consistent: v.boolean(),
  done: v.boolean(),
});

const chartsSchema = createArraySchema(
  v.object({
    metric: createStringSchema(100),
    title: createStringSchema(100),
    description: createStringSchema(),
    is_fraction: v.boolean(),
  }),
  24,
);
const scoreSchema = v.object({
  ...progressFields,
  kind: v.picklist(["held-out", "validation"]),
  episodes: createCountSchema(),
  clears: createCountSchema(),
  progress: numberSchema,
  exposure: v.picklist(["seen", "unseen", "unknown", "partly seen"]),
});
// Reports from the training sandbox are discarded; see Session in the Code view.
const resultsSchema = v.object({
  charts: chartsSchema,
  cloning: nullSchema,
  best: v.nullable(scoreSchema),
  reports: createConstantSchema(() => ({})),
});
const progressEventSchema = v.object({ update: updateSchema, run_results: resultsSchema });

const settingsSchema = createRecordSchema(
  v.union([v.boolean(), numberSchema, createStringSchema()]),
  200,
);
const requestSchema = v.variant("kind", [
  v.object({
    kind: v.literal("levels"),
    settings: settingsSchema,
    seeds: createArraySchema(createCountSchema(), 1000),
  }),
  v.object({
    ...progressFields,
    kind: v.picklist(["held-out", "validation", "final"]),
    actor: createBytesSchema(MAX_MODEL_BYTES),
    settings: settingsSchema,
    levels: emptyArraySchema,
  }),
]);

/** Only task scenes are accepted. A trusted worker builds the built-in games' scenes from actions. */
const taskSceneSchema = v.pipe(
  v.object({
    game: createStringSchema(100),
    id: createStringSchema(100),
    name: createStringSchema(100),
    ticksPerSecond: createConstantSchema(() => TICKS_PER_SECOND),
    render_mode: v.picklist(["strokes", "pixels", "text", "plot"]),
    width: createCountSchema(4096),
    height: createCountSchema(4096),
    static_strokes: createTypedArraySchema(Float32Array, 10_000),
    frame_values: createTypedArraySchema(Float32Array, 100_000),
    pixels: createBytesSchema(16 * MB),
    texts: createArraySchema(createStringSchema(4000), 1001),
    returns: createTypedArraySchema(Float32Array, 1001),
    note: createStringSchema(100),
  }),
  v.check(
    ({ width, height, returns }) => width * height * returns.length > 0,
    "The scene is empty",
  ),
  v.check(
    ({ render_mode: renderMode, pixels, width, height, returns }) =>
      renderMode !== "pixels" || pixels.length === 3 * width * height * returns.length,
    "Expected 3 bytes per pixel of each frame",
  ),
  v.check(
    ({ render_mode: renderMode, texts }) => renderMode !== "plot" || texts.length <= 8,
    "Expected at most 8 series",
  ),
);

const playbackFields = {
  scene: taskSceneSchema,
  trajectory: v.object({
    fields: createConstantSchema(() => ["t"]),
    values: createTypedArraySchema(Int32Array, 40_000),
  }),
};

const openedRunSchema = v.object({
  update: updateSchema,
  run_results: resultsSchema,
  id: createStringSchema(32),
  levels: emptyArraySchema,
  pinned: createStringSchema(100),
  settings: v.object({
    game: createStringSchema(100),
    recipe: createStringSchema(100),
    seed: createCountSchema(),
    decisions: createCountSchema(),
    has_code: createConstantSchema(() => true),
  }),
  method: v.object({
    title: createStringSchema(100),
    explanation: createStringSchema(),
    charts: chartsSchema,
    demos: v.picklist(["cloned first", "its own way", "refused"]),
    parent_kinds: emptyArraySchema,
    packages: emptyArraySchema,
  }),
  has_onnx: v.boolean(),
  makes_demos: createConstantSchema(() => false),
  evolves: createConstantSchema(() => false),
  warning: v.nullable(createStringSchema()),
  episode: nullSchema,
});

/** @type {{[Name in Call]?: Schema<Result<Name>>}} */
export const RESPONSE_SCHEMAS = {
  "about.get_versions": v.object({
    lab: createStringSchema(),
    python: createStringSchema(),
    numpy: v.nullable(createStringSchema()),
  }),
  "code.import_packages": nullSchema,
  "code.load_code": v.object({
    game: createStringSchema(100),
    overrides: createRecordSchema(createStringSchema(), 200),
    is_policy: v.boolean(),
    has_custom_game: v.boolean(),
    needs_code: v.boolean(),
    packages: createArraySchema(v.picklist(["neat-python"]), 1),
  }),
  "code.dry_run": nullSchema,
  "code.probe_hooks": v.object({
    observed_feature_count: v.nullable(createCountSchema()),
    is_loss_unclipped: v.nullable(v.boolean()),
  }),
  "training.prepare_and_start": openedRunSchema,
  "training.open_run": openedRunSchema,
  "training.fork_run": createStringSchema(32),
  "training.get_protocol": v.object({
    sampled: v.picklist(["true", "false"]),
    sticky: createStringSchema(20),
  }),
  "training.advance_frame": updateSchema,
  "training.advance_turbo": updateSchema,
  "training.stop_run": updateSchema,
  "training.resume_run": progressEventSchema,
  "training.record_result": progressEventSchema,
  "training.get_next_request": v.object({
    request: v.nullable(requestSchema),
    update: updateSchema,
  }),
  "training.export_file": createBytesSchema(64 * MB),
  "training.get_new_episode": v.nullable(
    v.object({
      kind: v.picklist(["first clear", "whole", "under way"]),
      game: createStringSchema(100),
      level: v.object({ name: createStringSchema(100), text: createStringSchema(100_000) }),
      actions: v.union([
        createBytesSchema(MAX_STEPS),
        createArraySchema(createArraySchema(numberSchema, 256), MAX_STEPS),
      ]),
      start: createCountSchema(100),
      number: createCountSchema(),
      decisions: createCountSchema(),
      cleared: v.boolean(),
    }),
  ),
  "replays.build_replay": createBytesSchema(16 * MB),
  "evaluation.check": createCountSchema(),
  "evaluation.evaluate": createCountSchema(),
  "evaluation.rank": createCountSchema(),
  "evaluation.advance_job": v.object({
    fraction_done: numberSchema,
    result: v.nullable(createStringSchema(32 * MB)),
  }),
  "evaluation.cancel_job": nullSchema,
  "evaluation.compute_actions": createBytesSchema(MAX_STEPS),
  "evaluation.replay_episode": v.object(playbackFields),
  "evaluation.replay_report_episode": v.object({
    ...playbackFields,
    ending: v.object({
      cause: v.nullable(createStringSchema(100)),
      progress: numberSchema,
      deaths: emptyArraySchema,
    }),
  }),
};
