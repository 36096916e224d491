// Holds a part of one frame's pixels, as they are stored, and warps them into tensors.
import { warpRgba, warpYuv } from "./warp.js";

/** @import { WarpOrder } from "./messages.js" */
/** @import { Rgba, Yuv } from "./warp.js" */
/** @typedef {{ getBuffer(): { data: Float32Array | Uint8Array, release(): void } }} PythonArray */

// The shares of red and of blue in luma. Any other colour space is left to a canvas.
/** @type {Record<string, [number, number]>} */
const LUMA = { bt709: [0.2126, 0.0722], smpte170m: [0.299, 0.114], bt470bg: [0.299, 0.114] };
const PLAIN_TRANSFERS = [null, "bt709", "smpte170m", "iec61966-2-1"];
const PLAIN_PRIMARIES = [null, "bt709", "smpte170m", "bt470bg"];
// A fresh buffer costs more than the copy into it. Nothing larger than a 4K frame is kept.
const MOST_KEPT_BYTES = 4096 * 2304 * 4;
/** @type {Uint8Array | undefined} */
let spare;
/** @type {OffscreenCanvasRenderingContext2D | undefined} */
let pen;

export class FramePixels {
  #image;
  /** @type {Rgba | Yuv | undefined} */
  #held;
  /** @type {Uint8Array | undefined} */
  #buffer;

  /** @param {VideoFrame | ImageBitmap} image */
  constructor(image) {
    this.#image = image;
  }

  /**
   * Copies an area of a VideoFrame, without converting it where the warps know its colours. If
   * that cannot be, `warp` draws it.
   * @param {number[]} area
   */
  async copy(...area) {
    const frame = /** @type {VideoFrame} */ (this.#image);
    const visible = frame.visibleRect;
    if (this.#holds(area) || !visible || !isShownAsStored(frame, visible)) return;
    // Chromium keeps a converted copy of each YUV frame that a canvas draws, up to about 500 MB.
    const isConverted = !hasPlainColours(frame);
    if (isConverted && !/^(I4..|NV12)$/.test(`${frame.format}`)) return;
    // Colour is stored for pairs of pixels, so edges are even.
    const [left, top] = [area[0] & ~1, area[1] & ~1];
    const width = Math.min(area[2] + (area[2] & 1), visible.width) - left;
    const height = Math.min(area[3] + (area[3] & 1), visible.height) - top;
    const rect = { x: visible.x + left, y: visible.y + top, width, height };
    this.#held = undefined;
    try {
      /** @type {VideoFrameCopyToOptions} */
      const options = isConverted ? { rect, format: "RGBX" } : { rect };
      const bytes = this.#room(frame.allocationSize(options));
      this.#buffer = undefined; // if the frame closes meanwhile, it must not serve another
      const planes = await frame.copyTo(bytes, options);
      this.#buffer = bytes;
      if (isConverted && planes.length > 1) return; // this browser ignores `format`
      const layout = isConverted
        ? { stride: planes[0].stride, red: 0, hasAlpha: false }
        : layoutOf(frame, planes);
      this.#held = { bytes, left, top, width, height, ...layout };
    } catch {}
  }

  /**
   * @param {WarpOrder} order
   * @param {Float32Array | Uint8Array} tensor
   * @returns {boolean} Whether all that it read was opaque.
   */
  warp(order, tensor) {
    const held = this.#holds(order.area) ?? this.#draw(order.area);
    return "luma" in held ? warpYuv(held, order, tensor) : warpRgba(held, order, tensor);
  }

  /**
   * The same, for Python.
   * @param {string} text A WarpOrder, as JSON.
   * @param {PythonArray} array
   */
  fill(text, array) {
    const buffer = array.getBuffer();
    try {
      return this.warp(JSON.parse(text), buffer.data);
    } finally {
      buffer.release();
    }
  }

  close() {
    if (this.#buffer && this.#buffer.length <= MOST_KEPT_BYTES) spare = this.#buffer;
    this.#held = this.#buffer = undefined;
  }

  /** @param {number[]} area */
  #holds([left, top, right, bottom]) {
    const held = this.#held;
    if (!held || left < held.left || top < held.top) return;
    return right <= held.left + held.width && bottom <= held.top + held.height ? held : undefined;
  }

  /** @param {number} size */
  #room(size) {
    if (!this.#buffer) [this.#buffer, spare] = [spare, undefined];
    if (!this.#buffer || this.#buffer.length < size) this.#buffer = new Uint8Array(size);
    return this.#buffer;
  }

  /**
   * @param {number[]} area
   * @returns {Rgba}
   */
  #draw([left, top, right, bottom]) {
    const [width, height] = [right - left, bottom - top];
    const own = penFor(width, height);
    own.clearRect(0, 0, width, height);
    own.drawImage(this.#image, -left, -top);
    const bytes = new Uint8Array(own.getImageData(0, 0, width, height).data.buffer);
    this.#held = { bytes, left, top, width, height, stride: 4 * width, red: 0, hasAlpha: true };
    return this.#held;
  }
}

/**
 * Whether the warps can read its bytes as they are stored.
 * @param {VideoFrame} frame
 */
function hasPlainColours({ format, colorSpace }) {
  const isYuv = (format === "I420" || format === "NV12") && `${colorSpace.matrix}` in LUMA;
  return (
    (isYuv || /^(RGB|BGR)[AX]$/.test(`${format}`)) &&
    PLAIN_TRANSFERS.includes(colorSpace.transfer) &&
    PLAIN_PRIMARIES.includes(colorSpace.primaries)
  );
}

/**
 * @param {VideoFrame & { rotation?: number, flip?: boolean }} frame
 * @param {DOMRectReadOnly} visible
 */
function isShownAsStored({ displayWidth, displayHeight, rotation, flip }, visible) {
  return !(rotation || flip) && visible.width === displayWidth && visible.height === displayHeight;
}

/**
 * @param {VideoFrame} frame
 * @param {PlaneLayout[]} planes
 */
function layoutOf({ format, colorSpace }, [{ stride }, blue, red]) {
  if (!blue) return { stride, red: format?.[0] === "R" ? 0 : 2, hasAlpha: format?.[3] === "A" };
  const chroma = {
    blue: blue.offset,
    red: red?.offset ?? blue.offset + 1,
    stride: blue.stride,
    step: red ? 1 : 2,
  };
  return {
    stride,
    chroma,
    luma: LUMA[`${colorSpace.matrix}`],
    isFullRange: !!colorSpace.fullRange,
  };
}

/**
 * @param {number} width
 * @param {number} height
 */
function penFor(width, height) {
  if (pen && pen.canvas.width >= width && pen.canvas.height >= height) return pen;
  const isKept = 4 * width * height <= MOST_KEPT_BYTES;
  const [across, down] = isKept && pen ? [pen.canvas.width, pen.canvas.height] : [0, 0];
  const canvas = new OffscreenCanvas(Math.max(width, across), Math.max(height, down));
  // A canvas in main memory reads back quickly, and survives the loss of the GPU.
  const made = /** @type {OffscreenCanvasRenderingContext2D} */ (
    canvas.getContext("2d", { willReadFrequently: true })
  );
  if (isKept) pen = made;
  return made;
}
