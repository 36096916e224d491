// The runtime worker for onnxruntime-web. `tierwise build` bundles it once for each of its builds.
import * as ort from "onnxruntime-web";
import { TierwiseError } from "../shared/errors.js";
import { SessionGpu } from "../shared/session-gpu.js";
import { serve } from "./shell.js";
import { settleForSmallerMemory } from "./smaller-memory.js";

/** @import { Tensor } from "../shared/messages.js" */
/** @import { GpuTensor } from "../shared/session-gpu.js" */
/** @import { Tensors } from "./sessions.js" */
/** @typedef {ort.InferenceSession.SessionOptions & { executionProviders: { name: string }[] }} Options */

serve(({ binary, threads, onDeath }) => {
  const webglContexts = trackWebglContexts();
  settleForSmallerMemory();
  ort.env.logLevel = "error";
  ort.env.wasm.numThreads = threads;
  ort.env.webgpu.powerPreference = "high-performance"; // the adapter that was probed
  // The path is never fetched, but without one the loader cannot start from a blob URL.
  if (binary) Object.assign(ort.env.wasm, { wasmBinary: binary, wasmPaths: { wasm: "unused" } });
  binary = null; // the functions below would keep its megabytes alive

  return async (model, given) => {
    const options = /** @type {Options} */ (/** @type {unknown} */ (given));
    const [provider] = options.executionProviders;
    if (provider.name === "webnn") {
      // onnxruntime would make the context without the `accelerated` option.
      const context = await Object(navigator).ml.createContext(provider);
      context.lost?.then(() => onDeath(gpuLost()));
      Object.assign(provider, { context });
    }
    const session = await ort.InferenceSession.create(model, options);
    // onnxruntime finds what a context can do by trying it, so its errors so far mean nothing.
    for (const gl of webglContexts) while (gl.getError());
    ort.env.wasm.wasmBinary = undefined;
    if (provider.name !== "webgpu") return runnable(session, webglContexts);
    const device = await ort.env.webgpu.device;
    device.lost.then(() => onDeath(gpuLost()));
    return runnable(session, webglContexts, new SessionGpu(device), options.enableGraphCapture);
  };
});

/**
 * @param {ort.InferenceSession} session
 * @param {WebGLRenderingContext[]} webglContexts
 * @param {SessionGpu} [gpu]
 * @param {boolean} [isCaptured] Its graph then uses the same GPU buffers each time.
 * @returns {import("./sessions.js").Session}
 */
function runnable(session, webglContexts, gpu, isCaptured) {
  return {
    gpu,
    async run(inputs, wanted) {
      const feeds = Object.entries(inputs).map(([name, tensor]) => [
        name,
        inputOf(gpu && isCaptured && "data" in tensor ? gpu.uploaded(name, tensor) : tensor),
      ]);
      const results = await session
        .run(Object.fromEntries(feeds))
        .finally(() => webglContexts.forEach(requireNoError));
      /** @type {Tensors} */
      const outputs = {};
      try {
        for (const [name, tensor] of Object.entries(results)) {
          if (wanted && !wanted.includes(name)) continue;
          const data = /** @type {Tensor["data"]} */ (await tensor.getData());
          outputs[name] = { type: tensor.type, dims: [...tensor.dims], data };
        }
        return outputs;
      } finally {
        if (gpu && !isCaptured) for (const tensor of Object.values(results)) tensor.dispose();
      }
    },
  };
}

/** @param {Tensor | GpuTensor} tensor */
function inputOf(tensor) {
  const type = /** @type {ort.Tensor.GpuBufferDataTypes} */ (tensor.type);
  return "data" in tensor
    ? new ort.Tensor(type, /** @type {ort.Tensor.DataType} */ (tensor.data), tensor.dims)
    : ort.Tensor.fromGpuBuffer(tensor.buffer, { dataType: type, dims: tensor.dims });
}

/** onnxruntime keeps its WebGL context private, so it is caught as it is made. */
function trackWebglContexts() {
  /** @type {WebGLRenderingContext[]} */
  const contexts = [];
  OffscreenCanvas.prototype.getContext = new Proxy(OffscreenCanvas.prototype.getContext, {
    apply(getContext, canvas, parameters) {
      const context = Reflect.apply(getContext, canvas, parameters);
      if (context?.drawArrays) contexts.push(context);
      return context;
    },
  });
  return contexts;
}

/**
 * WebGL raises nothing when it is lost or refuses a command. It answers with zeros.
 * @param {WebGLRenderingContext} gl
 */
function requireNoError(gl) {
  if (gl.isContextLost()) throw gpuLost();
  const error = gl.getError();
  if (!error) return;
  throw new TierwiseError(
    "gpu_error",
    `the GPU refused a run: WebGL error 0x${error.toString(16)}`,
  );
}

function gpuLost() {
  return new TierwiseError("gpu_lost", "the GPU was lost");
}
