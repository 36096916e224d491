// Each contender answers a still, to be checked, and then follows the camera until the page closes.

import { ofMediapipe, ofTierwise } from "./answers.js";
import * as contenders from "./contenders.js";

let frames = [];

async function camera({ width, height }) {
  return navigator.mediaDevices.getUserMedia({ video: { width, height } });
}

export async function tierwise(setup) {
  const frame = await contenders.filmFrame(setup.film);
  const infer = await contenders.tierwise(setup);
  const still = ofTierwise(setup.recipe, await infer(frame));
  await agent.configure({ variant: null, ...setup.config });
  agent.addEventListener("result", ({ detail }) =>
    frames.push({
      at: performance.now(),
      ms: detail.latencyMs,
      found: detail.predictions.length,
      carried: Boolean(detail.carried),
      detected: Boolean(detail.timings.stages?.model),
      variant: detail.plan.variant,
      limit: detail.objectLimit,
    }),
  );
  await agent.watch(await camera(frame));
  return { still, backend: agent.plan.backend };
}

export async function mediapipe(setup) {
  const frame = await contenders.filmFrame(setup.film);
  const answer = await contenders.mediapipe(setup);
  const still = ofMediapipe(setup.recipe, await answer(frame), frame);
  const video = Object.assign(document.createElement("video"), { muted: true });
  video.srcObject = await camera(frame);
  await video.play();
  video.requestVideoFrameCallback(async function onFrame() {
    const started = performance.now();
    const { landmarks } = await answer(video);
    const at = performance.now();
    frames.push({ at, ms: at - started, found: landmarks.length, carried: false });
    video.requestVideoFrameCallback(onFrame);
  });
  return { still };
}

/** The frames that end in the next seconds, with `at` counted from now. */
export async function record({ seconds }) {
  const started = performance.now();
  frames = [];
  await new Promise((resolve) => setTimeout(resolve, 1000 * seconds));
  return frames.map((frame) => ({ ...frame, at: frame.at - started }));
}
