// What each kind of source costs besides the model's run.
import * as contenders from "./contenders.js";

const [WARM_UP_FRAMES, FRAMES, CALLS] = [90, 120, 12];

const overhead = ({ latencyMs, timings }) => latencyMs - timings.runMs;

export async function camera(setup) {
  await contenders.tierwise(setup);
  const stream = await navigator.mediaDevices.getUserMedia({ video: { width: 1280, height: 720 } });
  const results = [];
  const enough = new Promise((resolve) =>
    agent.addEventListener("result", ({ detail }) => {
      if (results.push([performance.now(), overhead(detail)]) === WARM_UP_FRAMES + FRAMES) resolve();
    }),
  );
  await (setup.isBackground ? agent.background(stream.getVideoTracks()[0]) : agent.watch(stream));
  await enough;
  const kept = results.slice(WARM_UP_FRAMES);
  const fps = (1000 * (kept.length - 1)) / (kept.at(-1)[0] - kept[0][0]);
  return { fps, ms: kept.map(([, ms]) => ms) };
}

export async function stills(setup) {
  await contenders.tierwise(setup);
  const scene = await contenders.filmFrame(setup.film);
  const scaled = (width, height) => {
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    pen.drawImage(scene, 0, 0, width, height);
    return pen.canvas;
  };
  const yuv = (codedWidth, codedHeight) => {
    const bytes = Uint8Array.from({ length: 1.5 * codedWidth * codedHeight }, (_, i) => 100 + (i % 50));
    return new VideoFrame(bytes, { format: "I420", codedWidth, codedHeight, timestamp: 0 });
  };
  const photo = await scaled(4000, 3000).convertToBlob({ type: "image/jpeg" });
  const sources = { "720p": yuv(1280, 720), "4K": yuv(3840, 2160), photo };
  const times = { "720p": [], "4K": [], photo: [], decoding: [] };
  for (const [name, source] of Object.entries(sources)) {
    const warmUp = source === photo ? 3 : WARM_UP_FRAMES;
    for (let call = -warmUp; call < CALLS; call++) times[name].push(overhead(await agent.infer(source)));
  }
  for (let call = 0; call < CALLS; call++) {
    const began = performance.now();
    (await createImageBitmap(photo, { colorSpaceConversion: "none" })).close();
    times.decoding.push(performance.now() - began);
  }
  return Object.fromEntries(Object.entries(times).map(([name, all]) => [name, all.slice(-CALLS)]));
}
