// Times each job's contenders in turns, and posts the times back. It needs no driver, so any browser
// can run it.
import { compiled, litert, wasm } from "./recipes/runtimes.js";
import { byTurns, noise } from "./turns.js";

async function timesOf(job) {
  const { dims: shape, weights } = job;
  const runs = {
    relaxed: await compiled({ ...job, shape, weights, module: job.relaxed }),
    plain: await compiled({ ...job, shape, weights, module: job.plain }),
  };
  if (job.litert) runs.litert = await litert({ shape, model: job.litert });
  for (const kind of ["fp32", "int8"]) {
    if (job[kind]) runs[kind] = await wasm({ shape, model: job[kind] });
  }
  const input = noise(shape);
  await requireAlike(job.name, runs, input);
  return { ...(await byTurns(runs, input)), ...(job.hasThreads && (await inWorker(job))) };
}

/** No time counts for a wrong answer. int8 is left out, since its answers to noise may differ. */
async function requireAlike(name, { relaxed, int8, ...others }, input) {
  const size = (values) => Math.sqrt(values.reduce((sum, value) => sum + value * value, 0));
  const ours = size(await relaxed(input));
  for (const [way, run] of Object.entries(others)) {
    const theirs = size(await run(input));
    if (!(Math.abs(ours - theirs) <= 0.01 * ours + 0.01)) throw new Error(`${name} differs on ${way}`);
  }
}

/** A page's own thread may not wait for other threads. */
function inWorker(job) {
  const worker = new Worker("bare-threads.js", { type: "module" });
  worker.postMessage(job);
  return new Promise((resolve, reject) => {
    worker.onmessage = ({ data }) => resolve(data);
    worker.onerror = ({ message }) => reject(new Error(message));
  }).finally(() => worker.terminate());
}

let times = {};
try {
  for (const job of await (await fetch("/jobs/jobs.json")).json()) times[job.name] = await timesOf(job);
} catch (error) {
  times = { error: `${error}` };
}
fetch("/times", { method: "POST", body: JSON.stringify(times) });
