// A session's part of the GPU: the buffers of its inputs, and the shader that fills them.
import { TierwiseError } from "./errors.js";
import { checked, collectErrors, newBuffer } from "./gpu-buffers.js";
import { GpuWarp } from "./gpu-warp.js";

/** @import { FrameInput, Tensor, TensorShape } from "./messages.js" */
/** @typedef {TensorShape & { buffer: GPUBuffer }} GpuTensor */

export class SessionGpu {
  #device;
  /** @type {Map<string, GPUBuffer>} */
  #inputs = new Map();
  /** @type {GpuWarp | undefined} */
  #warp;

  /** @param {GPUDevice} device */
  constructor(device) {
    this.#device = device;
  }

  /**
   * A run whose commands were refused raises nothing, and reads back as zeros or as the last run.
   * @template T
   * @param {() => Promise<T>} run
   */
  async failingOnErrors(run) {
    const firstError = collectErrors(this.#device);
    const result = await run().catch(async (cause) => {
      await firstError();
      throw cause;
    });
    const error = await firstError();
    if (error) throw new TierwiseError("gpu_error", `the GPU refused a run: ${error.message}`);
    return result;
  }

  /**
   * @param {string} name
   * @param {Tensor} input
   * @returns {GpuTensor}
   */
  uploaded(name, { type, dims, data }) {
    const buffer = this.#bufferOf(name, data.byteLength);
    this.#device.queue.writeBuffer(buffer, 0, data);
    return { type, dims, buffer };
  }

  /**
   * The model's run can be queued at once. Its answer counts only if `isFilled` then resolves.
   * @param {string} name
   * @param {FrameInput} input
   * @returns {GpuTensor & { isFilled: Promise<void> }}
   */
  warped(name, input) {
    const { dims } = input;
    const buffer = this.#bufferOf(
      name,
      dims.reduce((product, side) => product * side, 4),
    );
    const isFilled = checked(this.#device, () => {
      this.#warp ??= new GpuWarp(this.#device);
      this.#warp.fill(buffer, input);
    });
    isFilled.catch(() => {}); // it is awaited later
    return { type: "float32", dims, buffer, isFilled };
  }

  /**
   * An input keeps its buffer, as a captured graph needs.
   * @param {string} name
   * @param {number} bytes
   */
  #bufferOf(name, bytes) {
    const key = `${name} ${bytes}`;
    const buffer = this.#inputs.get(key) ?? newBuffer(this.#device, bytes);
    this.#inputs.set(key, buffer);
    return buffer;
  }
}
