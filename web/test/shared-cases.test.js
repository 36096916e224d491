// The page's side of tests/cases/. A box's side is tests/native/test_shared_cases.py.
import assert from "node:assert/strict";
import { readFileSync } from "node:fs";
import { test } from "node:test";
import { chooseRelease } from "../src/loader/release/choice.js";
import { Probation } from "../src/loader/release/probation.js";
import { newsAtTakeOver, Updater } from "../src/loader/release/updates.js";
import { nextPauseMs, Outbox } from "../src/page/telemetry/outbox.js";
import { Recorder } from "../src/page/telemetry/recorder.js";
import { openPage } from "./fake-page.js";

const [RECORDER, OUTBOX, ROLLOUT] = ["recorder", "outbox", "rollout"].map((name) =>
  JSON.parse(readFileSync(new URL(`../../tests/cases/${name}.json`, import.meta.url))),
);
const TIMINGS = { preprocessMs: 1, runMs: 2, decodeMs: 4, decideMs: 8 };

function each(subject, cases, check) {
  for (const one of cases) test(`${subject}: ${one.name}`, () => check(one));
}

function repeat(count, step) {
  for (let n = 0; n < count; n++) step(n);
}

/** `actual`, with only the keys that `expected` has. An absent value counts as null. */
function cutTo(expected, actual = null) {
  if (!expected || !actual || typeof expected !== "object") return actual;
  if (Array.isArray(expected)) return actual.map((item, index) => cutTo(expected[index], item));
  const keys = Object.keys(expected);
  return Object.fromEntries(keys.map((key) => [key, cutTo(expected[key], actual[key])]));
}

const plan = (variant) => ({ variant: `${variant}`, backend: "wasm", threads: 1 });

const stage = ([name, [runs, ms]]) => [
  name,
  { runs, preprocessMs: ms / 4, runMs: ms / 2, decodeMs: ms / 4 },
];

/** Eight stages, with times in a bucket that no other `n` has. */
function spread(n) {
  const names = Array.from({ length: 8 }, (_, index) => `${index}`.padStart(32, "s"));
  return Object.fromEntries(names.map((name) => [name, [1, 2 ** ((n + 0.5) / 32)]]));
}

each("recorder", RECORDER.cases, ({ steps, batches: expected }) => {
  const batches = [];
  let nowMs = 0;
  const keep = (batch) => batches.push(JSON.parse(JSON.stringify(batch)));
  const recorder = new Recorder(RECORDER.lot, () => nowMs, keep);
  const frames = ({ ms = 16, times = 1, variant = "small", stages, carried, ...frame }) => {
    const result = { plan: plan(variant), latencyMs: ms, timings: { ...TIMINGS }, frame, carried };
    if (stages) result.timings.stages = Object.fromEntries(Object.entries(stages).map(stage));
    repeat(times, () => recorder.frame(result));
  };
  const actions = {
    learn: (change) => recorder.learn({ ...RECORDER.facts, ...recorder.facts, ...change }),
    hour: (hour) => (nowMs = hour * 3_600_000),
    started: (ms) => recorder.started(ms),
    failed: (code) => recorder.failedToStart(code),
    frames,
    plans: (count) => repeat(count, (variant) => frames({ variant })),
    spread: ([count, plans]) =>
      repeat(count, (n) => frames({ variant: n % plans, stages: spread(n) })),
    plan: (change) => recorder.planChanged(change),
    incident: (spec) => recorder.incident(...spec),
    incidents: (count) => repeat(count, (n) => recorder.incident("error", "x", plan(n))),
    flush: () => recorder.flush(),
  };
  for (const [name, argument] of steps) actions[name](argument);

  assert.ok(batches.every((batch) => JSON.stringify(batch).length <= 65_536));
  const visits = [...new Set(batches.map(({ visit }) => visit))];
  const numbered = batches.map((batch) => ({ ...batch, visit: visits.indexOf(batch.visit) }));
  assert.deepEqual(cutTo(expected, numbered), expected);
});

