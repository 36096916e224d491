import * as contenders from "./contenders.js";

const ROUNDS = 80;
const WARM_UP_ROUNDS = 20;

/** Times each of `runs` by turns, and gives the times by name. */
async function byTurns(runs) {
  const times = Object.fromEntries(Object.keys(runs).map((name) => [name, []]));
  for (let round = -WARM_UP_ROUNDS; round < ROUNDS; round++) {
    for (const [name, runOnce] of Object.entries(runs)) {
      await runOnce(); // lets the other contender's threads stop spinning
      const started = performance.now();
      await runOnce();
      if (round >= 0) times[name].push(performance.now() - started);
    }
  }
  return times;
}

export async function againstPeers(setup) {
  const frame = await contenders.catFrame();
  const runs = {};
  for (const name of setup.names) {
    const answer = await contenders[name](setup);
    runs[name] = () => answer(frame);
  }
  return byTurns(runs);
}

/** What each size of frame takes besides the model's run. */
export async function overheadBySize(setup) {
  await contenders.tierwise(setup);
  const overheads = { "720p": [], "4K": [] };
  const measured = (name, frame) => async () => {
    const { latencyMs, timings } = await agent.infer(frame);
    overheads[name].push(latencyMs - timings.runMs);
  };
  await byTurns({
    "720p": measured("720p", await contenders.catFrame()),
    "4K": measured("4K", await contenders.catFrame(3840, 2160)),
  });
  return Object.values(overheads).map((times) => times.slice(-ROUNDS));
}

export async function decodeTimes(setup) {
  await contenders.tierwise(setup);
  const frame = await contenders.catFrame();
  const results = [];
  await byTurns({ agent: async () => results.push(await agent.infer(frame)) });
  const kept = results.slice(-ROUNDS);
  return { ms: kept.map(({ timings }) => timings.decodeMs), found: kept[0].predictions.length };
}

export async function rates(setup) {
  const bare = await contenders.bare(setup);
  await contenders.tierwise(setup);
  return ratesByTurns(bare, 9, 3_000);
}

/** Frames a second of `watch()` and of bare runs, by turns, with the camera on throughout. */
export async function ratesByTurns(bare, rounds, turnMs) {
  let ends = [];
  const latencies = [];
  agent.addEventListener("result", ({ detail }) => {
    ends.push(performance.now());
    latencies.push(detail.latencyMs);
  });
  const rate = () => (1000 * (ends.length - 1)) / (ends.at(-1) - ends[0]);
  const fps = { tierwise: [], bare: [] };
  await agent.watch();
  for (let round = -1; round < rounds; round++) {
    ends = [];
    await agent.resume();
    await new Promise((resolve) => setTimeout(resolve, turnMs));
    await agent.pause();
    if (round >= 0) fps.tierwise.push(rate());
    ends = [];
    for (const end = performance.now() + turnMs; performance.now() < end; ) {
      await bare();
      ends.push(performance.now());
    }
    if (round >= 0) fps.bare.push(rate());
  }
  return { fps, latencies };
}
