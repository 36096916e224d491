// The runtime worker: a thin proxy for one onnxruntime-web session. It knows nothing of plans.
// `tierwise build` bundles it once for each build of onnxruntime-web.
import * as ort from "onnxruntime-web";
import { Channel } from "../shared/channel.js";
import { download } from "../shared/download.js";
import { TierwiseError, toPlain } from "../shared/errors.js";
import { written } from "../shared/files.js";

/** @typedef {import("../shared/download.js").SizedFile} SizedFile */
/** @typedef {Record<string, { type: any, dims: readonly number[], data: any }>} Tensors */
/**
 * @typedef {object} Order
 * @property {MessagePort} port To Python, which may not be up yet.
 * @property {string} base
 * @property {string} [modelsUrl]
 * @property {{ wasm: SizedFile | null, model: SizedFile, threads: number,
 *   options: ort.InferenceSession.SessionOptions }} load
 * @property {{ name: string, type: string, dims: number[] }} [input] To warm up with.
 */

const STORAGE_AND_COPY_TARGET = 0x88;
const GZIP_MARK = 0x1f;

// onnxruntime starts its threads from this same script, under another name.
if (self.name === "tierwise-runtime") self.onmessage = ({ data }) => serve(data);

/** @param {Order} order */
function serve({ port, load: { wasm, model, threads, options }, input, ...places }) {
  /** @type {ort.InferenceSession} */
  let session;
  /** @type {any} */
  let device;
  /** @type {Record<string, ort.Tensor>} A captured graph reads from the same buffers each time. */
  const resident = {};
  let isAwaited = false;
  const webglContexts = trackWebglContexts();
  const agent = new Channel(port, { ready, run }, "runtime_error");
  self.onerror = (message) => agent.notify("died", toPlain(message, "runtime_crashed"));
  const created = create().then(warmUp).then(written);
  created.catch(() => {}); // `ready` reports it

  async function create() {
    const load = (/** @type {string} */ stage, /** @type {SizedFile} */ file) =>
      download(file, places, (loaded) => {
        postMessage({ stage, file, loaded });
        if (isAwaited) agent.notify("progress");
      });
    const [binary, graph] = await Promise.all([
      wasm && load("runtime", wasm).then(unzipped),
      load("model", model),
    ]);
    ort.env.logLevel = "error";
    // The path is never fetched, but without one the loader cannot start from a blob URL.
    if (binary) Object.assign(ort.env.wasm, { wasmBinary: binary, wasmPaths: { wasm: "unused" } });
    ort.env.wasm.numThreads = threads;
    session = await ort.InferenceSession.create(graph, options);
    ort.env.wasm.wasmBinary = undefined;
    if (/** @type {any} */ (options).executionProviders[0].name === "webgpu") {
      device = await ort.env.webgpu.device;
      device.lost.then(() => agent.notify("died", toPlain(gpuLost(), "")));
    }
  }

  // A first run compiles what it touches, and takes several times as long as the next.
  async function warmUp() {
    await new Promise((resolve) => setTimeout(resolve)); // lets a waiting `ready` in
    if (!input || isAwaited) return;
    const { name, type, dims } = input;
    const data = new (type === "uint8" ? Uint8Array : Float32Array)(dims.reduce((a, b) => a * b));
    await run({ [name]: { type, dims, data } });
  }

  async function ready() {
    isAwaited = true;
    await created;
  }

  /**
   * The inputs go back too, so that their buffers serve again.
   * @param {Tensors} inputs
   */
  async function run(inputs) {
    const feeds = Object.entries(inputs).map(([name, tensor]) => [name, feed(name, tensor)]);
    const results = await session.run(Object.fromEntries(feeds)).finally(() => {
      // A lost WebGL context raises nothing; it answers with zeros.
      if (webglContexts.some((gl) => gl.isContextLost())) throw gpuLost();
    });
    /** @type {Tensors} */
    const outputs = {};
    for (const [name, tensor] of Object.entries(results)) {
      outputs[name] = { type: tensor.type, dims: tensor.dims, data: await tensor.getData() };
    }
    return { outputs, spent: Object.values(inputs).map(({ data }) => data) };
  }

  /**
   * @param {string} name
   * @param {Tensors[string]} tensor
   */
  function feed(name, { type, dims, data }) {
    if (!options.enableGraphCapture) return new ort.Tensor(type, data, dims);
    const size = 16 * Math.ceil(data.byteLength / 16);
    resident[name] ??= ort.Tensor.fromGpuBuffer(
      device.createBuffer({ size, usage: STORAGE_AND_COPY_TARGET }),
      { dataType: type, dims },
    );
    device.queue.writeBuffer(resident[name].gpuBuffer, 0, data);
    return resident[name];
  }
}

/** onnxruntime keeps its WebGL context private, so it is caught as it is made. */
function trackWebglContexts() {
  /** @type {WebGLRenderingContext[]} */
  const contexts = [];
  const prototype = /** @type {any} */ (OffscreenCanvas.prototype);
  const { getContext } = prototype;
  prototype.getContext = function (/** @type {unknown[]} */ ...parameters) {
    const context = getContext.apply(this, parameters);
    if (context?.drawArrays) contexts.push(context);
    return context;
  };
  return contexts;
}

/**
 * A build that is over some hosts' size limit is pinned in its gzipped form.
 * @param {import("../shared/files.js").Bytes} bytes
 */
async function unzipped(bytes) {
  if (bytes[0] !== GZIP_MARK) return bytes;
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"));
  return new Uint8Array(await new Response(stream).arrayBuffer());
}

function gpuLost() {
  return new TierwiseError("gpu_lost", "the GPU was lost");
}
