// Buffers on the GPU, and the errors that it reports only when asked.
import { TierwiseError } from "./errors.js";

// GPUBufferUsage is absent where there is no WebGPU, so its flags are given as numbers.
// A graph may copy an input as it is, as Identity and Reshape do.
const STORAGE_AND_COPIES = 0x8c;
const READABLE = 0x09;
const FOR_READING = 1;

/**
 * @param {GPUDevice} device
 * @param {number} bytes
 */
export function newBuffer(device, bytes) {
  return device.createBuffer({ size: 16 * Math.ceil(bytes / 16), usage: STORAGE_AND_COPIES });
}

/**
 * It also waits for all the work that was submitted before.
 * @param {GPUDevice} device
 * @param {GPUBuffer} buffer
 * @param {number} size
 */
export async function readBack(device, buffer, size) {
  const copy = device.createBuffer({ size, usage: READABLE });
  try {
    const commands = device.createCommandEncoder();
    commands.copyBufferToBuffer(buffer, 0, copy, 0, size);
    device.queue.submit([commands.finish()]);
    await copy.mapAsync(FOR_READING);
    return copy.getMappedRange().slice(0);
  } finally {
    copy.destroy();
  }
}

/**
 * Invalid commands raise nothing, and would leave the last frame's values in a buffer.
 * @template T
 * @param {GPUDevice} device
 * @param {() => T} work It is done before this returns.
 * @returns {Promise<Awaited<T>>}
 */
export async function checked(device, work) {
  const firstError = collectErrors(device);
  const done = (async () => work())();
  try {
    const [result, error] = await Promise.all([done, firstError()]);
    if (error) throw error;
    return result;
  } catch (error) {
    throw new TierwiseError("gpu_pixels", `${Object(error).message}`);
  }
}

/**
 * @param {GPUDevice} device
 * @returns {() => Promise<GPUError | undefined>} Stops collecting. It must be called once.
 */
export function collectErrors(device) {
  const kinds = /** @type {const} */ (["validation", "out-of-memory", "internal"]);
  for (const kind of kinds) device.pushErrorScope(kind);
  return async () => {
    const errors = await Promise.all(kinds.map(() => device.popErrorScope()));
    return errors.find((error) => error !== null);
  };
}

/**
 * @param {GPUDevice} device
 * @param {GPUComputePipeline} pipeline
 * @param {GPUBindingResource[]} resources In the order of their bindings.
 */
export function bindings(device, pipeline, resources) {
  const entries = resources.map((resource, binding) => ({ binding, resource }));
  return device.createBindGroup({ layout: pipeline.getBindGroupLayout(0), entries });
}
