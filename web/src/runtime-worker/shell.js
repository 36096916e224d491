// What every runtime worker does, whatever its runtime: it downloads files, holds sessions by name
// and answers the agent. It knows nothing of plans.
import { Channel } from "../shared/channel.js";
import { EarlyFiles, free } from "../shared/download.js";
import { toPlain } from "../shared/errors.js";
import { ARRAYS } from "../shared/tensor-types.mjs";
import { Sessions } from "./sessions.js";

/** @import { Bytes } from "../shared/files.js" */
/** @import { AgentToRuntime, Open, RuntimeOrder, RuntimeToAgent, TensorShape, WarmUpInput } from "../shared/messages.js" */
/** @import { OpenSession } from "./sessions.js" */

/**
 * @callback StartRuntime What a runtime's file provides.
 * @param {{ binary: Bytes | null, threads: number, onDeath: (cause: Error) => void }} setup
 * @returns {OpenSession}
 */

const FIRST_SESSION = "main";
const GZIP_MARK = 0x1f;

/** @param {StartRuntime} startRuntime */
export function serve(startRuntime) {
  // A runtime may start its threads from this same script, under another name.
  if (self.name !== "tierwise-runtime") return;
  self.onmessage = ({ data }) => followOrder(data, startRuntime);
}

/**
 * The first session begins to load at once, since Python may not be up yet.
 * @param {RuntimeOrder} order
 * @param {StartRuntime} startRuntime
 */
function followOrder({ port, load, warmUp: input, files: likely, ...places }, startRuntime) {
  let isAwaited = false;
  /** @type {Channel<RuntimeToAgent, AgentToRuntime>} */
  const agent = new Channel(
    port,
    { ready, open, run: (run) => sessions.run(run) },
    "runtime_error",
  );
  /** @param {unknown} cause */
  const onDeath = (cause) => agent.notify("died", toPlain(cause, "runtime_crashed"));
  self.onerror = onDeath;

  const sessions = new Sessions();
  const files = new EarlyFiles(places, (progress) => {
    postMessage(progress);
    if (isAwaited) agent.notify("progress", null);
  });
  const wasm = fetchBinary();
  const runtime = wasm.then((binary) => startRuntime({ binary, threads: load.threads, onDeath }));
  // Only their downloads begin. Python says which sessions to open.
  files.begin(likely);
  const first = open({ ...load, session: FIRST_SESSION });
  // Emscripten would keep the binary for ever, though it has been compiled by now.
  first.then(async () => free((await wasm) ?? new Uint8Array())).catch(() => {});
  const warm = first.then(() => input && warmUp(input));
  warm.catch(() => {}); // `ready` reports it

  async function ready() {
    isAwaited = true;
    await warm;
  }

  /** @param {Open} request */
  async function open({ session, model, options }) {
    const [openSession, bytes] = await Promise.all([runtime, files.take(model, "model")]);
    await sessions.add(session, () => openSession(bytes, options));
  }

  /**
   * A first run compiles what it touches, and takes several times as long as the next.
   * @param {WarmUpInput} input
   */
  async function warmUp({ name, type, dims, state }) {
    await new Promise((resolve) => setTimeout(resolve)); // lets a waiting `ready` in
    if (isAwaited) return;
    const shapes = Object.entries({ [name]: { type, dims }, ...state });
    const inputs = Object.fromEntries(shapes.map(([input, shape]) => [input, zeros(shape)]));
    await sessions.run({ session: FIRST_SESSION, inputs, frames: {} });
  }

  async function fetchBinary() {
    return load.wasm && unzipped(await files.take(load.wasm, "runtime"));
  }
}

/** @param {TensorShape} shape */
function zeros({ type, dims }) {
  const length = dims.reduce((product, side) => product * side, 1);
  return { type, dims, data: new ARRAYS[/** @type {keyof typeof ARRAYS} */ (type)](length) };
}

/**
 * A build that is over some hosts' size limit is pinned in its gzipped form.
 * @param {Bytes} bytes
 */
async function unzipped(bytes) {
  if (bytes[0] !== GZIP_MARK) return bytes;
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}
