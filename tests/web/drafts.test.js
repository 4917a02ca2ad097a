import assert from "node:assert/strict";
import { beforeEach, test } from "node:test";
import { CodeDocument } from "../../web/views/code/document.js";
import { listDrafts } from "../../web/views/code/drafts.js";
import { encodeLinkCode } from "../../web/views/code/sources.js";

const EXERCISE = { id: "hide", text: "start", solution: "solution", game: "", settings: "seed=1" };
const BUNDLE = { EXERCISES: [EXERCISE], OPENING_TEXT: "opening" };

const openDocument = (params) => CodeDocument.loadFromParams(new URLSearchParams(params), BUNDLE);
const reloadDocument = (document) => openDocument(document.params);

beforeEach(() => {
  const value = Object.create({
    getItem: (key) => value[key] ?? null,
    setItem: (key, item) => Object.assign(value, { [key]: item }),
    removeItem: (key) => delete value[key],
  });
  Object.defineProperty(globalThis, "localStorage", { value, configurable: true });
});

test("showing and editing a solution preserve the exercise's draft", async () => {
  const document = await openDocument({ exercise: "hide" });
  document.applyEdit({ text: "attempt" });
  const solution = document.openSolution(EXERCISE);
  assert.equal(solution.inputs.text, "solution");
  assert.equal((await reloadDocument(solution)).inputs.text, "attempt");
  solution.applyEdit({ settings: "seed=2" });
  assert.equal((await reloadDocument(document)).inputs.text, "attempt");
  assert.deepEqual((await reloadDocument(solution)).inputs, solution.inputs);
});

test("edit in a stale tab goes to one new draft", async () => {
  const [first, second] = [await openDocument({}), await openDocument({})];
  assert.equal(first.applyEdit({ text: "first" }), false);
  assert.equal(second.applyEdit({ text: "secon" }), true);
  assert.equal(second.applyEdit({ text: "second" }), false);
  assert.equal(first.applyEdit({ text: "first again" }), false);
  assert.equal((await reloadDocument(first)).inputs.text, "first again");
  assert.equal((await reloadDocument(second)).inputs.text, "second");
  assert.equal(listDrafts().length, 2);
});

test("each opening of a link gets its own draft, with the link's exercise", async () => {
  const link = { exercise: "hide", code: await encodeLinkCode("shared") };
  const first = await openDocument(link);
  assert.deepEqual(listDrafts(), []);
  first.applyEdit({ text: "edited" });
  (await openDocument(link)).applyEdit({ settings: "seed=2" });
  const { inputs, exercise, origin } = await reloadDocument(first);
  assert.deepEqual([inputs.text, exercise, origin], ["edited", EXERCISE, "a link"]);
  first.deleteDraft();
  await assert.rejects(reloadDocument(first), /no such draft/);
  assert.deepEqual(
    listDrafts().map(({ text }) => text),
    ["shared"],
  );
});

test("drafts without metadata still open", async () => {
  const inputs = { text: "stored", name: "mine.py", game: "flappy", settings: "" };
  for (const key of ["own", "opened", "hide"]) {
    localStorage.setItem(`skyline-code-${key}`, JSON.stringify(inputs));
    assert.deepEqual((await openDocument({ draft: key })).inputs, inputs);
  }
});
