// The runtime worker: a thin proxy for one onnxruntime-web session. It knows nothing of plans.
// `tierwise build` bundles it once for each build of onnxruntime-web.
import * as ort from "onnxruntime-web";
import { Channel } from "../channel.js";
import { TierwiseError, toPlain } from "../errors.js";
import { fetchPinned } from "../files.js";

/** @typedef {import("../files.js").PinnedFile} PinnedFile */
/** @typedef {Record<string, { type: any, dims: readonly number[], data: any }>} Tensors */

// onnxruntime starts its threads from this same script, under another name.
if (self.name === "tierwise-runtime") self.onmessage = ({ data: port }) => serve(port);

/** @param {MessagePort} port */
function serve(port) {
  /** @type {ort.InferenceSession} */
  let session;
  const webglContexts = trackWebglContexts();
  const agent = new Channel(port, { create, run }, "runtime_error");
  self.onerror = (message) => agent.notify("died", toPlain(message, "runtime_crashed"));

  /**
   * @param {{ base: string, wasm: PinnedFile | null, model: PinnedFile, threads: number,
   *   options: ort.InferenceSession.SessionOptions }} request
   */
  async function create({ base, wasm, model, threads, options }) {
    const load = (/** @type {string} */ stage, /** @type {PinnedFile} */ file) =>
      fetchPinned(file, base, (loaded) => agent.notify("progress", { stage, file, loaded }));
    const [binary, graph] = await Promise.all([
      wasm && load("runtime", wasm),
      load("model", model),
    ]);
    ort.env.logLevel = "error";
    // The path is never fetched, but without one the loader cannot start from a blob URL.
    if (binary) Object.assign(ort.env.wasm, { wasmBinary: binary, wasmPaths: { wasm: "unused" } });
    ort.env.wasm.numThreads = threads;
    session = await ort.InferenceSession.create(graph, options);
    ort.env.wasm.wasmBinary = undefined;
    if (options.executionProviders?.includes("webgpu")) {
      const device = /** @type {any} */ (await ort.env.webgpu.device);
      device.lost.then(() => agent.notify("died", toPlain(gpuLost(), "")));
    }
  }

  /** @param {Tensors} inputs */
  async function run(inputs) {
    const feeds = mapValues(inputs, ({ type, data, dims }) => new ort.Tensor(type, data, dims));
    const outputs = await session.run(feeds).finally(() => {
      // A lost WebGL context raises nothing; it answers with zeros.
      if (webglContexts.some((gl) => gl.isContextLost())) throw gpuLost();
    });
    return mapValues(outputs, ({ type, dims, data }) => ({ type, dims, data }));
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

function gpuLost() {
  return new TierwiseError("gpu_lost", "the GPU was lost");
}

/**
 * @template From, To
 * @param {Record<string, From>} table
 * @param {(value: From) => To} convert
 */
function mapValues(table, convert) {
  return Object.fromEntries(Object.entries(table).map(([key, value]) => [key, convert(value)]));
}
