// The calls of `infer()`: each holds its picture until Python has answered. They queue here, because
// a worker that is busy with one call cannot tell how long the next has waited.
import { isBlob } from "../shared/channel.js";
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
  /** @type {Promise<unknown>} */
  #lastTurn = Promise.resolve();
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
    return abortable(signal, () => this.#infer(source, signal));
  }

  /**
   * @param {Source} source
   * @param {AbortSignal} [signal]
   */
  async #infer(source, signal) {
    const timestamp = performance.now();
    if (this.#pending === MOST_PENDING_CALLS) {
      const problem = `${MOST_PENDING_CALLS} calls of infer() are waiting. Await some first.`;
      throw new TierwiseError("busy", problem);
    }
    const mustWait = this.#pending++ > 0;
    /** @param {boolean} mustBeOpaque */
    const hold = (mustBeOpaque) => {
      // Two snapshots of a canvas share its pixels, where a copy of one would not.
      const wanted = "getContext" in Object(source) ? [source, source] : [source];
      return Promise.all(wanted.map((one) => snapshot(one, mustBeOpaque)));
    };
    // Chromium darkens the translucent pixels of a bitmap that is wrapped in a VideoFrame, so
    // Python refuses those.
    const mayWrap = source instanceof ImageBitmap;
    const held = hold(mayWrap);
    const turn = Promise.allSettled([held, this.#lastTurn]).then(async () => {
      const call = { timestamp, queuedMs: mustWait ? performance.now() - timestamp : 0 };
      return this.#ask(await held, { ...call, mustBeOpaque: mayWrap }, signal).catch(
        async (error) => {
          if (!isOurs(error) || error.code !== "translucent") throw error;
          return this.#ask(await hold(false), { ...call, mustBeOpaque: false }, signal);
        },
      );
    });
    this.#lastTurn = turn.catch(() => {}).then(() => {});
    try {
      const result = await turn;
      return this.#publish({ ...result, frame: { ...result.frame, timestamp } }, timestamp);
    } catch (error) {
      throw await unreadable(error, source);
    } finally {
      this.#pending--;
    }
  }

  /**
   * @param {import("./snapshot.js").Snapshot[]} pictures They are released.
   * @param {Omit<Infer, "source" | "isFile">} call
   * @param {AbortSignal} [signal]
   */
  async #ask([held, ...spares], call, signal) {
    try {
      return await this.#running.call("infer", async () => {
        signal?.throwIfAborted();
        return { ...call, isFile: isBlob(held), source: spares.pop() ?? (await copyOf(held)) };
      });
    } finally {
      for (const picture of [held, ...spares]) release(picture);
    }
  }
}
