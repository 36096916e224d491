// What the lab does inside a page, through the agent's public API alone.

const COLD_MS = 1_500;
const WARM_UP_FRAMES = 5;
const OTHER_PHOTOS = ["astronaut", "camera", "coffee"];
// A sustained figure is taken from this last share of the run, when heat has had its effect.
const SUSTAINED_SHARE = 0.2;
// An error about one of a release's files has its URL.
const FILE_URL = /:\/\/\S+\.[0-9a-f]{16}\./;

const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const percentile = (values, share) =>
  values.toSorted((a, b) => a - b)[Math.ceil(share * values.length) - 1];
const rounded = (ms) => Math.max(0.01, Math.round(ms * 100) / 100);

const served = ({ latencyMs, timings, carried = [] }) => ({ latencyMs, timings, carried });
const bitmapOf = async (url, size) => createImageBitmap(await (await fetch(url)).blob(), size);

let frame;

export async function usePicture(url) {
  frame = await bitmapOf(url);
}

/**
 * A stage runs only on what the previous stage finds, so a pipeline gets the photo that makes the
 * most stages run. `native_runs.py` chooses in the same way.
 */
async function choosePhoto(someAgent) {
  if (frame) return;
  const stagesOn = async (photo) => (await someAgent.infer(photo)).timings.stages;
  frame = await bitmapOf("/.photos/cat.jpg", { resizeWidth: 1280, resizeHeight: 720 });
  let most = await stagesOn(frame);
  for (const name of most ? OTHER_PHOTOS : []) {
    const photo = await bitmapOf(`/.photos/${name}.jpg`, { resizeHeight: 720 });
    const stages = await stagesOn(photo);
    if (Object.keys(stages).length > Object.keys(most).length) [frame, most] = [photo, stages];
  }
}

export async function hasGpu(backend) {
  if (backend === "webgl") return !!new OffscreenCanvas(1, 1).getContext("webgl2");
  return !!(await navigator.gpu?.requestAdapter());
}

/**
 * Counts the work that a worker does in a fixed time, to show the slow-down that inference gets.
 */
export function workerSpeed() {
  const source = `
    const rates = [0, 1, 2].map(() => {
      let rounds = 0, x = 1;
      for (const end = performance.now() + 150; performance.now() < end; rounds++)
        for (let i = 0; i < 20000; i++) x = Math.sqrt(x + i);
      return rounds + x * 0;
    });
    postMessage(Math.max(...rates));
    close();`;
  const worker = new Worker(URL.createObjectURL(new Blob([source])));
  return new Promise((resolve) => (worker.onmessage = ({ data }) => resolve(data)));
}

let startedAt = 0;
// `latencies` leaves out the frames whose result was carried forward.
const log = { results: [], latencies: [], changes: [], states: [], errors: [] };
// For each entry of `latencies`, a promise of the budget at that time. The budget changes with the
// tier, and when `setBudget` is called.
const budgets = [];
let budget;
const readBudget = async () => (await agent.explain()).config.budgetMs;

export function markStart() {
  startedAt = performance.now();
}

async function moreResults(count) {
  const goal = log.results.length + count;
  while (log.results.length < goal) {
    if (agent.state === "failed" || log.errors.length > 20) throw new Error(log.errors.at(-1));
    await sleep(10);
  }
}

export async function beginWatch() {
  const on = (name, act) => agent.addEventListener(name, ({ detail }) => act(detail));
  let tier;
  on("result", (result) => {
    if (result.plan.tier !== tier) [tier, budget] = [result.plan.tier, readBudget()];
    log.results.push(served(result));
    if (result.carried) return;
    log.latencies.push(result.latencyMs);
    budgets.push(budget);
  });
  on("plan", (change) => log.changes.push({ ...change, frame: log.latencies.length }));
  on("state", ({ state }) => log.states.push(state));
  on("error", ({ message }) => log.errors.push(message));
  const { plan, capabilities } = agent;
  await agent.watch();
  await moreResults(1);
  const afterMs = performance.now() - startedAt;
  // Read the budget now, before a tier's script can kill the agent.
  await budget;
  return { afterMs, plan, descriptor: capabilities };
}

/** A budget in proportion to this machine's pace, so that a script acts alike on every machine. */
export async function setBudget(factor) {
  await moreResults(15);
  // Other work on the machine only ever adds time, so the quickest frame tells its pace best.
  const budgetMs = Math.max(1, factor * Math.min(...log.latencies.slice(-10)));
  await agent.configure({ variant: agent.plan.variant, budgetMs });
  budget = budgetMs;
  await agent.configure({ variant: null });
}

