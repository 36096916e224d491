// Runs models that `tierwise build` has compiled. A module says where its weights and its tensors
// lie, so this file knows no operator.
import { free } from "../shared/download.js";
import { ARRAYS } from "./tensor-types.mjs";

/** @import { Bytes } from "../shared/files.js" */
/** @import { Tensor, TensorShape } from "../shared/messages.js" */
/** @import { Session } from "./sessions.js" */
/** @typedef {TensorShape & { at: number }} Place */
/**
 * @typedef {object} Description
 * @property {number} pages
 * @property {{ at: number }} weights
 * @property {Record<string, Place>} inputs
 * @property {Record<string, Place>} outputs
 */
/** @typedef {{ module: WebAssembly.Module, memory: WebAssembly.Memory }} Program */

const HELPER = "tierwise-helper";

if (self.name === HELPER) self.onmessage = ({ data }) => help(data).catch(reportError);

/** @type {import("./shell.js").StartRuntime} */
export function startCompiled({ threads, onDeath }) {
  return (weights, _, code) => open(weights, /** @type {Bytes} */ (code), threads, onDeath);
}

/**
 * @param {Bytes} weights
 * @param {Bytes} code
 * @param {number} threads
 * @param {(cause: Error) => void} onDeath
 */
async function open(weights, code, threads, onDeath) {
  const module = await WebAssembly.compile(code);
  const [section] = WebAssembly.Module.customSections(module, "tierwise");
  /** @type {Description} */
  const description = JSON.parse(new TextDecoder().decode(section));
  const { pages } = description;
  const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
  const helpers = Array.from({ length: threads - 1 }, () => hire({ module, memory }, onDeath));
  const { prepare, run } = await instantiate({ module, memory });
  new Uint8Array(memory.buffer).set(weights, description.weights.at);
  free(weights);
  prepare();
  await Promise.all(helpers);
  return runnable(run, memory, description);
}

/**
 * @param {() => void} run
 * @param {WebAssembly.Memory} memory
 * @param {Description} description
 * @returns {Session}
 */
function runnable(run, { buffer }, { inputs: inputPlaces, outputs: outputPlaces }) {
  /** @param {Place} place */
  const view = ({ type, dims, at }) => {
    const length = dims.reduce((product, side) => product * side, 1);
    return new ARRAYS[/** @type {"float32" | "uint8"} */ (type)](buffer, at, length);
  };
  return {
    async run(inputs, wanted = Object.keys(outputPlaces)) {
      for (const [name, place] of Object.entries(inputPlaces)) {
        const { type, dims, data } = /** @type {Tensor} */ (inputs[name]);
        if (`${type} ${dims}` !== `${place.type} ${place.dims}`) {
          throw new Error(`"${name}" was compiled as ${place.type} [${place.dims}]`);
        }
        view(place).set(/** @type {Float32Array} */ (data));
      }
      run();
      const outputs = wanted.map((name) => {
        const { type, dims } = outputPlaces[name];
        return [name, { type, dims, data: view(outputPlaces[name]).slice() }];
      });
      return Object.fromEntries(outputs);
    },
  };
}

/** @param {Program} program */
async function instantiate({ module, memory }) {
  const { exports } = await WebAssembly.instantiate(module, { tierwise: { memory } });
  return /** @type {Record<"prepare" | "run" | "help", () => void>} */ (exports);
}

/**
 * Starts a thread from this same script. It ends with this worker.
 * @param {Program} program
 * @param {(cause: Error) => void} onDeath
 */
function hire(program, onDeath) {
  return new Promise((resolve) => {
    const helper = new Worker(import.meta.url, { type: "module", name: HELPER });
    helper.onmessage = resolve;
    helper.onerror = ({ message }) => onDeath(new Error(message ?? "a thread could not start"));
    helper.postMessage(program);
  });
}

/** @param {Program} program */
async function help(program) {
  const exports = await instantiate(program);
  postMessage(null);
  exports.help();
}
