// A GPU can take as long to answer as Python takes to start, so it is asked first. Python's probe
// reads the answer, and decides how long to wait for it.

const STEP = { name: "probe:webgpu", timeoutMs: 10_000 };

/** @type {Promise<GPUAdapter | null | undefined> | undefined} */
let asking;

/**
 * @param {import("./start-python.js").Announce} announce
 * @param {string[]} hungSteps
 */
export function askForAdapter(announce, hungSteps) {
  if (hungSteps.includes(STEP.name)) return;
  announce(STEP);
  triedAdapter().catch(() => {});
  announce(null);
}

/** Resolves once the adapter has given a device. */
export async function triedAdapter() {
  asking ??= navigator.gpu
    ?.requestAdapter({ powerPreference: "high-performance" })
    .then(async (adapter) => {
      (await adapter?.requestDevice())?.destroy();
      return adapter;
    });
  return asking;
}
