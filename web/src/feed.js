// One call of `watch()`: hands frames to Python when it asks, and matches its results to them.
import { closeCamera } from "./camera.js";
import { TierwiseError } from "./errors.js";
import { copyOf, release, unreadable } from "./snapshot.js";
import { everyFrame, newestFrame } from "./takers.js";

let lastFeedId = 0;

/** @typedef {{ everyFrame?: boolean, includeFrame?: boolean }} WatchOptions */

export class Feed {
  #over = new AbortController();
  #take;
  #includeFrame;
  #onEnd;
  #skipped = 0;
  /** @type {import("./takers.js").Taken & { arrivedAt: number } | undefined} */
  #unanswered;

  /**
   * @param {any} source A video element or a MediaStream.
   * @param {boolean} isOwnCamera
   * @param {WatchOptions} options
   * @param {(error?: Error) => void} onEnd Not called after `close()`.
   */
  constructor(source, isOwnCamera, options, onEnd) {
    const { signal } = this.#over;
    const isStream = !!source?.getVideoTracks;
    if (isStream ? !source.getVideoTracks().length : source?.localName !== "video") {
      const cure = "Pass a video element, a MediaStream with video, or nothing for the camera.";
      throw new TierwiseError("bad_video", `watch() cannot use this source. ${cure}`);
    }
    const video = isStream ? play(source, signal) : source;
    if (isOwnCamera) signal.addEventListener("abort", () => closeCamera(source));
    this.id = ++lastFeedId;
    this.isLive = !options.everyFrame;
    this.stream = video.srcObject;
    this.#includeFrame = options.includeFrame;
    this.#onEnd = onEnd;
    this.#take = (this.isLive ? newestFrame : everyFrame)(video, signal);

    const lost = () => this.#end(new TierwiseError("camera_lost", LOST));
    const broken = () =>
      this.#end(new TierwiseError("bad_video", `${BROKEN}${video.error?.message}`));
    const [track] = this.stream?.getVideoTracks?.() ?? [];
    track?.addEventListener("ended", lost, { signal });
    video.addEventListener("error", broken, { signal });
    if (track?.readyState === "ended") setTimeout(lost);
    else if (video.error) setTimeout(broken);
  }

  async next() {
    try {
      // A worker died with the last frame. Where every frame counts, it is offered again.
      if (this.isLive || !this.#unanswered) {
        if (this.#unanswered) this.#skipped += this.#unanswered.dropped + 1;
        this.#forget();
        const taken = await this.#take();
        if (taken === "end") this.#end();
        else if (taken) {
          const arrivedAt = this.isLive ? taken.timestamp : performance.now();
          this.#unanswered = { ...taken, arrivedAt, dropped: taken.dropped + this.#skipped };
          this.#skipped = 0;
        }
      }
      const frame = this.#unanswered;
      if (!this.#over.signal.aborted) {
        return frame && { image: await copyOf(frame.image), timestamp: frame.timestamp };
      }
    } catch (error) {
      this.#end(unreadable(error));
    }
    this.#forget();
    return "end";
  }

  /**
   * @param {any} result Null for a frame that failed.
   * @param {(result: any, arrivedAt: number) => void} publish
   */
  deliver(result, publish) {
    if (result && this.#unanswered) {
      const { image, timestamp, dropped, arrivedAt } = this.#unanswered;
      Object.assign(result.frame, { timestamp, dropped }, this.#includeFrame && { image });
      publish(result, arrivedAt);
    }
    this.#forget();
  }

  close() {
    this.#over.abort();
    this.#forget();
  }

  /** @param {Error} [error] */
  #end(error) {
    if (this.#over.signal.aborted) return;
    this.close();
    this.#onEnd(error);
  }

  #forget() {
    release(this.#unanswered?.image);
    this.#unanswered = undefined;
  }
}

const LOST = "The camera was unplugged or its stream ended. Call watch() again when it is back.";
const BROKEN = "The browser cannot play this video. Use H.264 or VP9. ";

/**
 * @param {MediaStream} stream
 * @param {AbortSignal} signal
 */
function play(stream, signal) {
  const video = document.createElement("video");
  Object.assign(video, { muted: true, playsInline: true, srcObject: stream });
  video.play().catch(() => {}); // it rejects when the feed closes first
  signal.addEventListener("abort", () => (video.srcObject = null));
  return video;
}
