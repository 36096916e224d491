// Times a compiled model on one thread and on two.
import { compiled } from "./recipes/runtimes.js";
import { byTurns, noise } from "./turns.js";

self.onmessage = async ({ data: job }) => {
  const on = (threads) => compiled({ ...job, shape: job.dims, module: job.relaxed, threads });
  postMessage(await byTurns({ one_thread: await on(1), two_threads: await on(2) }, noise(job.dims)));
};
