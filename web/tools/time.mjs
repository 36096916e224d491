// Usage: node time.mjs TOOLCHAIN JOBS OUT. Times each model on WebAssembly, taking turns with the
// first model. Writes each model's best time as a multiple of the first model's, or the reason why
// it does not run.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import { setFlagsFromString } from "node:v8";
import { ARRAYS } from "../src/shared/tensor-types.mjs";

/** @typedef {{ type: keyof typeof ARRAYS, dims: number[], data: string }} Input */
/** @typedef {{ model: string, inputs: Record<string, Input> }} Job */

// A page's hot code is optimised within seconds. Here it is optimised before its first run.
setFlagsFromString("--no-liftoff");
const [toolchain, jobsFile, out] = process.argv.slice(2);
/** @type {typeof import("onnxruntime-web")} */
const ort = createRequire(join(toolchain, "package.json"))("onnxruntime-web");
ort.env.wasm.numThreads = 1;

/** @type {{ jobs: Job[], allowances: number[] }} */
const { jobs, allowances } = JSON.parse(readFileSync(jobsFile, "utf8"));
const yardstick = await open(jobs[0]);
const times = [];
for (const job of jobs.slice(1)) times.push(await ratio(job).catch(String));
writeFileSync(out, JSON.stringify(times));

/** @param {Job} job */
async function ratio(job) {
  const { runMs, session } = await open(job);
  let [own, other, spent] = [Infinity, Infinity, 0];
  for (const allowance of allowances) {
    if (spent >= allowance) break;
    const pair = [await runMs(), await yardstick.runMs()];
    [own, other] = [Math.min(own, pair[0]), Math.min(other, pair[1])];
    spent += pair[0] + pair[1];
  }
  await session.release();
  return own / other;
}

/** @param {Job} job */
async function open(job) {
  const session = await onOnnxRuntime(job);
  await session.run();

  async function runMs() {
    const [started, before] = [performance.now(), process.cpuUsage()];
    await session.run();
    const [wall, { user, system }] = [performance.now() - started, process.cpuUsage(before)];
    // Time spent waiting for a core does not count, where the clock is fine enough to tell.
    return process.platform === "win32" ? wall : Math.min(wall, (user + system) / 1000);
  }
  return { runMs, session };
}

/** @param {Job} job */
async function onOnnxRuntime(job) {
  const model = readFileSync(job.model);
  const session = await ort.InferenceSession.create(model, { logSeverityLevel: 4 });
  /** @type {Record<string, import("onnxruntime-web").Tensor>} */
  const feeds = {};
  for (const [name, { type, dims, data }] of Object.entries(job.inputs)) {
    const { buffer } = new Uint8Array(readFileSync(data));
    feeds[name] = new ort.Tensor(type, new ARRAYS[type](buffer), dims);
  }
  return { run: () => session.run(feeds), release: () => session.release() };
}
