// Paints each frame on the GPU while there is one, and otherwise on a 2D canvas.
import { TierwiseError } from "../../shared/errors.js";
import { CanvasPainter } from "./canvas-painter.js";
import { GlPainter } from "./gl-painter.js";
import { paintsRightly } from "./painter-trial.js";

/** @import { BackendFacts } from "../../index.js" */
/** @import { Matte } from "./mattes.js" */
/** @import { Backdrop } from "./options.js" */
/** @typedef {VideoFrame | ImageBitmap} Frame */

export class Compositor {
  #signal;
  #hasGpu = false;
  #hasCanvas = false;
  /** @type {Backdrop} */
  #backdrop;
  /** @type {GlPainter | CanvasPainter | undefined} Made for one size and one backdrop. */
  #painter;
  /** @type {Backdrop | undefined} */
  #paintersBackdrop;

  /**
   * @param {Backdrop} backdrop
   * @param {AbortSignal} signal
   */
  constructor(backdrop, signal) {
    this.#backdrop = backdrop;
    this.#signal = signal;
    signal.addEventListener("abort", () => {
      this.#closePainter();
      closeBackdrop(this.#backdrop);
    });
  }

  /** @param {BackendFacts} webgl What the probe found. */
  async tryPainters(webgl) {
    // The canvas is tried now too, since a GPU that is going down could spoil a later trial.
    this.#hasCanvas = await paintsRightly(CanvasPainter);
    // WebGL in software is slower than a 2D canvas.
    this.#hasGpu = webgl.available && webgl.software !== true && (await paintsRightly(GlPainter));
    if (!this.#hasGpu && !this.#hasCanvas) {
      const cure = "If it guards against fingerprinting, allow this site to read canvas data.";
      throw new TierwiseError("unsupported", `This browser blurs a known picture wrongly. ${cure}`);
    }
  }

  /** @param {Backdrop} backdrop It serves from the next frame on. */
  replaceBackdrop(backdrop) {
    closeBackdrop(this.#backdrop);
    this.#backdrop = backdrop;
  }

  /**
   * Calls must not overlap.
   * @param {Frame} frame
   * @param {Matte} [matte] Of this very frame. Without one, the whole picture is hidden.
   * @returns {Promise<OffscreenCanvas>} It is in main memory, and holds the picture until the next call.
   */
  async paint(frame, matte) {
    this.#signal.throwIfAborted();
    try {
      const painter = this.#painterFor(frame);
      await painter.paint(frame, matte);
      return painter.canvas;
    } catch (error) {
      if (!this.#hasGpu || !this.#hasCanvas) throw error;
      this.#hasGpu = false;
      this.#closePainter();
      return this.paint(frame, matte);
    }
  }

  /** @param {Frame} frame */
  #painterFor(frame) {
    const [width, height] =
      "displayWidth" in frame
        ? [frame.displayWidth, frame.displayHeight]
        : [frame.width, frame.height];
    const canvas = this.#painter?.canvas;
    const fits = canvas?.width === width && canvas.height === height;
    if (!fits || this.#paintersBackdrop !== this.#backdrop) this.#closePainter();
    this.#painter ??= new (this.#hasGpu ? GlPainter : CanvasPainter)(
      { width, height },
      this.#backdrop,
    );
    this.#paintersBackdrop = this.#backdrop;
    return this.#painter;
  }

  #closePainter() {
    this.#painter?.close();
    this.#painter = undefined;
  }
}

/** @param {Backdrop} backdrop */
export function closeBackdrop(backdrop) {
  if ("image" in backdrop) backdrop.image.close();
}
