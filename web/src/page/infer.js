// The calls of `infer()`: each holds its picture until Python has answered.
import { abortable, isOurs, TierwiseError } from "../shared/errors.js";
import { copyOf, release, snapshot } from "./snapshot.js";
import { unreadable } from "./unreadable.js";

/** @import { Source } from "../index.js" */
/** @import { Infer } from "../shared/messages.js" */
/** @import { RunningRelease } from "./running-release.js" */
/** @import { TimedResult } from "./watch/feed.js" */

const MOST_PENDING_CALLS = 1_000;

/** @template Published */
export class InferCalls {
  #running;
  #publish;
  #lastId = 0;
  #pending = 0;

  /**
   * @param {RunningRelease} running
   * @param {(result: TimedResult, arrivedAt: number) => Published} publish
   */
  constructor(running, publish) {
    this.#running = running;
    this.#publish = publish;
  }

  /**
   * @param {Source} source
   * @param {AbortSignal} [signal]
   */
  infer(source, signal) {
    const id = ++this.#lastId;
    return abortable(
      signal,
      () => this.#infer(source, id, signal),
      () => this.#running.notify("abort", id),
    );
  }

  /**
   * @param {Source} source
   * @param {number} id
   * @param {AbortSignal} [signal]
   */
  async #infer(source, id, signal) {
    const timestamp = performance.now();
    if (this.#pending === MOST_PENDING_CALLS) {
      const problem = `${MOST_PENDING_CALLS} calls of infer() are waiting. Await some first.`;
      throw new TierwiseError("busy", problem);
    }
    /** @param {boolean} mustBeOpaque */
    const ask = (mustBeOpaque) => this.#ask(source, { id, timestamp, mustBeOpaque }, signal);
    // Chromium darkens the translucent pixels of a bitmap that is wrapped in a VideoFrame. Python
    // refuses those, but a user's script could come upon them too late for that.
    const mayWrap = source instanceof ImageBitmap && !this.#running.deployment.release.script;
    this.#pending++;
    try {
      const result = await ask(mayWrap).catch((error) => {
        if (isOurs(error) && error.code === "translucent") return ask(false);
        throw error;
      });
      return this.#publish({ ...result, frame: { ...result.frame, timestamp } }, timestamp);
    } catch (error) {
      throw await unreadable(error, source);
    } finally {
      this.#pending--;
    }
  }

  /**
   * @param {Source} source
   * @param {Omit<Infer, "source">} call
   * @param {AbortSignal} [signal]
   */
  async #ask(source, call, signal) {
    // Two snapshots of a canvas share its pixels, where a copy of one would not.
    const isCanvas = "getContext" in Object(source);
    const wanted = isCanvas ? [source, source] : [source];
    const [held, ...spares] = await Promise.all(
      wanted.map((one) => snapshot(one, call.mustBeOpaque)),
    );
    try {
      return await this.#running.call("infer", async () => {
        signal?.throwIfAborted();
        return { ...call, source: spares.pop() ?? (await copyOf(held)) };
      });
    } finally {
      for (const picture of [held, ...spares]) release(picture);
    }
  }
}
