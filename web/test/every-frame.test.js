import assert from "node:assert/strict";
import { test } from "node:test";
import { everyFrame } from "../src/page/watch/every-frame.js";

/** A reader of a video whose picture cannot be taken the first `refusals` times. */
function readerOf(refusals, name) {
  let left = refusals;
  globalThis.VideoFrame = class {
    get rotation() {
      return 0;
    }

    timestamp = 0;
    constructor() {
      if (left-- > 0) throw new DOMException("Invalid source state", name);
    }
  };
  const video = Object.assign(new EventTarget(), {
    readyState: 4,
    seekable: { length: 1, end: () => 1 },
    pause() {},
  });
  Object.defineProperty(video, "currentTime", {
    get: () => 0,
    set: () => setImmediate(() => video.dispatchEvent(new Event("seeked"))),
  });
  return everyFrame(video, new AbortController().signal);
}

test("a picture that comes later than its seeked event is waited for", async () => {
  assert.equal((await readerOf(2, "InvalidStateError")()).timestamp, 0);
});

test("any other refusal is passed on at once", async () => {
  await assert.rejects(readerOf(1, "SecurityError")(), { name: "SecurityError" });
});
