import assert from "node:assert/strict";
import { test } from "node:test";
import { answersTo } from "../src/page/background/mattes.js";

const mask = { kind: "matte", width: 2, height: 1, data: Uint8Array.of(127, 255) };

/** What becomes of a frame with each of these results, and the errors that are reported. */
function outcomesOf(...results) {
  const [outcomes, errors] = [[], []];
  const easel = { show: (_, matte) => outcomes.push(matte ? [...matte.alpha] : "hidden") };
  const onAnswer = answersTo(easel, 60_000, ({ code }) => errors.push(code));
  const image = { close: () => outcomes.push("left out") };
  for (const result of results) {
    onAnswer({ image, timestamp: performance.now() - (result?.latencyMs ?? 0) }, result);
  }
  return [outcomes, errors];
}

test("any stage's matte serves, unless it is of an earlier frame", () => {
  const [outcomes] = outcomesOf(
    { mask },
    { mask, ageMs: 0 },
    { stages: { matte: { mask } }, ageMs: 50 },
    { stages: { matte: { mask, ageMs: 50 } } },
  );
  assert.deepEqual(outcomes, [[0, 255], "left out", [0, 255], "left out"]);
});

test("a frame whose matte comes after maxAgeMs is hidden", () => {
  const [outcomes] = outcomesOf({ mask, latencyMs: 60_001 }, { mask, latencyMs: 500 });
  assert.deepEqual(outcomes, ["hidden", [0, 255]]);
});

test("a frame that failed or has no matte is hidden, and a missing matte is reported once", () => {
  const classes = { mask: { ...mask, kind: "classes" } };
  assert.deepEqual(outcomesOf(null, classes, { task: "detect" }), [
    ["hidden", "hidden", "hidden"],
    ["no_matte"],
  ]);
});
