import assert from "node:assert/strict";
import { test } from "node:test";
import { reduced } from "../src/shared/reductions.js";

function cut(values, dims, order) {
  const outputs = { y: { type: "float32", dims, data: Float32Array.from(values) } };
  const [[name, tensor]] = Object.entries(reduced(outputs, { output: "y", result: "m", ...order }));
  return [name, tensor.dims, [...tensor.data]];
}

test("a matte becomes bytes, from shares or from logits", () => {
  assert.deepEqual(cut([-1, 0.2, 2], [1, 3], { kind: "bytes" }), ["m", [1, 3], [0, 51, 255]]);
  assert.deepEqual(cut([-99, 1, 99], [1, 3], { kind: "bytes", areLogits: true })[2], [0, 186, 255]);
});

test("each pixel gets its first best class, in either layout", () => {
  const values = [1, 5, 5, 0, 2, 7];
  const last = { kind: "argmax", isChannelsLast: true };
  assert.deepEqual(cut(values, [1, 1, 2, 3], last), ["m", [1, 2], [1, 2]]);
  assert.deepEqual(cut(values, [1, 3, 1, 2], { kind: "argmax" }), ["m", [1, 2], [1, 2]]);
});

test("the best boxes stay, whole and in their order", () => {
  const order = { kind: "rows", first: 1, classes: 1, least: 0.5, most: 2 };
  const boxes = cut([1, 0.5, 2, 0.25, 3, 0.75, 4, 1], [1, 4, 2], order);
  assert.deepEqual(boxes, ["y", [1, 2, 2], [3, 0.75, 4, 1]]);
  const columns = cut([1, 2, 3, 0.5, 0.25, 1], [1, 2, 3], { ...order, isTransposed: true });
  assert.deepEqual(columns, ["y", [1, 2, 2], [1, 3, 0.5, 1]]);
  const weighed = cut([0.25, 1, 1, 0.5], [1, 2, 2], { ...order, hasObjectness: true });
  assert.deepEqual(weighed[2], [1, 0.5]);
});

test("an output with NaN or infinity is left whole", () => {
  for (const bad of [Number.NaN, Infinity]) {
    assert.deepEqual(cut([1, bad], [1, 2], { kind: "bytes" }), ["y", [1, 2], [1, bad]]);
  }
});
