import assert from "node:assert/strict";
import { test } from "node:test";
import { hashNoise } from "../../web/renderer/drawing.js";
import { LevelDraft } from "../../web/views/editor/draft.js";
import { decodeLevel, encodeLevel, resizeRows, setTile } from "../../web/views/editor/grid.js";

const MAX_SIZE = { columns: 2000, rows: 64 };

test("level encoding round-trips", () => {
  assert.equal(encodeLevel(["S..G", "####"]), "4-s2ag4b");
  for (let seed = 0; seed < 50; seed++) {
    const getTile = (x, y) => "....###=^SCGhv?"[Math.floor(15 * hashNoise(x, y, seed))];
    const createRow = (_, y) => Array.from({ length: 1 + seed }, (_, x) => getTile(x, y)).join("");
    const rows = Array.from({ length: 1 + (seed % 7) }, createRow);
    assert.deepEqual(decodeLevel(encodeLevel(rows), MAX_SIZE), rows);
  }
});

test("corrupt or oversized level codes are rejected", () => {
  for (const code of ["", "4-", "4-3a", "4-4z", "4-0a", "4-4a2", "4-99999999999a", "2001-2001a"]) {
    assert.throws(() => decodeLevel(code, MAX_SIZE), /damaged/);
  }
});

test("setting the start moves it, and resizing extends the sky and the ground", () => {
  assert.deepEqual(setTile(["S..G"], [1, 0], "S"), [".S.G"]);
  assert.deepEqual(resizeRows(["SG", "##"], 3, 3), ["...", "SG.", "###"]);
});

test("undo restores the previous step after history navigation", () => {
  const draft = new LevelDraft(["opening"], { onChange() {}, onStep() {} });
  draft.restoreFromHistory(["a"]);
  assert.deepEqual(draft.undoStack, []);
  for (const step of "bcd") draft.replaceRows([step]);
  for (const step of "cbc") draft.restoreFromHistory([step]);
  draft.undo();
  assert.deepEqual(
    [draft.undoStack, draft.rows, draft.redoStack],
    [[["a"]], ["b"], [["d"], ["c"]]],
  );
});
