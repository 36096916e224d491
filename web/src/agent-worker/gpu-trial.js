// Lets Python try the shader on a GPU device that belongs to this worker. If a browser cannot share
// pictures with WebGPU, trying can destroy every device of the thread. That is harmless here,
// because no GPU plan runs on this thread.
import { readBack } from "../shared/gpu-buffers.js";
import { SessionGpu } from "../shared/session-gpu.js";

/** @param {GPUPowerPreference} powerPreference */
export async function openGpuTrial(powerPreference) {
  const adapter = await navigator.gpu.requestAdapter({ powerPreference });
  if (!adapter) throw new Error("There is no WebGPU adapter.");
  const device = await adapter.requestDevice();
  const gpu = new SessionGpu(device);
  return {
    /**
     * @param {VideoFrame} frame
     * @param {Float32Array<ArrayBuffer>} order
     * @param {Float32Array<ArrayBuffer>} corrections
     */
    async warp(frame, order, corrections) {
      const dims = [order[7], order[3], 3];
      const { buffer, isFilled } = gpu.warped("", { dims, frame, order, corrections });
      await isFilled;
      return new Float32Array(await readBack(device, buffer, 4 * dims[0] * dims[1] * dims[2]));
    },
    close: () => device.destroy(),
  };
}
