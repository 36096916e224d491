// The sessions of one worker, by name. They last as long as it does.
import { TierwiseError } from "../shared/errors.js";
import { warped } from "./frame-inputs.js";
import { runOnGpu } from "./gpu-run.js";
import { reduced } from "./reductions.js";

/** @import { Bytes } from "../shared/files.js" */
/** @import { Run, RunReply, Tensor } from "../shared/messages.js" */
/** @import { GpuTensor, SessionGpu } from "../shared/session-gpu.js" */
/** @typedef {Record<string, Tensor>} Tensors */
/** @typedef {(name: string, output: GpuTensor) => Promise<boolean>} Keep Whether it needs no read-back. */
/**
 * @typedef {object} Session
 * @property {(inputs: Record<string, Tensor | GpuTensor>, wanted?: string[], keep?: Keep) =>
 *   Promise<Tensors>} run Without `wanted`, it gives every output.
 * @property {SessionGpu} [gpu] If it runs on WebGPU.
 */
/**
 * @callback OpenSession
 * @param {Bytes} model An ONNX file, or the weights of `module`.
 * @param {Record<string, unknown>} options
 * @param {Bytes} [module]
 * @returns {Promise<Session>}
 */

export class Sessions {
  /** @type {Map<string, Session>} */
  #byName = new Map();
  /** @type {Promise<unknown>} */
  #lastTurn = Promise.resolve();

  /**
   * @param {string} name
   * @param {() => Promise<Session>} open
   */
  add(name, open) {
    return this.#inTurn(async () => {
      if (this.#byName.has(name)) throw refusal(`a session named "${name}" is open already`);
      this.#byName.set(name, await open());
    });
  }

  /**
   * @param {Run} request
   * @returns {Promise<RunReply | null>}
   */
  run(request) {
    return this.#inTurn(() => {
      const session = this.#byName.get(request.session);
      if (!session) throw refusal(`no session named "${request.session}" is open`);
      const run = () => this.#run(session, request);
      return session.gpu ? session.gpu.failingOnErrors(run) : run();
    }).finally(() => {
      for (const { frame } of Object.values(request.frames ?? {})) frame.close();
    });
  }

  /**
   * @param {Session} session
   * @param {Run} request
   */
  async #run(session, request) {
    const { inputs, frames = {}, outputs: wanted, reduction } = request;
    if (request.gpu) return runOnGpu(session, request);
    const began = performance.now();
    const tensors = { ...inputs };
    for (const [key, input] of Object.entries(frames)) {
      const tensor = await warped(input);
      if (!tensor) return null;
      tensors[key] = tensor;
    }
    const warpMs = performance.now() - began;
    const whole = await session.run(tensors, wanted);
    const outputs = reduction ? reduced(whole, reduction) : whole;
    const spent = Object.values(inputs).map(({ data }) => data);
    return { outputs, spent, warpMs };
  }

  /**
   * Sessions share their runtime, which does one thing at a time.
   * @template T
   * @param {() => Promise<T>} work
   */
  #inTurn(work) {
    const turn = this.#lastTurn.then(work);
    this.#lastTurn = turn.catch(() => {});
    return turn;
  }
}

/** @param {string} problem */
function refusal(problem) {
  return new TierwiseError("runtime_error", problem);
}
