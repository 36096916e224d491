import assert from "node:assert/strict";
import { test } from "node:test";
import { reportFailedStart } from "../src/loader/failed-start.js";
import { rawSettings } from "../src/page/raw-settings.js";
import { Outbox } from "../src/page/telemetry/outbox.js";
import { Telemetry } from "../src/page/telemetry/telemetry.js";
import { openPage, settle } from "./fake-page.js";

const FACTS = {
  collector: "http://one.test",
  consent: true,
  sample: 1,
  budgetMs: 100,
  tier: "mid",
};
const RESULT = {
  plan: { variant: "small", backend: "wasm", threads: 1 },
  predictions: [{ label: "tabby" }],
  latencyMs: 16,
  timings: { preprocessMs: 1, runMs: 2, decodeMs: 4, decideMs: 8 },
  frame: {},
};

function open(t, veto) {
  t.mock.timers.enable({ apis: ["setTimeout"] });
  const page = openPage();
  const telemetry = new Telemetry(veto, new AbortController().signal);
  return Object.assign(page, {
    telemetry,
    learn: (change) => telemetry.learn({ ...FACTS, ...change }),
    serve(count) {
      for (let n = 0; n < count; n++) telemetry.record((recorder) => recorder.frame(RESULT));
    },
    async fire(name) {
      page.window.dispatchEvent(new Event(name));
      await settle();
    },
    async wait(ms) {
      t.mock.timers.tick(ms);
      await settle();
    },
  });
}

const queued = () => Object.keys(localStorage).filter((key) => key.includes(":batch:"));
const framesIn = (batches) => batches.map(({ frames }) => frames[0].stages.total[128]);
const sum = (numbers) => numbers.reduce((a, b) => a + b);

test("the app can wait for consent, see and veto", async (t) => {
  const shown = [];
  const page = open(t, (batch) => shown.push(batch) !== 2);
  page.learn({ consent: false });
  page.serve(3);
  await page.fire("pagehide");
  assert.deepEqual([shown, queued(), page.beacons], [[], [], []]);
  page.learn({ consent: true });
  for (const count of [0, 5, 7]) {
    page.serve(count);
    await page.fire("pagehide");
  }
  page.learn({ sample: 0 });
  page.serve(1);
  await page.fire("pagehide");
  assert.deepEqual(framesIn(shown), [3, 5, 7]);
  assert.deepEqual(framesIn(page.received), [3, 7]);
  assert.deepEqual(framesIn(page.beacons), [3, 7]);
  assert.doesNotMatch(JSON.stringify(shown), /tabby/);
});

test("a veto that throws is a veto, and its error is reported", async (t) => {
  const page = open(t, () => assert.fail("the app's bug"));
  page.learn();
  page.serve(1);
  await page.fire("pagehide");
  assert.deepEqual([page.received, page.reported.length], [[], 1]);
});

test("the queue holds 200 batches, and what it drops is counted", async (t) => {
  const page = open(t);
  page.status = 503;
  page.learn();
  for (let n = 0; n < 210; n++) {
    page.serve(1);
    await page.fire("pagehide");
  }
  assert.equal(queued().length, 200);
  page.status = 204;
  await page.fire("online");
  page.serve(1);
  await page.fire("pagehide");
  const lost = sum(page.received.map(({ lost_batches }) => lost_batches));
  assert.deepEqual([sum(framesIn(page.received)), lost, queued()], [201, 10, []]);
});

for (const [circumstance, onLine, status, lost] of [
  ["while all seemed well is not lost", true, undefined, 0],
  ["while offline is lost", false, undefined, 1],
  ["to a collector that refused it is lost", true, 503, 1],
]) {
  test(`after a week away, a batch that a beacon took ${circumstance}`, async () => {
    const page = openPage();
    navigator.onLine = onLine;
    const onDay = (day) =>
      new Outbox("http://collector.test", { nowMs: () => day * 86_400_000, post: () => status });
    const closing = onDay(0);
    closing.add({ visit: "v", sequence: 0 }, true);
    await closing.send();
    const returning = onDay(8);
    await returning.send();
    assert.deepEqual([page.beacons.length, queued(), returning.lost], [1, [], lost]);
  });
}

