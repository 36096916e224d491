// What the tools that run models share: a job's inputs, and LiteRT.js under Node.
import { readFileSync } from "node:fs";
import { pathToFileURL } from "node:url";
import { setFlagsFromString } from "node:v8";

/** @typedef {{ type: keyof typeof ARRAYS, dims: number[], data: string }} Input */
/** @typedef {{ model: string, inputs: Record<string, Input> }} Job */
/** @typedef {{ script: string, binary: string }} LiteRtFiles */

const ARRAYS = {
  float32: Float32Array,
  uint8: Uint8Array,
  int32: Int32Array,
  int64: BigInt64Array,
};
const FIRST_NODE_WITH_RELAXED_SIMD = 21;

/** @param {Job} job */
export function readInputs({ inputs }) {
  const entries = Object.entries(inputs).map(([name, { type, dims, data }]) => {
    const { buffer } = new Uint8Array(readFileSync(data));
    return /** @type {const} */ ([name, { type, dims, data: new ARRAYS[type](buffer) }]);
  });
  return Object.fromEntries(entries);
}

/**
 * Starts the code that a release ships, on one thread.
 * @param {LiteRtFiles} files
 */
export async function startLiteRt({ script, binary }) {
  if (Number.parseInt(process.versions.node, 10) < FIRST_NODE_WITH_RELAXED_SIMD) {
    setFlagsFromString("--experimental-wasm-relaxed-simd");
  }
  Object.defineProperty(globalThis, "navigator", { value: {} });
  Object.assign(globalThis, { self: globalThis });
  /** @type {typeof import("../src/runtime-worker/litert-engine.js")} */
  const engine = await import(pathToFileURL(script).href);
  const open = engine.startLiteRt({ binary: readFileSync(binary), threads: 1, onDeath() {} });
  return (/** @type {string} */ model) => open(readFileSync(model), {});
}
