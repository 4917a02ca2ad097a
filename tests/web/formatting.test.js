import assert from "node:assert/strict";
import { test } from "node:test";
import { formatMeasurement } from "../../web/components/formatting.js";

test("measurements keep their significant digits at any scale", () => {
  const formatted = [0, 0.0005, -3.21e-7, 1234.567, 4.567e21].map((x) => formatMeasurement(x));
  assert.deepEqual(formatted, ["0", "0.0005", "-3.21E-7", "1,234.57", "4.57E21"]);
});

test("ends of a range stay distinct under an offset", () => {
  const range = [100.0004, 100.0006];
  const formatted = range.map((end) => formatMeasurement(end, range));
  assert.deepEqual(formatted, ["100.0004", "100.0006"]);
});
