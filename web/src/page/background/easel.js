// Paints one frame at a time, in the order in which they were taken, and sends each to the track.
import { release } from "../snapshot.js";

/** @import { Taken } from "../frames/video-reader.js" */
/** @import { Compositor, Frame } from "./compositor.js" */
/** @import { Matte } from "./mattes.js" */
/** @import { Outlet } from "./tracks.js" */

// The camera's frames that were on a GPU when it crashed cannot be read, but later ones can.
const MOST_FAILURES_IN_A_ROW = 30;

export class Easel {
  #compositor;
  #outlet;
  #onBroken;
  /** @type {{ taken: Taken, matte?: Matte } | undefined} */
  #next;
  #isPainting = false;
  #newestAt = -Infinity;
  #failures = 0;

  /**
   * @param {Compositor} compositor
   * @param {Outlet} outlet
   * @param {(error: unknown) => void} onBroken
   */
  constructor(compositor, outlet, onBroken) {
    this.#compositor = compositor;
    this.#outlet = outlet;
    this.#onBroken = onBroken;
  }

  /**
   * @param {Taken} taken Its image is closed here.
   * @param {Matte} [matte] Of this very frame. Without one, the whole picture is hidden.
   */
  show(taken, matte) {
    if (taken.timestamp < this.#newestAt) return release(taken.image);
    this.#newestAt = taken.timestamp;
    release(this.#next?.taken.image);
    this.#next = { taken, matte };
    if (!this.#isPainting) this.#paintAll();
  }

  async #paintAll() {
    this.#isPainting = true;
    await undefined; // the frame's result reaches the app first
    while (this.#next) {
      const { taken, matte } = this.#next;
      const frame = /** @type {Frame} */ (taken.image);
      this.#next = undefined;
      try {
        // With the camera's own time, a call can keep the sound in step with the picture.
        const timestamp = "timestamp" in frame ? frame.timestamp : 1000 * taken.timestamp;
        await this.#outlet.send(await this.#compositor.paint(frame, matte), timestamp);
        this.#failures = 0;
      } catch (error) {
        if (++this.#failures === MOST_FAILURES_IN_A_ROW) this.#onBroken(error);
      } finally {
        frame.close();
      }
    }
    this.#isPainting = false;
  }
}
