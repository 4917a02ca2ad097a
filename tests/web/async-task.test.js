import assert from "node:assert/strict";
import { test } from "node:test";
import { AsyncTask } from "../../web/components/async-task.js";

function createTask(input) {
  const inputs = [input];
  return [
    new AsyncTask(
      () => [...inputs],
      () => {},
    ),
    inputs,
  ];
}

test("value and error are hidden when the inputs change", async () => {
  const [task, inputs] = createTask("a");
  await task.start(async () => 1);
  inputs[0] = "b";
  assert.equal(task.value, undefined);
  inputs[0] = "a";
  assert.equal(task.value, 1);
  await task.start(async ({ reportProgress }) => {
    reportProgress(0.5, 2);
    throw new Error("No");
  });
  assert.deepEqual([task.value, task.error], [undefined, "No"]);
  inputs[0] = "b";
  assert.equal(task.error, "");
});

test("work is aborted without a result when its inputs change", async () => {
  const [task, inputs] = createTask("a");
  await task.start(async ({ signal, reportProgress }) => {
    inputs[0] = "b";
    reportProgress(0.5, 1);
    assert.ok(signal.aborted);
  });
  inputs[0] = "a";
  assert.deepEqual([task.value, task.error, task.isBusy], [undefined, "", false]);
  assert.equal(task.latestValue, 1);
});

test("rapid input changes run the work once, for the last input", async () => {
  const [task, inputs] = createTask(0);
  const processedInputs = [];
  const ensureStartedWith = (input) => {
    inputs[0] = input;
    return task.ensureStarted(async () => processedInputs.push(input));
  };
  await Promise.all([1, 2, 3, 3].map(ensureStartedWith));
  await ensureStartedWith(3);
  assert.deepEqual(processedInputs, [3]);
});
