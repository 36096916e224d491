// An agent worker without Python, for tests of the loader and of a release's page code. It answers
// every picture with its mean level of red, as the score.
import { rawSettings } from "../../web/src/page/raw-settings.js";
import { Channel } from "../../web/src/shared/channel.js";
import { download } from "../../web/src/shared/download.js";
import { TierwiseError, toPlain } from "../../web/src/shared/errors.js";

const CAMERA = { device: null, facing: "user", width: 1280, height: 720, fps: 30 };
const TIMINGS = { queueMs: 0, preprocessMs: 1, runMs: 2, decodeMs: 1, decideMs: 1 };
const FRAME_MS = 20;
const pen = new OffscreenCanvas(1, 1).getContext("2d", { willReadFrequently: true });
let page, visit, plan, recalled, found;

const setting = (name) => {
  const { release, configFile, attributes, options, changes } = visit;
  const layers = { attributes, options: { ...options, ...changes } };
  return rawSettings([release.config, configFile], layers)(name);
};
const camera = () => ({ ...CAMERA, ...setting("camera") });

function tell(state = visit.paused ? "paused" : "serving") {
  page.notify("settings", {
    pollS: Number(setting("config_poll_s")) || null,
    budgetMs: 200,
    collector: setting("collector"),
    cohort: setting("cohort"),
    deviceId: setting("device_id"),
    sample: 1,
    consent: setting("telemetry_consent") ?? true,
    intervalS: setting("telemetry_interval_s") ?? 30,
    tier: setting("descriptor")?.tier ?? "mid",
    browser: "Stub 1",
  });
  page.notify("status", { state, plan, capabilities: { backends: { webgl: {} } } });
}

function check(configFile) {
  if (configFile.top_kk) throw new TierwiseError("bad_config", 'There is no "top_kk".');
}

async function start(request) {
  visit = request;
  check(visit.configFile);
  const { name, model } = visit.release.stub;
  plan = { variant: name, backend: "wasm", threads: 1, tier: "mid", overBudget: false };
  const onProgress = (loaded) => page.notify("progress", { stage: "model", file: model, loaded });
  await download(model, visit, onProgress).catch((error) => {
    page.notify("plan_failed", { plan, ...toPlain(error) });
    plan = { ...plan, variant: "spare" };
  });
  recalled = await page.call("recall", null);
  page.notify("serving", name);
  tell();
  page.notify("plan", { ...plan, previous: null, reason: "start", detail: "" });
}

async function answer(picture) {
  const image = await createImageBitmap(picture);
  const { width, height } = image;
  pen.drawImage(image, 0, 0, 1, 1);
  for (const one of [image, picture]) one.close?.();
  const score = pen.getImageData(0, 0, 1, 1).data[0] / 255;
  if (visit.release.stub.hook_fails) page.notify("error", { code: "hook_error", message: "1 / 0" });
  const predictions = Array(setting("top_k") ?? 5).fill({ index: 0, label: "red", score });
  const matte = {
    kind: "matte",
    data: Uint8Array.of(255),
    width: 1,
    height: 1,
    transform: [width, 0, 0, height, 0, 0],
  };
  const [frame, mask] = [{ width, height }, visit.feed?.hidesRoom ? matte : undefined];
  return { task: "classify", predictions, mask, events: [], timings: TIMINGS, frame, plan, ...found };
}

function askForFrame() {
  if (visit.feed && !visit.paused) page.notify("next_frame", visit.feed.id);
}

const change = (state) => {
  Object.assign(visit, state);
  tell();
};
const handlers = {
  boot() {},
  start,
  ping: () => page.notify("pong", null),
  delivered() {},
  signal() {},
  async infer({ source }) {
    await new Promise((resolve) => setTimeout(resolve, setting("settings")?.delayMs ?? 0));
    return answer(source);
  },
  async frame({ feed, image, timestamp }) {
    if (!image) return;
    page.notify("result", { feed, timestamp, result: await answer(image), goesOn: false });
    setTimeout(askForFrame, FRAME_MS);
  },
  watch(feed) {
    visit.feed = feed;
    askForFrame();
  },
  pause(paused) {
    const wasPaused = visit.paused;
    change({ paused });
    if (wasPaused) askForFrame();
  },
  configure(more) {
    change({ changes: { ...visit.changes, ...more } });
    return visit.changes;
  },
  config_file(configFile) {
    check(configFile);
    change({ configFile });
  },
  camera,
  explain: () => ({ recalled, config: { topK: setting("top_k"), camera: camera() } }),
};

// For a test to call.
self.findNothing = () => {
  found = { task: "detect", predictions: [] };
};
self.losePlans = (message) => {
  visit.feed = null;
  tell("failed");
  page.notify("error", { code: "no_plan", message });
};

self.onmessage = ({ data: { port } }) => {
  page = new Channel(port, handlers, "internal");
};