export async function endWatch(afterMs) {
  await sleep(afterMs);
  for (let i = 0; window.awaitsRecovery && !log.states.includes("recovering") && i < 300; i++) {
    await sleep(100);
  }
  await moreResults(1);
  await agent.pause();
  agent.unwatch();
  const budgetMs = await readBudget();
  const ending = { plan: agent.plan, thermal: agent.capabilities.thermal, budgetMs };
  return { ...structuredClone(log), budgets: await Promise.all(budgets), ...ending };
}

/** A plan whose file did not arrive may well work, so it must not be taken for one that failed. */
function requireFiles(reasons) {
  const message = reasons.flatMap((text) => text.split("\n")).find((line) => FILE_URL.test(line));
  if (message) throw Object.assign(new Error(message), { code: "fetch_failed" });
}

async function plansOf(someAgent) {
  const { candidates, descriptor, config } = await someAgent.explain();
  requireFiles(candidates.map(({ reason }) => reason));
  const isWorthTiming = ({ status, backend }) =>
    status !== "rejected" &&
    (descriptor.backends[backend].software !== true || config.allowSoftwareGpu);
  return candidates
    .filter(isWorthTiming)
    .map(({ id, variant, backend, runtime, threads }) => {
      // Fix the number of threads, or tuning could change it, and so the plan, during the run.
      const settings = { threads: threads > 1 ? threads : config.threads };
      return { id, variant, backend, runtime, settings };
    })
    .sort((a, b) => a.id.localeCompare(b.id));
}

/** Resolves to whether the plan now serves. */
async function pin(someAgent, { variant, backend }, settings = {}) {
  try {
    await someAgent.configure({ variant, backends: [backend], ...settings });
  } catch ({ message }) {
    requireFiles([message]);
    return false;
  }
  return someAgent.state === "serving";
}

async function latenciesFor(milliseconds) {
  const latencies = [];
  const end = performance.now() + milliseconds;
  do latencies.push((await agent.infer(frame)).latencyMs);
  while (performance.now() < end);
  return latencies;
}

export async function listPlans(variants) {
  const plans = await plansOf(agent);
  await choosePhoto(agent);
  return [
    agent.capabilities,
    plans.filter((p) => !variants.length || variants.includes(p.variant)),
  ];
}

/** Lists this page's plans, and those that the device would have without COOP and COEP. */
export async function listPlansOfBothPages(variants) {
  const [descriptor, own] = await listPlans(variants);
  await agent.configure({ threads: 1 });
  const [, unthreaded] = await listPlans(variants);
  const isNew = ({ id, runtime }) => !own.some((p) => p.id === id && p.runtime === runtime);
  return [descriptor, [...own, ...unthreaded.filter(isNew)]];
}

/**
 * Warms a plan up for `warmUpMs`, and returns its p95 over `timedMs`. Returns null if that plan did
 * not serve to the end, as when threads fail and the agent goes on with a single thread.
 */
async function p95Of(plan, warmUpMs, timedMs) {
  if (!(await pin(agent, plan, plan.settings))) return null;
  if (warmUpMs) await latenciesFor(warmUpMs);
  const latencies = await latenciesFor(timedMs);
  const own = (await agent.explain()).candidates.find(({ id }) => id === plan.id);
  if (own?.serving) return rounded(percentile(latencies, 0.95));
  requireFiles([own?.reason ?? ""]);
  return null;
}

export function coldP95(plan) {
  return p95Of(plan, 0, COLD_MS);
}

export function sustainedP95(plan, seconds) {
  return p95Of(plan, 1000 * seconds * (1 - SUSTAINED_SHARE), 1000 * seconds * SUSTAINED_SHARE);
}

const rivals = [];

export async function startRivals(optionsOfEach) {
  for (const options of optionsOfEach) rivals.push(await Tierwise.start(options));
  await choosePhoto(rivals[0]);
  return plansOf(rivals[0]);
}

/** Each rival's run of a plan, or null where it cannot serve. They take turns, frame by frame. */
export async function race(plan, frames) {
  const runs = [];
  for (const rival of rivals) {
    const isUp = await pin(rival, plan);
    const serving = isUp && (await rival.explain()).candidates.find((c) => c.serving);
    runs.push(serving ? { variant: serving.variant, runtime: serving.runtime, results: [] } : null);
  }
  const entrants = [...runs.keys()].filter((index) => runs[index]);
  for (let round = -WARM_UP_FRAMES; round < frames; round++) {
    for (const index of entrants.reverse()) {
      const result = await rivals[index].infer(frame);
      if (round >= 0) runs[index].results.push(served(result));
    }
  }
  return runs;
}
