// One call of `watch()`: hands frames to Python when it asks, and matches its results to them.

import { readOnDemand } from "../../shared/drawn-matte.js";
import { TierwiseError } from "../../shared/errors.js";
import { newestForCall, newestFrame, play } from "../frames/video-reader.js";
import { copyOf, isVideo, release } from "../snapshot.js";
import { isUnplayable, unplayable, unreadable } from "../unreadable.js";
import { everyFrame } from "./every-frame.js";

/** @import { WatchOptions } from "../../loader/contract.js" */
/** @import { FeedFrame, FeedResult, Result } from "../../shared/messages.js" */
/** @import { Snapshot } from "../snapshot.js" */
/** @import { Taken } from "../frames/video-reader.js" */
/** @typedef {(frame: Taken, result: Result | null) => void} OnAnswer A failed frame has no result. */
/** @typedef {WatchOptions & { takesDrawnMatte?: () => boolean }} FeedOptions */
/** @typedef {Result & { frame: { timestamp: number, dropped?: number, image?: Snapshot } }} TimedResult */

const LOST = "The camera was unplugged or its stream ended. When it is back, start watching again.";

export class Feed {
  #over = new AbortController();
  /** @type {HTMLVideoElement | undefined} */
  #video;
  #take;
  #includeFrame;
  #takesDrawnMatte;
  #onAnswer;
  #onEnd;
  #skipped = 0;
  #hasRunOut = false;
  /** When the picture that now shows was first taken. Infinite once it has had its answer. */
  #owedSince = 0;
  /** @type {(Taken & { arrivedAt: number })[]} Oldest first. */
  #unanswered = [];

  /**
   * @param {number} id
   * @param {unknown} source A video element or a MediaStream.
   * @param {FeedOptions} options
   * @param {(error?: Error) => void} onEnd Not called after `close()`.
   */
  constructor(id, source, options, onEnd) {
    const { signal } = this.#over;
    this.id = id;
    this.signal = signal;
    this.isLive = !options.everyFrame;
    this.#includeFrame = options.includeFrame;
    this.#takesDrawnMatte = options.takesDrawnMatte;
    this.#onAnswer = /** @type {OnAnswer | undefined} */ (options.onAnswer);
    this.#onEnd = onEnd;
    this.#take =
      options.onAnswer && isStream(source)
        ? newestForCall(source.getVideoTracks()[0], signal)
        : this.#readVideo(videoOf(source, signal), options);
    this.stream = /** @type {MediaStream | null} */ (this.#video ? this.#video.srcObject : source);

    const lost = () => this.#end(new TierwiseError("camera_lost", LOST));
    const [track] = this.stream?.getVideoTracks?.() ?? [];
    track?.addEventListener("ended", lost, { signal });
    if (track?.readyState === "ended") setTimeout(lost);
  }

  /**
   * @param {HTMLVideoElement} video
   * @param {FeedOptions} options
   */
  #readVideo(video, { onVideoEnded }) {
    const { signal } = this.#over;
    this.#video = video;
    if (onVideoEnded) video.addEventListener("ended", onVideoEnded, { signal });
    const check = async () => isUnplayable(video) && this.#end(await unplayable(video));
    // The error of a <source> does not bubble.
    for (const name of ["error", "loadeddata"]) {
      video.addEventListener(name, check, { capture: true, signal });
    }
    setTimeout(check);
    if (!this.isLive) return everyFrame(video, signal);
    const isOwed = () => this.#owedSince < Infinity;
    return newestFrame(video, signal, { endsWithVideo: !onVideoEnded, isOwed });
  }

  /** @returns {Promise<FeedFrame | "end" | null>} Null means "ask again". */
  async next() {
    const waiting = this.#unanswered;
    try {
      // Python holds two frames at most: one that runs, and the one to follow it.
      this.#skip(waiting.splice(0, waiting.length - 1));
      // A worker died with the last frame. Where every frame counts, it is offered again.
      if (this.isLive || !waiting.length) {
        const taken = await this.#take();
        if (taken === "end") {
          if (this.#hasRunOut || !waiting.length) this.#end();
          this.#hasRunOut = true; // the last result may still come
        } else if (taken) {
          if (!taken.isRepeat) this.#owedSince = taken.timestamp;
          waiting.push({ ...taken, arrivedAt: this.isLive ? taken.timestamp : performance.now() });
        }
        if (!this.#over.signal.aborted && (!taken || taken === "end")) return null;
      }
      const frame = waiting.at(-1);
      if (frame && !this.#over.signal.aborted) {
        const takesDrawnMatte = this.#takesDrawnMatte?.();
        const { timestamp, jumps = 0 } = frame;
        return { image: await copyOf(frame.image), timestamp, jumps, takesDrawnMatte };
      }
    } catch (error) {
      this.#end(await unreadable(error, this.#video));
    }
    this.#skip(waiting.splice(0));
    return "end";
  }

  /**
   * @param {FeedResult} answer
   * @param {(result: TimedResult, arrivedAt: number) => void} publish
   */
  deliver({ timestamp, result }, publish) {
    const waiting = this.#unanswered;
    const index =
      timestamp === null
        ? waiting.length - 1
        : waiting.findIndex((frame) => frame.timestamp === timestamp);
    if (index < 0) return;
    const [frame] = waiting.splice(index, 1);
    if (frame.timestamp >= this.#owedSince) this.#owedSince = Infinity;
    // It comes before the app's listeners, which may change a mask or give its buffer away.
    this.#onAnswer?.(frame, result);
    if (result) {
      this.#skip(waiting.splice(0, index));
      const { image, dropped, arrivedAt } = frame;
      const place = { timestamp: frame.timestamp, dropped: dropped + this.#skipped };
      this.#skipped = 0;
      // An app that reads one matte's bytes will read the next too. So later mattes come as bytes
      // from the worker, which can wait for the GPU without blocking the page.
      readOnDemand(Object(result).mask, () => {
        this.#takesDrawnMatte = undefined;
      });
      publish(
        { ...result, frame: { ...result.frame, ...place, ...(this.#includeFrame && { image }) } },
        arrivedAt,
      );
    }
    if (!this.#onAnswer) release(frame.image);
  }

  close() {
    this.#over.abort();
    this.#skip(this.#unanswered.splice(0));
  }

  /** @param {Error} [error] */
  #end(error) {
    if (this.#over.signal.aborted) return;
    this.close();
    this.#onEnd(error);
  }

  /** @param {Taken[]} frames */
  #skip(frames) {
    for (const { image, dropped } of frames) {
      release(image);
      this.#skipped += dropped + 1;
    }
  }
}

/**
 * @param {unknown} source
 * @returns {source is MediaStream}
 */
function isStream(source) {
  return "getVideoTracks" in Object(source);
}

/**
 * @param {unknown} source
 * @param {AbortSignal} signal
 */
function videoOf(source, signal) {
  if (isVideo(source)) return source;
  if (isStream(source) && source.getVideoTracks().length) return play(source, signal);
  const cure = "Pass a video element, a MediaStream with video, or nothing for the camera.";
  throw new TierwiseError("bad_video", `watch() cannot use this source. ${cure}`);
}
