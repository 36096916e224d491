import { ratesByTurns } from "../frame.js";
import { ofMediapipe, ofTierwise } from "./answers.js";
import * as contenders from "./contenders.js";

const QUIET_MS = 1_500;
const SETTLE_MS = 20;

/** Every contender gets each frame of the film in turn. A turn gives its time and its answer. */
export async function byTurns(setup) {
  const turns = {
    tierwise: await (setup.recipe === "selfie" ? inferring : watching)(setup),
    mediapipe: await mediapipe(setup, (_, pixels) => pixels),
    mediapipe_scaled: await mediapipe(setup, contenders.scaler(setup.recipe)),
  };
  const { backend } = agent.plan;
  const names = Object.keys(turns);
  const runs = Object.fromEntries(names.map((name) => [name, []]));
  for (let step = 0; step < setup.frames; step++) {
    const frame = await contenders.filmFrame(setup.film, step);
    for (const name of step % 2 ? names.toReversed() : names) runs[name].push(await turns[name](frame));
  }
  if (agent.plan.backend !== backend) throw new Error(`Tierwise left ${backend} while it was timed.`);
  return { runs, backend };
}

export async function rates(setup) {
  await contenders.tierwise(setup);
  const { backend } = agent.plan;
  const run = await contenders.bare({ ...setup, backend });
  const frame = await contenders.filmFrame(setup.film);
  return { ...(await ratesByTurns(() => run(frame), 5, 2_000)), backend };
}

/**
 * Lets the browser finish what the turn before has left, and collect this script's own garbage.
 * Those tasks would otherwise run in the time of whichever contender waits for a worker.
 */
async function settled() {
  await new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
  await new Promise((resolve) => requestIdleCallback(resolve));
}

async function timed(work, read) {
  await settled();
  const started = performance.now();
  const result = await work();
  return { ms: performance.now() - started, answer: read(result), timings: result.timings };
}

async function inferring(setup) {
  const infer = await contenders.tierwise(setup);
  return (frame) => timed(() => infer(frame), (result) => ofTierwise(setup.recipe, result));
}

/** Only `watch()` tracks subjects, so Tierwise watches a stream that shows one frame a turn. */
async function watching(setup) {
  // Keep the tracks alive through the other contenders' turns, or the detector would run again.
  await contenders.tierwise({ ...setup, config: { trackTimeoutMs: 60_000 } });
  const track = new MediaStreamTrackGenerator({ kind: "video" });
  const writer = track.writable.getWriter();
  const show = (frame) => writer.write(new VideoFrame(frame, { timestamp: 1000 * performance.now() }));
  const nextResult = () =>
    new Promise((resolve) => {
      const onResult = ({ detail }) => resolve({ detail, ms: performance.now() - detail.frame.timestamp });
      agent.addEventListener("result", onResult, { once: true });
    });

  // A video shows nothing until it has had a few frames.
  const first = await contenders.filmFrame(setup.film);
  const showing = setInterval(show, 100, first);
  await Promise.all([nextResult(), agent.watch(new MediaStream([track]))]);
  clearInterval(showing);
  const quiet = () => new Promise((resolve) => setTimeout(resolve, QUIET_MS));
  while (await Promise.race([nextResult(), quiet()]));

  return async (frame) => {
    await settled();
    const [{ detail, ms }] = await Promise.all([nextResult(), show(frame)]);
    return { ms, answer: ofTierwise(setup.recipe, detail), timings: detail.timings };
  };
}

/** MediaPipe reads `ImageData` faster than a canvas, so it gets the frame's pixels untimed. */
async function mediapipe(setup, prepare) {
  const answer = await contenders.mediapipe(setup);
  return (frame) => {
    const pixels = frame.getContext("2d").getImageData(0, 0, frame.width, frame.height);
    let given;
    return timed(
      () => answer((given = prepare(frame, pixels))),
      (result) => ofMediapipe(setup.recipe, result, frame, given),
    );
  };
}
