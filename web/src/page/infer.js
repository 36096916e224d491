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
    // A VideoFrame refers to a bitmap's pixels, where a second bitmap would copy them.
    const isBitmap = source instanceof ImageBitmap;
    const held = snapshot(source, isBitmap);
    const turn = Promise.allSettled([held, this.#lastTurn]).then(async () => {
      const call = { timestamp, queuedMs: mustWait ? performance.now() - timestamp : 0 };
      let picture = await held;
      try {
        return await this.#ask(picture, call, isBitmap || picture instanceof ImageBitmap, signal);
      } catch (error) {
        // Chromium darkens the translucent pixels of a bitmap that is wrapped in a VideoFrame, so
        // Python refuses those.
        if (!isOurs(error) || error.code !== "translucent") throw error;
        if (isBitmap) {
          release(picture);
          picture = await snapshot(source);
        }
        return await this.#ask(picture, call, false, signal);
      } finally {
        release(picture);
      }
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
   * @param {import("./snapshot.js").Snapshot} picture It stays here, in case the worker dies.
   * @param {Pick<Infer, "timestamp" | "queuedMs">} call
   * @param {boolean} wraps Whether it is a bitmap that goes as a VideoFrame.
   * @param {AbortSignal} [signal]
   */
  async #ask(picture, call, wraps, signal) {
    const mustBeOpaque = wraps && !!globalThis.VideoFrame;
    /** @type {import("./snapshot.js").Snapshot[]} One is still here if no worker took it. */
    const copies = [];
    try {
      return await this.#running.call("infer", async () => {
        signal?.throwIfAborted();
        const source = await (mustBeOpaque ? snapshot(picture, true) : copyOf(picture));
        copies.push(source);
        return { ...call, mustBeOpaque, isFile: isBlob(picture), source };
      });
    } finally {
      copies.forEach(release);
    }
  }
}
