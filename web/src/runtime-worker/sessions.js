// The sessions of one worker, by name. They last as long as it does. Python makes one call at a time.
import { TierwiseError } from "../shared/errors.js";
import { reduced } from "../shared/reductions.js";

/** @import { Bytes } from "../shared/files.js" */
/** @import { Run, RunReply, Tensor } from "../shared/messages.js" */
/** @import { GpuTensor, SessionGpu } from "../shared/session-gpu.js" */
/** @typedef {Record<string, Tensor>} Tensors */
/**
 * @typedef {object} Session
 * @property {(inputs: Record<string, Tensor | GpuTensor>, wanted?: string[]) =>
 *   Promise<Tensors>} run Without `wanted`, it gives every output.
 * @property {SessionGpu} [gpu] If it runs on WebGPU.
 */
/**
 * @callback OpenSession
 * @param {Bytes} model An ONNX file.
 * @param {Record<string, unknown>} options
 * @returns {Promise<Session>}
 */

export class Sessions {
  /** @type {Map<string, Session>} */
  #byName = new Map();

  /**
   * @param {string} name
   * @param {() => Promise<Session>} open
   */
  async add(name, open) {
    if (this.#byName.has(name)) throw refusal(`a session named "${name}" is open already`);
    this.#byName.set(name, await open());
  }

  /** @param {Run} request */
  async run(request) {
    try {
      const session = this.#byName.get(request.session);
      if (!session) throw refusal(`no session named "${request.session}" is open`);
      const run = () => runOn(session, request);
      return await (session.gpu ? session.gpu.failingOnErrors(run) : run());
    } finally {
      for (const { frame } of Object.values(request.frames)) frame.close();
    }
  }
}

/**
 * @param {Session} session
 * @param {Run} request
 * @returns {Promise<RunReply>}
 */
async function runOn(session, { inputs, frames, outputs: wanted, reduction }) {
  const gpu = /** @type {SessionGpu} */ (session.gpu);
  const warped = Object.fromEntries(
    Object.entries(frames).map(([name, input]) => [name, gpu.warped(name, input)]),
  );
  const whole = await session.run({ ...inputs, ...warped }, wanted);
  await Promise.all(Object.values(warped).map(({ isFilled }) => isFilled));
  const outputs = reduction ? reduced(whole, reduction) : whole;
  return { outputs, spent: Object.values(inputs).map(({ data }) => data) };
}

/** @param {string} problem */
function refusal(problem) {
  return new TierwiseError("runtime_error", problem);
}
