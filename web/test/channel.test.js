import assert from "node:assert/strict";
import { test } from "node:test";
import { Channel } from "../src/shared/channel.js";
import { TierwiseError } from "../src/shared/errors.js";

function connect(t, handlers) {
  const { port1, port2 } = new MessageChannel();
  t.after(() => port1.close());
  new Channel(port2, handlers, "fallback");
  return new Channel(port1, {}, "fallback");
}

test("an array is moved, not copied", async (t) => {
  const channel = connect(t, { echo: (data) => data });
  const pixels = new Uint8Array([1, 2]);
  assert.deepEqual(await channel.call("echo", { pixels }), { pixels: new Uint8Array([1, 2]) });
  assert.equal(pixels.length, 0);
});

test("an error keeps its code, or gets the channel's", async (t) => {
  const channel = connect(t, {
    ours: () => Promise.reject(new TierwiseError("bad_file", "damaged", "abc")),
    other: () => Promise.reject(new RangeError("too far")),
  });
  await assert.rejects(channel.call("ours", null), { code: "bad_file", sha256: "abc" });
  await assert.rejects(channel.call("other", null), { code: "fallback", message: /too far/ });
});

test("closing answers every call, earlier or later", async (t) => {
  const channel = connect(t, { hang: () => new Promise(() => {}) });
  const earlier = channel.call("hang", null);
  channel.close(new Error("gone"));
  await assert.rejects(earlier, /gone/);
  await assert.rejects(channel.call("hang", null), /gone/);
});
