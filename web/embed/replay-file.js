// Reads the replay file that lab/apps/worker/replays.py writes.

/** @import {Replay} from "../runtime/messages.js" */

/**
 * Decompresses and parses a replay file.
 * @param {Uint8Array<ArrayBuffer>} bytes
 * @returns {Promise<Replay>}
 */
export async function parseReplay(bytes) {
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  /** @type {Replay} */
  const replay = JSON.parse(await new Response(stream).text(), (_key, value) =>
    value?.typed_array ? Float64Array.from(value.typed_array) : value,
  );
  // The file stores each pose as its difference from the previous one.
  for (const { fields, values } of replay.episodes.map(({ trajectory }) => trajectory)) {
    for (let index = fields.length; index < values.length; index++) {
      values[index] += values[index - fields.length];
    }
  }
  return replay;
}
