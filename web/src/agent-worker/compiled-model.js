// Runs a model that `tierwise build` has compiled, on the agent's own thread. A module says where
// its weights and its tensors lie, so this file knows no operator.
import { free } from "../shared/download.js";
import { reduced } from "../shared/reductions.js";
import { ARRAYS } from "../shared/tensor-types.mjs";

/** @import { Bytes } from "../shared/files.js" */
/** @import { Tensor, TensorShape } from "../shared/messages.js" */
/** @typedef {Record<string, TensorShape & { at: number }>} Places */
/** @typedef {{ pages: number, weights: { at: number }, inputs: Places, outputs: Places }} Description */

// V8 collects garbage once this much more memory has been allocated outside its heap.
const ENOUGH_TO_COLLECT = 2 ** 26;

/** The further threads of one plan's models, and their memory. */
export class CompiledModels {
  /** @type {Worker[]} */
  #threads = [];
  #threadCount;
  #script;
  #onDeath;
  #bytes = 0;
  #isClosed = false;

  /**
   * @param {number} threads
   * @param {Bytes} script What each further thread runs.
   * @param {(message: string) => void} onDeath
   */
  constructor(threads, script, onDeath) {
    this.#threadCount = threads;
    this.#script = URL.createObjectURL(new Blob([script], { type: "text/javascript" }));
    this.#onDeath = onDeath;
  }

  /**
   * @param {Bytes} weights
   * @param {Bytes} code
   */
  async open(weights, code) {
    const module = await WebAssembly.compile(code);
    const [section] = WebAssembly.Module.customSections(module, "tierwise");
    const text = new TextDecoder().decode(section);
    /** @type {Description} */
    const description = JSON.parse(text);
    const { pages } = description;
    const memory = new WebAssembly.Memory({ initial: pages, maximum: pages, shared: true });
    this.#bytes += memory.buffer.byteLength;
    const { exports } = await WebAssembly.instantiate(module, { tierwise: { memory } });
    const { prepare, run } = /** @type {Record<string, () => void>} */ (exports);
    const length = this.#isClosed ? 0 : this.#threadCount - 1;
    const hired = Array.from({ length }, () => this.#hire({ module, memory }));
    new Uint8Array(memory.buffer).set(weights, description.weights.at);
    free(weights);
    prepare();
    await Promise.all(hired);
    const [inputs, outputs] = [description.inputs, description.outputs].map((places) =>
      tensorsAt(places, memory),
    );
    /** @param {string} order A reduction, as JSON. */
    const reduce = (order) => {
      const reduction = JSON.parse(order);
      const whole = { [reduction.output]: outputs[reduction.output] };
      const [[name, { type, dims, data }]] = Object.entries(reduced(whole, reduction));
      return [JSON.stringify([name, type, dims]), data];
    };
    return { description: text, inputs, outputs, run, reduce };
  }

  close() {
    this.#isClosed = true;
    for (const thread of this.#threads.splice(0)) thread.terminate();
    URL.revokeObjectURL(this.#script);
    // V8 does not count shared memory as a reason to collect garbage. It counts this, which is
    // never touched and so takes no room.
    setTimeout(() => new ArrayBuffer(Math.min(this.#bytes, ENOUGH_TO_COLLECT) * 2));
  }

  /** @param {{ module: WebAssembly.Module, memory: WebAssembly.Memory }} program */
  #hire(program) {
    return new Promise((resolve, reject) => {
      const thread = new Worker(this.#script, { type: "module", name: "tierwise-helper" });
      this.#threads.push(thread);
      thread.onmessage = resolve;
      thread.onerror = (event) => {
        event.preventDefault();
        const message = event.message ?? "a thread could not start";
        reject(new Error(message));
        if (!this.#isClosed) this.#onDeath(message);
      };
      thread.postMessage(program);
    });
  }
}

/**
 * @param {Places} places
 * @param {WebAssembly.Memory} memory
 * @returns {Record<string, Tensor>}
 */
function tensorsAt(places, { buffer }) {
  const tensors = Object.entries(places).map(([name, { type, dims, at }]) => {
    const length = dims.reduce((product, side) => product * side, 1);
    const data = new ARRAYS[/** @type {"float32" | "uint8"} */ (type)](buffer, at, length);
    return [name, { type, dims, data }];
  });
  return Object.fromEntries(tensors);
}