test("the queue holds 500 kB, and a vetoed batch takes no count of losses with it", async (t) => {
  let verdict = true;
  const page = open(t, () => verdict);
  page.status = 503;
  page.learn({ device: { padding: "x".repeat(200_000) } });
  for (verdict of [true, true, true, false]) {
    page.serve(1);
    await page.fire("pagehide");
  }
  assert.equal(queued().length, 2);
  verdict = true;
  page.serve(1);
  await page.fire("pagehide");
  assert.equal(page.beacons.at(-1).lost_batches, 1);
});

test("a batch leaves at the interval, and again after a pause if the collector was away", async (t) => {
  const page = open(t);
  page.status = 503;
  page.learn({ intervalS: 5 });
  page.serve(2);
  await page.wait(4_999);
  assert.equal(queued().length, 0);
  await page.wait(1);
  page.status = 204;
  await page.wait(499);
  assert.equal(queued().length, 1);
  await page.wait(501);
  assert.deepEqual([framesIn(page.received), page.beacons], [[2], []]);
});

test("each collector gets the frames of its own time", async (t) => {
  const page = open(t);
  page.learn();
  await settle();
  page.serve(1);
  page.learn({ collector: "http://two.test" });
  page.serve(2);
  await page.fire("pagehide");
  await page.wait(0);
  const hosts = page.received.map(({ url }) => new URL(url).host);
  assert.deepEqual([hosts, framesIn(page.received)].flat(), ["one.test", "two.test", 1, 2]);
});

test("a start that fails before Python goes by the unchecked settings", async (t) => {
  const page = open(t);
  const attributes = { "data-collector": "http://one.test", "data-telemetry-consent": "" };
  const setting = rawSettings([{ cohort: "old" }], { attributes, options: { cohort: "new" } });
  reportFailedStart({ code: "blocked_by_csp" }, setting);
  const [{ cohort, tier, browser, summary }] = page.beacons;
  assert.deepEqual(
    [cohort, tier, browser, summary.failed],
    ["new", "unknown", "Firefox 150", true],
  );
});

for (const [browser, userAgent] of Object.entries({
  "Chrome 156": "Mozilla/5.0 AppleWebKit/537.36 Chrome/156.0.0.0 Safari/537.36",
  "Edge 155": "Mozilla/5.0 AppleWebKit/537.36 Chrome/156.0.0.0 Safari/537.36 Edg/155.0.0.0",
  "Safari 26": "Mozilla/5.0 AppleWebKit/605.1.15 Version/26.1 Mobile/15E148 Safari/604.1",
  "Edge 154": "Mozilla/5.0 AppleWebKit/537.36 Chrome/156.0.0.0 Mobile Safari/537.36 EdgA/154.0",
  "Chrome-iOS 131": "Mozilla/5.0 AppleWebKit/605.1.15 CriOS/131.0 Mobile/15E148 Safari/604.1",
  "Firefox-iOS 132": "Mozilla/5.0 AppleWebKit/605.1.15 FxiOS/132.0 Mobile/15E148 Safari/605.1.15",
  "Edge-iOS 130": "Mozilla/5.0 AppleWebKit/605.1.15 Version/18.0 EdgiOS/130.0 Safari/604.1",
  unknown: undefined,
})) {
  test(`a start that fails before Python is filed under ${browser}`, (t) => {
    const page = open(t);
    navigator.userAgent = userAgent;
    reportFailedStart(
      {},
      rawSettings([{ collector: "http://one.test" }], { attributes: {}, options: {} }),
    );
    assert.equal(page.beacons[0].browser, browser);
  });
}
