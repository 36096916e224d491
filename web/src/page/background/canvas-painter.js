// Composites on 2D canvases. It does its own blurring, since Safari's canvas has no `filter`, and
// elsewhere a filter fades out at the borders.
import { covering, newPen, SHUNNING, shrinkingSteps, WEIGHTS } from "./canvases.js";
import { FrameCopier } from "./frame-copier.js";

/** @import { Pen, Size } from "./canvases.js" */
/** @import { Frame } from "./compositor.js" */
/** @import { Matte } from "./mattes.js" */
/** @import { Backdrop } from "./options.js" */
/** @typedef {{ canvas: OffscreenCanvas, transform: Matte["transform"] }} Stencil */

const REACH = (WEIGHTS.length - 1) / 2;
const WEIGHTS_SUM = WEIGHTS.reduce((sum, weight) => sum + weight);
const COUNT_BY_COVER = Float32Array.from(
  { length: 256 },
  (_, c) => (1 + (SHUNNING * c) / 255) ** -2,
);

export class CanvasPainter {
  #pen;
  #stencil = newPen();
  #copier = new FrameCopier();
  /** @type {Pen[]} */
  #steps = [];
  /** @type {OffscreenCanvas | undefined} */
  #image;

  /**
   * @param {Size} size
   * @param {Backdrop} backdrop
   */
  constructor(size, backdrop) {
    this.#pen = newPen(size);
    this.canvas = this.#pen.canvas;
    if ("image" in backdrop) this.#image = covering(backdrop.image, size);
    else this.#steps = shrinkingSteps(size, backdrop.blur).map((step) => newPen(step));
  }

  /**
   * @param {Frame} frame
   * @param {Matte} [matte] Without one, nothing of the frame stays sharp.
   */
  async paint(frame, matte) {
    const pen = this.#pen;
    await this.#copier.copy(frame, pen);
    const stencil = matte && this.#stencilOf(matte);
    const backdrop = this.#image ?? this.#blurred(stencil);
    if (stencil) this.#stamp(pen, stencil, "destination-in");
    fill(pen, backdrop, stencil ? "destination-over" : "copy");
  }

  close() {
    // Safari counts a canvas against a limit until it is collected or emptied.
    const canvases = [this.#pen, this.#stencil, ...this.#steps].map(({ canvas }) => canvas);
    for (const canvas of [...canvases, this.#image]) if (canvas) canvas.width = 0;
    this.#copier.close();
  }

  /** @param {Stencil} [stencil] */
  #blurred(stencil) {
    const [first] = this.#steps;
    fill(first, this.#pen.canvas, "copy");
    const image = this.#shrunk();
    const { width, height, data } = image;
    if (stencil) this.#stamp(first, stencil, "copy");
    const cover = stencil && this.#shrunk().data;
    for (let at = 3; at < data.length; at += 4) data[at] = cover ? cover[at] : 0;
    const turned = new Uint8ClampedArray(data.length);
    blurRowsIntoColumns(data, turned, width, height);
    blurRowsIntoColumns(turned, data, height, width);
    for (let at = 3; at < data.length; at += 4) data[at] = 255;
    const last = this.#steps[this.#steps.length - 1];
    last.putImageData(image, 0, 0);
    return last.canvas;
  }

  /** What is on the first step, at the size of the last. */
  #shrunk() {
    let [pen, ...rest] = this.#steps;
    for (const smaller of rest) {
      fill(smaller, pen.canvas, "copy");
      pen = smaller;
    }
    return pen.getImageData(0, 0, pen.canvas.width, pen.canvas.height);
  }

  /**
   * @param {Matte} matte
   * @returns {Stencil}
   */
  #stencilOf({ width, height, alpha, transform }) {
    const { canvas } = this.#stencil;
    const image = new ImageData(width, height);
    for (let i = 0; i < alpha.length; i++) image.data[4 * i + 3] = alpha[i];
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    this.#stencil.putImageData(image, 0, 0);
    return { canvas, transform };
  }

  /**
   * Draws the stencil in its place on the frame, at the pen's size.
   * @param {Pen} pen
   * @param {Stencil} stencil
   * @param {"copy" | "destination-in"} operation Both also clear all around the stencil.
   */
  #stamp(pen, { canvas, transform }, operation) {
    pen.globalCompositeOperation = operation;
    pen.scale(pen.canvas.width / this.canvas.width, pen.canvas.height / this.canvas.height);
    pen.transform(...transform);
    pen.drawImage(canvas, 0, 0);
    pen.resetTransform();
  }
}

/**
 * @param {Pen} pen
 * @param {CanvasImageSource} picture
 * @param {GlobalCompositeOperation} operation
 */
function fill(pen, picture, operation) {
  pen.globalCompositeOperation = operation;
  pen.drawImage(picture, 0, 0, pen.canvas.width, pen.canvas.height);
}

/**
 * A pixel's fourth byte is the share of it that the person covers.
 * @param {Uint8ClampedArray} source
 * @param {Uint8ClampedArray} target
 * @param {number} width
 * @param {number} height
 */
function blurRowsIntoColumns(source, target, width, height) {
  // The row is mirrored at its ends, so that the blur goes right up to them.
  const columns = Int32Array.from({ length: width + 2 * REACH }, (_, at) => {
    const x = (at - REACH + 2 * width * REACH) % (2 * width);
    return Math.min(x, 2 * width - 1 - x);
  });
  for (let y = 0; y < height; y++) {
    for (let x = 0; x < width; x++) {
      let red = 0;
      let green = 0;
      let blue = 0;
      let sum = 0;
      for (let tap = 0; tap < WEIGHTS.length; tap++) {
        const from = 4 * (y * width + columns[x + tap]);
        const weight = WEIGHTS[tap] * COUNT_BY_COVER[source[from + 3]];
        red += weight * source[from];
        green += weight * source[from + 1];
        blue += weight * source[from + 2];
        sum += weight;
      }
      const to = 4 * (x * height + y);
      target[to] = red / sum;
      target[to + 1] = green / sum;
      target[to + 2] = blue / sum;
      target[to + 3] = ((Math.sqrt(WEIGHTS_SUM / sum) - 1) * 255) / SHUNNING;
    }
  }
}
