// One call of `watch()`: hands frames to Python, one at a time, and matches its results to them.
import { TierwiseError } from "../../shared/errors.js";
import { newestForCall, newestFrame, play } from "../frames/video-reader.js";
import { copyOf, isVideo, release } from "../snapshot.js";
import { isUnplayable, unplayable, unreadable } from "../unreadable.js";
import { everyFrame } from "./every-frame.js";

/** @import { WatchOptions } from "../../loader/contract.js" */
/** @import { FeedFrame, FeedResult, Result } from "../../shared/messages.js" */
/** @import { Snapshot } from "../snapshot.js" */
/** @import { FrameReader, Taken } from "../frames/video-reader.js" */
/** @typedef {(frame: Taken, result: Result | null) => void} OnAnswer A failed frame has no result. */
/** @typedef {Result & { frame: { timestamp: number, dropped?: number, image?: Snapshot } }} TimedResult */

const LOST = "The camera was unplugged or its stream ended. When it is back, start watching again.";

export class Feed {
  #over = new AbortController();
  /** @type {HTMLVideoElement | undefined} */
  #video;
  #take;
  #includeFrame;
  #onAnswer;
  #onEnd;
  #skipped = 0;
  #isTaking = false;
  /** When the picture that now shows was first taken. Infinite once it has had its answer. */
  #owedSince = 0;
  /** @type {(Taken & { arrivedAt: number }) | undefined} */
  #unanswered;

  /**
   * @param {number} id
   * @param {unknown} source A video element or a MediaStream.
   * @param {WatchOptions} options
   * @param {(error?: Error) => void} onEnd Not called after `close()`.
   */
  constructor(id, source, options, onEnd) {
    const { signal } = this.#over;
    this.id = id;
    this.signal = signal;
    this.isLive = !options.everyFrame;
    this.#includeFrame = options.includeFrame;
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
   * @param {WatchOptions} options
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
    const isForPython = !this.#includeFrame;
    const isOwed = () => this.#owedSince < Infinity;
    return newestFrame(video, signal, { endsWithVideo: !onVideoEnded, isOwed, isForPython });
  }

  /**
   * Sends the next frame as soon as there is one. A frame that has had no answer was dropped, or
   * was lost with a worker. Where every frame counts, it is sent again.
   * @param {(frame: FeedFrame) => Promise<void>} send
   */
  async sendNext(send) {
    if (this.#isTaking) return;
    this.#isTaking = true;
    /** @type {FeedFrame} */
    const end = { feed: this.id, image: null, timestamp: 0, jumps: 0 };
    let offer = end;
    try {
      if (this.isLive) this.#skip();
      while (!this.#unanswered && !this.signal.aborted) this.#hold(await this.#take());
      if (this.signal.aborted) this.#skip();
      if (this.#unanswered) {
        const { image, turn, timestamp, jumps = 0 } = this.#unanswered;
        offer = { feed: this.id, image: await copyOf(image), turn, timestamp, jumps };
      }
    } catch (error) {
      this.#end(await unreadable(error, this.#video));
    }
    this.#isTaking = false;
    send(offer)
      .finally(() => release(offer.image ?? undefined)) // it is still here if no worker took it
      .catch(async (error) => {
        this.#end(await unreadable(error, this.#video));
        return send(end);
      });
  }

  /**
   * @param {FeedResult} answer
   * @param {(result: TimedResult, arrivedAt: number) => void} publish
   */
  deliver({ timestamp, result }, publish) {
    const frame = this.#unanswered;
    if (frame?.timestamp !== timestamp) return;
    this.#unanswered = undefined;
    if (frame.timestamp >= this.#owedSince) this.#owedSince = Infinity;
    // It comes before the app's listeners, which may change a mask or give its buffer away.
    this.#onAnswer?.(frame, result);
    if (result) {
      const { image, dropped, arrivedAt } = frame;
      const place = { timestamp, dropped: dropped + this.#skipped };
      this.#skipped = 0;
      publish(
        { ...result, frame: { ...result.frame, ...place, ...(this.#includeFrame && { image }) } },
        arrivedAt,
      );
    }
    if (!this.#onAnswer) release(frame.image);
  }

  get awaitsAnswer() {
    return !!this.#unanswered;
  }

  close() {
    this.#over.abort();
    this.#skip();
  }

  /** @param {Awaited<ReturnType<FrameReader>>} taken */
  #hold(taken) {
    if (taken === "end") return this.#end();
    if (!taken) return;
    if (!taken.isRepeat) this.#owedSince = taken.timestamp;
    this.#unanswered = { ...taken, arrivedAt: this.isLive ? taken.timestamp : performance.now() };
  }

  /** @param {Error} [error] */
  #end(error) {
    if (this.#over.signal.aborted) return;
    this.close();
    this.#onEnd(error);
  }

  #skip() {
    if (!this.#unanswered) return;
    release(this.#unanswered.image);
    this.#skipped += this.#unanswered.dropped + 1;
    this.#unanswered = undefined;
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
