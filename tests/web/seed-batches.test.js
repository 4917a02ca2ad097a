import assert from "node:assert/strict";
import { test } from "node:test";
import { SeedBatches } from "../../web/views/train/seed-batches.js";

test("batches of one game accumulate, also across a batch of another game", () => {
  const batches = new SeedBatches();
  batches.addBatch("skyline", ["a"]);
  batches.addBatch("skyline", ["b"]);
  assert.deepEqual(batches.addBatch("flappy", ["c"]).selectedIds, ["c"]);
  assert.deepEqual(batches.addBatch("skyline", ["d"]), {
    selectedIds: ["a", "b", "d"],
    omittedCount: 0,
  });
});

test("baseline and newest batches stay selected above the limit", () => {
  const batches = new SeedBatches();
  const results = [..."abcdefghij"].map((id) => batches.addBatch("skyline", Array(5).fill(id)));
  const { selectedIds, omittedCount } = results.at(-1);
  assert.equal([...new Set(selectedIds)].join(""), "adefghij");
  assert.equal(omittedCount, 10);
});