each("outbox", OUTBOX.cases, async ({ steps }) => {
  openPage();
  let [answers, posted, added, day] = [[], [], 0, 0];
  const open = () =>
    new Outbox("http://collector.test/", {
      limits: { batches: OUTBOX.most_batches, characters: Infinity },
      nowMs: () => day * 86_400_000 + added,
      async post(url, body) {
        const [route, ...ages] = url.split("?age_s=");
        assert.equal(route, "http://collector.test/v1/batches");
        const { sequence, lost_batches } = JSON.parse(body);
        posted.push([sequence, lost_batches, ...ages.map((seconds) => seconds / 86_400)]);
        return answers.shift();
      },
    });
  let outbox = open();
  const actions = {
    add: (count) => repeat(count, () => outbox.add({ visit: "v", sequence: added++ })),
    async send(expected) {
      [answers, posted] = [[...expected.answers], []];
      assert.deepEqual([await outbox.send(), posted], [expected.clear, expected.posted]);
    },
    day: (number) => (day = number),
    open: (isOpen) => (outbox.isOpen = isOpen),
    restart: () => (outbox = open()),
    storage_full: () => localStorage.fill(),
  };
  for (const [name, argument] of steps) await actions[name](argument);
});

test("the pause after a failure doubles up to a limit", () => {
  const pauses = OUTBOX.pauses_ms;
  assert.deepEqual([0, ...pauses.slice(0, -1)].map(nextPauseMs), pauses);
});

each("updater", ROLLOUT.updates, async ({ polls }) => {
  const good = { id: "a", configFile: {} };
  let running = good;
  let [poll, done, nowS] = [{}, [], 0];
  const takeUp = (how) => async (latest) => {
    done.push(how);
    if (poll.fails) throw Object.assign(new Error(poll.fails), { url: poll.url });
    running = latest;
  };
  const updater = new Updater({
    async fetchLatest() {
      if (poll.outage) throw new Error(poll.outage);
      return { id: poll.release, configFile: poll.config ?? {} };
    },
    readSetting: ({ configFile }, name) => configFile[name],
    reconfigure: takeUp("reconfigure"),
    replace: takeUp("replace"),
    stampOf: async (url) => poll.host?.[url],
    report: (cause) => done.push(`report ${cause}`),
    nowMs: () => 1000 * nowS,
  });
  for (poll of polls) {
    [done, nowS] = [[], poll.at_s ?? nowS];
    if (poll.frames_fail) await updater.goBack(running, good, new Error(poll.frames_fail));
    else await updater.check(running, 1000 * ROLLOUT.retry_after_s);
    assert.deepEqual(done, poll.does);
  }
});

each("probation", ROLLOUT.probations, ({ steps }) => {
  const probation = new Probation();
  for (const [what, length, verdicts] of steps) {
    const hear = () =>
      what.includes("_") ? probation.hearError(what) : probation.hearResult(what === "carried");
    assert.deepEqual(Array.from({ length }, hear).filter(Boolean), verdicts);
  }
});

each("take-over", ROLLOUT.take_overs, ({ held, release, told }) => {
  // A release counts the rest for itself.
  const events = told.filter(([name]) => name === "error" || name === "plan");
  assert.deepEqual(newsAtTakeOver(held, release), events);
});

each("choice", ROLLOUT.choices, (one) => {
  const withIds = JSON.stringify(one)
    .replaceAll("OLD", "a".repeat(64))
    .replaceAll("NEW", "b".repeat(64));
  const { named, config, url } = JSON.parse(withIds);
  const { dist, config_url: configUrl, lot } = ROLLOUT;
  const sources = { dist, configUrl, named, pageUrl: "https://app.test/" };
  assert.equal(
    chooseRelease(sources, config, () => lot),
    url,
  );
});
