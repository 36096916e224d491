import assert from "node:assert/strict";
import { test } from "node:test";
import { chooseHeadStart, firstGuess } from "../src/page/workers/head-start.js";
import { Watchdog } from "../src/page/workers/watchdog.js";
import { Sessions } from "../src/runtime-worker/sessions.js";

test("the first guess is the first that suits the browser and the page's settings", () => {
  const guesses = [
    ["threaded", { sharingCores: 2 }, { backends: ["compiled"], baseline: [] }],
    ["compiled", { sharingCores: 1 }, { backends: ["compiled"], baseline: [] }],
    ["wasm", { sharingCores: 1 }, { backends: ["wasm"], baseline: [] }],
  ].map(([head_start, needs, suits]) => ({ head_start, needs, suits }));
  const settings = [{}, { backends: "webgl, wasm" }, { backends: ["webgl"] }, { baseline: "b" }];
  assert.deepEqual(
    settings.map((given) => firstGuess(guesses, (name) => given[name])),
    ["compiled", "wasm", undefined, undefined],
  );
});

test("the head start is the last visit's plan, or a guess that costs no second model", () => {
  const headStart = (plan, sha256) => ({ plan, files: [], load: { model: { sha256 } } });
  const guess = headStart("guess", "a");
  const choose = (sha256, layers) =>
    chooseHeadStart({ layers: "same", head_start: headStart("last", sha256) }, layers, guess)?.plan;
  assert.equal(chooseHeadStart(undefined, "same", guess), guess);
  assert.deepEqual(
    [choose("b", "same"), choose("a", "other"), choose("b", "other")],
    ["last", "guess", undefined],
  );
});

test("the watchdog pings, and allows an announced step its own time", (t) => {
  t.mock.method(globalThis, "setInterval", () => 0);
  const heard = [];
  const watchdog = new Watchdog(
    () => heard.push("ping"),
    (step) => heard.push(step),
  );
  const [tick, tickMs] = setInterval.mock.calls[0].arguments;
  const wait = (ms) => Array.from({ length: ms / tickMs }, tick);
  wait(30_000);
  assert.deepEqual(heard.splice(0), ["ping"], "a slow start is no hang");
  watchdog.heard();
  watchdog.isServing = true;
  wait(5_000);
  watchdog.heard();
  watchdog.step = { name: "probe:webgl", timeoutMs: 8_000 };
  wait(8_250);
  assert.deepEqual(heard, ["ping", "ping"]);
  wait(250);
  assert.equal(heard.at(-1), "probe:webgl");
});

test("a session is found by its name, and one that is missing harms no other", async () => {
  const sessions = new Sessions();
  const run = (session) => sessions.run({ session, inputs: {}, frames: {} });
  await sessions.add("a", async () => ({ run: async () => "a's" }));
  await sessions.add("b", async () => ({ run: async () => "b's" }));
  await assert.rejects(sessions.add("a"), /"a" is open already/);
  await assert.rejects(run("c"), /no session named "c"/);
  assert.deepEqual([(await run("a")).outputs, (await run("b")).outputs], ["a's", "b's"]);
});
