import assert from "node:assert/strict";
import { test } from "node:test";
import { LastPicture } from "../src/page/frames/last-picture.js";

/** Which pictures count as new. Each is its timestamp, with a "!" if the browser announced it. */
function newAmong(pictures) {
  const last = new LastPicture();
  const isNew = (one) => !last.isAgain({ timestamp: parseInt(one, 10) }, one.endsWith("!"));
  return pictures.split(" ").filter(isNew).join(" ");
}

test("a picture that is polled again, or announced after it was taken, is not new", () => {
  assert.equal(newAmong("1! 1 1 2 2! 2 3! 3!"), "1! 2 3!");
});

test("a source that gives all its pictures one time goes on", () => {
  assert.equal(newAmong("7! 7! 7! 7! 7! 7! 7"), "7! 7! 7!");
});
