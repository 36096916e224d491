import assert from "node:assert/strict";
import { createHash } from "node:crypto";
import { test } from "node:test";
import { fromVersion, isOffline, Locator, toVersion } from "../src/loader/release/locator.js";
import { openPage } from "./fake-page.js";

const DIST = "https://cdn.test/dist/";
const CONFIG = "https://app.test/config.json";

/** A host with two releases. `files` maps a URL to its text, or to null if the network is down. */
function openHost() {
  openPage();
  document.baseURI = "https://app.test/";
  const files = new Map();
  const [old, next] = ["old", "next"].map((name) => {
    const text = JSON.stringify({ format: 1, name });
    const id = createHash("sha256").update(text).digest("hex");
    files.set(`${DIST}releases/${id}.json`, text);
    return id;
  });
  files.set(`${DIST}release.json`, JSON.stringify({ release: `releases/${next}.json` }));
  const value = async (url) => {
    if (files.get(url) === null) throw new TypeError("Failed to fetch");
    return new Response(files.get(url), { status: files.has(url) ? 200 : 404 });
  };
  Object.defineProperty(globalThis, "fetch", { value });
  const publish = (config) => files.set(CONFIG, JSON.stringify(config));
  return { old, next, files, publish, locator: new Locator({ config: "/config.json" }, DIST) };
}

test("a canary keeps its visitors", async () => {
  const { old, next, publish, locator } = openHost();
  publish({ release: old, canary: { release: next, share: 0 } });
  assert.equal((await locator.latest()).id, old);
  assert.ok(JSON.parse(localStorage["tierwise:lot"]).lot < 1);
  localStorage["tierwise:lot"] = '{"format":1,"lot":0.5}';
  for (const share of [0.5, 0.5 + 1e-9]) {
    publish({ release: old, canary: { release: next, share } });
    assert.equal((await locator.latest()).id, share > 0.5 ? next : old);
  }
});

test("the last good pair is kept, and being offline is told from a broken config", async () => {
  const { next, files, publish, locator } = openHost();
  assert.equal(locator.lastGood, undefined);
  publish({ top_k: 2 });
  const deployment = await locator.latest();
  assert.equal(deployment.id, next);
  locator.markStarted(toVersion(deployment));
  assert.deepEqual([locator.lastGood, locator.fallbacks], [undefined, [toVersion(deployment)]]);
  locator.markGood(toVersion(deployment));
  locator.markStarted({ ...toVersion(deployment), config: {} });
  assert.deepEqual(await fromVersion(locator.lastGood), deployment);
  assert.deepEqual(
    locator.fallbacks.map(({ config }) => config),
    [{ top_k: 2 }, {}],
  );

  publish({ release: "0".repeat(64) });
  assert.equal(await locator.latest().catch(isOffline), false);
  files.set(CONFIG, null);
  assert.equal(await locator.latest().catch(isOffline), true);
  files.set(CONFIG, "<!doctype html>");
  await assert.rejects(locator.latest(), { code: "bad_config", message: /HTML page/ });
});

test("a short id is looked up, and leads only to content that has it", async () => {
  const { old, next, files, publish, locator } = openHost();
  const short = old.slice(0, 12);
  const list = (name, ...releases) => files.set(DIST + name, JSON.stringify({ releases }));
  publish({ release: short });
  list("history.json", next, old);
  assert.equal((await locator.latest()).id, old);
  list("history.json", next);
  list(`ids/${short}.json`, old);
  assert.equal((await locator.latest()).id, old);

  files.set(`${DIST}releases/${old}.json`, files.get(`${DIST}releases/${next}.json`));
  await assert.rejects(locator.latest(), { code: "bad_file" });
  list(`ids/${short}.json`, next);
  await assert.rejects(locator.latest(), { code: "bad_release", message: /starts with/ });
});

test("a config that a box would refuse is refused by name", async () => {
  const { files, locator } = openHost();
  const nested = (levels) => `${'{"a":'.repeat(levels)}1${"}".repeat(levels)}`;
  for (const [content, message] of [
    [Buffer.from('{"cohort": "café"}', "latin1"), /config.json is not UTF-8/],
    [`{}${" ".repeat(16e6)}`, /is over 16 MB/],
    [nested(65), /nested over 64/],
    [nested(100_000), /nested over 64/],
    [`{"max_fps": -${"9".repeat(5000)}}`, /too large a number/],
  ]) {
    files.set(CONFIG, content);
    await assert.rejects(locator.latest(), { code: "bad_config", message });
  }
  for (const encoding of ["utf8", "utf16le"]) {
    files.set(CONFIG, Buffer.from(`\ufeff{"cohort": "café", "settings": ${nested(63)}}`, encoding));
    assert.equal((await locator.latest()).configFile.cohort, "café");
  }
});
