// Puts a frame on a canvas that is in main memory. If such a canvas draws a VideoFrame, Chromium
// keeps a converted copy of each frame, up to about 500 MB. So the frame's bytes are copied instead.
import { newPen } from "./canvases.js";

/** @import { Pen } from "./canvases.js" */
/** @import { Frame } from "./compositor.js" */

export class FrameCopier {
  /** @type {ImageData | undefined} */
  #pixels;
  /** Holds a frame that is not shown as it is stored. */
  #stored = newPen();

  /**
   * @param {Frame} frame
   * @param {Pen} pen Of the size at which the frame is shown.
   */
  async copy(frame, pen) {
    const shown = pen.canvas;
    pen.globalCompositeOperation = "copy";
    if (!("copyTo" in frame && convertsToRgb(frame))) return pen.drawImage(frame, 0, 0);

    const { width, height } = /** @type {DOMRectReadOnly} */ (frame.visibleRect);
    if (this.#pixels?.width !== width || this.#pixels.height !== height) {
      this.#pixels = new ImageData(width, height);
    }
    const pixels = this.#pixels;
    await frame.copyTo(pixels.data, { format: "RGBA" });
    const { rotation = 0, flip = false } = Object(frame);
    if (!rotation && !flip && width === shown.width && height === shown.height) {
      return pen.putImageData(pixels, 0, 0);
    }
    Object.assign(this.#stored.canvas, { width, height });
    this.#stored.putImageData(pixels, 0, 0);
    // A frame is turned first, and flipped then. This maps a square around the origin onto the pen.
    pen.setTransform(
      flip ? -shown.width : shown.width,
      0,
      0,
      shown.height,
      shown.width / 2,
      shown.height / 2,
    );
    pen.rotate((rotation * Math.PI) / 180);
    pen.drawImage(this.#stored.canvas, -0.5, -0.5, 1, 1);
    pen.resetTransform();
  }

  close() {
    this.#pixels = undefined;
    this.#stored.canvas.width = 0;
  }
}

/**
 * A browser that does not know the option `format` ignores it, and gives the stored bytes.
 * @param {VideoFrame} frame
 */
function convertsToRgb(frame) {
  let isKnown = false;
  try {
    frame.allocationSize({
      get format() {
        isKnown = true;
        return /** @type {const} */ ("RGBA");
      },
    });
    return isKnown;
  } catch {
    return false; // as for a frame whose own format has no name
  }
}
