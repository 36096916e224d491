// The runtime worker for onnxruntime-web. `tierwise build` bundles it once for each of its builds.
import * as ort from "onnxruntime-web";
import { TierwiseError } from "../shared/errors.js";
import { serve } from "./shell.js";

/** @import { Tensor } from "../shared/messages.js" */
/** @import { Tensors } from "./sessions.js" */
/** @typedef {ort.InferenceSession.SessionOptions & { executionProviders: { name: string }[] }} Options */
/** @typedef {(name: string, tensor: Tensor) => ort.Tensor} MakeInput */

// A graph may copy an input as it is, as Identity and Reshape do.
const STORAGE_AND_COPIES = 0x8c;

serve(({ binary, threads, onDeath }) => {
  const webglContexts = trackWebglContexts();
  ort.env.logLevel = "error";
  ort.env.wasm.numThreads = threads;
  // The path is never fetched, but without one the loader cannot start from a blob URL.
  if (binary) Object.assign(ort.env.wasm, { wasmBinary: binary, wasmPaths: { wasm: "unused" } });
  binary = null; // the functions below would keep its megabytes alive

  return async (model, given) => {
    const options = /** @type {Options} */ (/** @type {unknown} */ (given));
    const session = await ort.InferenceSession.create(model, options);
    ort.env.wasm.wasmBinary = undefined;
    /** @type {MakeInput} */
    let makeInput = plainInput;
    if (options.executionProviders[0].name === "webgpu") {
      const device = await ort.env.webgpu.device;
      device.lost.then(() => onDeath(gpuLost()));
      if (options.enableGraphCapture) makeInput = residentInputs(device);
    }
    return runnable(session, makeInput, webglContexts);
  };
});

/**
 * @param {ort.InferenceSession} session
 * @param {MakeInput} makeInput
 * @param {WebGLRenderingContext[]} webglContexts
 * @returns {import("./sessions.js").Session}
 */
function runnable(session, makeInput, webglContexts) {
  return {
    async run(inputs, wanted) {
      const feeds = Object.entries(inputs).map(([name, tensor]) => [name, makeInput(name, tensor)]);
      const results = await session.run(Object.fromEntries(feeds)).finally(() => {
        // A lost WebGL context raises nothing; it answers with zeros.
        if (webglContexts.some((gl) => gl.isContextLost())) throw gpuLost();
      });
      /** @type {Tensors} */
      const outputs = {};
      for (const [name, tensor] of Object.entries(results)) {
        if (wanted && !wanted.includes(name)) continue;
        const data = /** @type {Tensor["data"]} */ (await tensor.getData());
        outputs[name] = { type: tensor.type, dims: [...tensor.dims], data };
      }
      return outputs;
    },
  };
}

/** @type {MakeInput} */
function plainInput(_, { type, dims, data }) {
  return new ort.Tensor(
    /** @type {ort.Tensor.Type} */ (type),
    /** @type {ort.Tensor.DataType} */ (data),
    dims,
  );
}

/**
 * A captured graph reads from the same GPU buffers each time.
 * @param {Awaited<typeof ort.env.webgpu.device>} device
 * @returns {MakeInput}
 */
function residentInputs(device) {
  /** @type {Record<string, ort.Tensor>} */
  const resident = {};
  return (name, { type, dims, data }) => {
    const size = 16 * Math.ceil(data.byteLength / 16);
    resident[name] ??= ort.Tensor.fromGpuBuffer(
      device.createBuffer({ size, usage: STORAGE_AND_COPIES }),
      { dataType: /** @type {ort.Tensor.GpuBufferDataTypes} */ (type), dims },
    );
    device.queue.writeBuffer(resident[name].gpuBuffer, 0, data);
    return resident[name];
  };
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

function gpuLost() {
  return new TierwiseError("gpu_lost", "the GPU was lost");
}
