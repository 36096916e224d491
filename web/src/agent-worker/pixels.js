// The CPU's executor of orders. It gets one picture's bytes into the memory of a WebAssembly module,
// whose kernels (`pixel_kernels.py`) fill tensors from them. Python says in which way to get them.
import KERNELS from "pixel-kernels";

/** @typedef {VideoFrame & { rotation?: number, flip?: boolean }} Frame */
/** @typedef {"copied" | "converted" | "drawn" | "drawn as a bitmap"} Way */
/** @typedef {Float32Array | Uint8Array} Tensor */
/** @typedef {Record<string, (job: number) => void> & { memory: WebAssembly.Memory }} Kernels */

const PAGE_BYTES = 65536;
// The module's constants come first. The numbers of a job are those of its `Job`.
const JOB_AT = 512;
const PICTURE_AT = 1024;
// A memory never shrinks, so one that has held more than a 4K frame is replaced. That waits a
// little, since a fresh one would slow the next of many photos.
const [MOST_KEPT_BYTES, KEPT_MS] = [4096 * 2304 * 5, 1_000];
// A canvas holds this many pixels at a time.
const STRIP_PIXELS = 2 ** 21;
/** @type {Record<string, number[]>} The step between samples, and the shifts of column and row. */
const COLOUR_PLANES = { I420: [1, 1, 1], NV12: [2, 1, 1], I422: [1, 1, 0], I444: [1, 0, 0] };

/**
 * All that bears on how a picture is read, as JSON. `storage.py` reads it.
 * @param {Frame | ImageBitmap} image
 * @param {string} [converted] The format of its bytes, if the browser has converted them.
 */
export function describePicture(image, converted) {
  if (!("format" in image)) return describeAsShown(image, "bitmap");
  const { format, colorSpace, rotation = 0, flip = false, visibleRect } = image;
  const sizes = [sizeOf(image), [visibleRect?.width, visibleRect?.height]];
  const colours = converted ? [converted, {}] : [format, colorSpace];
  return JSON.stringify([...colours, rotation, flip, ...sizes]);
}

export class Pixels {
  #module = new WebAssembly.Module(Uint8Array.from(atob(KERNELS), (byte) => byte.charCodeAt(0)));
  #kernels = this.#instantiate();
  /** @type {OffscreenCanvasRenderingContext2D | undefined} */
  #pen;
  #picture = { width: 0, stride: 0, end: 0, colour: /** @type {number[]} */ ([]) };

  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #shrinking;
  /** @type {Frame | ImageBitmap | undefined} The picture whose pixels are in use. */
  #holder;
  #onTaken;

  /** @param {(ticket: number, description: string, problem?: string) => void} onTaken */
  constructor(onTaken) {
    this.#onTaken = onTaken;
  }

  /**
   * Reports the description of what it then holds, or "" if this way has not worked, with any
   * error that the browser gave.
   * @param {Frame | ImageBitmap} image
   * @param {Way} way
   * @param {number} ticket
   */
  take = (image, way, ticket) => {
    this.#holder = image;
    this.#take(image, way).then(
      (description) => this.#onTaken(ticket, description),
      (error) => this.#onTaken(ticket, "", `${error}`),
    );
  };

  /**
   * @param {Float32Array} order See `formats/order.py`.
   * @param {"float32" | "uint8"} type
   * @param {Tensor} [tensor] Without one, it gives one that is valid until the next call.
   */
  fill = (order, type, tensor) => {
    const { width, stride, end, colour } = this.#picture;
    const [patchWidth, patchHeight, hasPatch] = order.subarray(12);
    const length = order[3] * order[7] * order[39];
    const Values = type === "uint8" ? Uint8Array : Float32Array;
    const rowBytes = 8 * width + 128;
    const orderAt = aligned(end);
    const rowsAt = aligned(orderAt + order.byteLength);
    const patchAt = rowsAt + (hasPatch && 4 * rowBytes);
    const tensorAt = aligned(patchAt + (hasPatch && 4 * patchWidth * patchHeight));
    // The kernels read up to a row beyond a picture, and give that no weight.
    const buffer = this.#room(tensorAt + length * Values.BYTES_PER_ELEMENT + stride + 64);
    new Float32Array(buffer, orderAt).set(order);
    const kind = colour.length ? "planar" : "packed";
    const picture = [PICTURE_AT, stride, rowsAt, rowBytes, ...colour];
    if (hasPatch) {
      this.#run(`${kind} patch`, [orderAt, patchAt, ...picture]);
      this.#run(`packed ${type}`, [orderAt, tensorAt, patchAt, 4 * patchWidth]);
    } else this.#run(`${kind} ${type}`, [orderAt, tensorAt, ...picture]);
    const filled = new Values(buffer, tensorAt, length);
    return tensor ? tensor.set(filled) : filled;
  };

  /**
   * @param {Frame | ImageBitmap} image It is closed.
   */
  release = (image) => {
    queueMicrotask(() => image.close()); // freeing its memory can wait until the answer has left
    if (image !== this.#holder) return;
    this.#holder = undefined;
    if (this.#kernels.memory.buffer.byteLength <= MOST_KEPT_BYTES) return;
    this.#shrinking ??= setTimeout(() => {
      this.#shrinking = undefined;
      if (!this.#holder) this.#kernels = this.#instantiate();
    }, KEPT_MS);
  };

  /**
   * @param {Frame | ImageBitmap} image
   * @param {Way} way
   */
  async #take(image, way) {
    const isDrawn = way.startsWith("drawn");
    let other;
    if (way === "drawn as a bitmap") other = await createImageBitmap(image);
    else if (!isDrawn && !("format" in image)) other = new VideoFrame(image, { timestamp: 0 });
    try {
      if (isDrawn) return this.#draw(other ?? image, image);
      return await this.#copy(/** @type {Frame} */ (other ?? image), way === "converted");
    } finally {
      other?.close();
    }
  }

  /**
   * @param {Frame} frame
   * @param {boolean} isConverted
   */
  async #copy(frame, isConverted) {
    /** @type {VideoFrameCopyToOptions} */
    const options = isConverted ? { format: "RGBX" } : {};
    const end = PICTURE_AT + frame.allocationSize(options);
    const bytes = new Uint8Array(this.#room(end + 128), PICTURE_AT, end - PICTURE_AT);
    const [{ stride }, blue, red] = await frame.copyTo(bytes, options);
    if (blue && isConverted) return ""; // an older browser ignores the format that was asked for
    if (!isConverted && frame.format?.endsWith("A") && !this.#isOpaque(end)) return "";
    const planes = blue ? [blue.offset, red?.offset ?? blue.offset + 1] : [];
    const colour = planes.map((offset) => PICTURE_AT + offset);
    if (blue) colour.push(blue.stride, ...COLOUR_PLANES[`${frame.format}`]);
    this.#picture = { width: blue ? stride : stride / 4, stride, end, colour };
    return describePicture(frame, options.format);
  }

  /**
   * Draws it on white, a strip at a time.
   * @param {Frame | ImageBitmap} image
   * @param {Frame | ImageBitmap} shown It gives the size. Chromium squashes a turned frame's bitmap.
   */
  #draw(image, shown) {
    const [width, height] = sizeOf(shown);
    const [stride, rows] = [4 * width, Math.min(height, Math.ceil(STRIP_PIXELS / width))];
    const end = PICTURE_AT + stride * height;
    const bytes = new Uint8Array(this.#room(end), PICTURE_AT);
    const pen = this.#penFor(width, rows);
    for (let top = 0; top < height; top += rows) {
      pen.fillRect(0, 0, width, rows);
      // WebKit ignores the source rectangle of a VideoFrame, so the canvas's edges cut it.
      pen.drawImage(image, 0, -top, width, height);
      bytes.set(pen.getImageData(0, 0, width, Math.min(rows, height - top)).data, stride * top);
    }
    this.#picture = { width, stride, end, colour: [] };
    return describeAsShown(shown, "RGBX");
  }

  /** @param {number} end */
  #isOpaque(end) {
    const bytes = new Uint8Array(this.#kernels.memory.buffer).fill(255, end, end + 64);
    this.#run("least", [0, end, PICTURE_AT]);
    return (bytes[end + 3] & bytes[end + 7] & bytes[end + 11] & bytes[end + 15]) === 255;
  }

  /**
   * @param {number} width
   * @param {number} height
   */
  #penFor(width, height) {
    if (this.#pen?.canvas.width === width && this.#pen.canvas.height === height) return this.#pen;
    // A canvas in main memory reads back quickly, and survives the loss of the GPU.
    const pen = new OffscreenCanvas(width, height).getContext("2d", { willReadFrequently: true });
    this.#pen = /** @type {OffscreenCanvasRenderingContext2D} */ (pen);
    this.#pen.fillStyle = "white";
    return this.#pen;
  }

  /**
   * @param {string} kernel
   * @param {number[]} job
   */
  #run(kernel, job) {
    new Int32Array(this.#kernels.memory.buffer, JOB_AT).set(job);
    this.#kernels[kernel](JOB_AT);
  }

  /** @param {number} bytes */
  #room(bytes) {
    const { memory } = this.#kernels;
    const lacking = bytes - memory.buffer.byteLength;
    if (lacking > 0) memory.grow(Math.ceil(lacking / PAGE_BYTES));
    return memory.buffer;
  }

  #instantiate() {
    return /** @type {Kernels} */ (new WebAssembly.Instance(this.#module).exports);
  }
}

/** @param {Frame | ImageBitmap} image */
function sizeOf(image) {
  return "format" in image
    ? [image.displayWidth, image.displayHeight]
    : [image.width, image.height];
}

/**
 * @param {Frame | ImageBitmap} image
 * @param {string} format
 */
function describeAsShown(image, format) {
  return JSON.stringify([format, {}, 0, false, sizeOf(image), sizeOf(image)]);
}

/** @param {number} address */
function aligned(address) {
  return 16 * Math.ceil(address / 16);
}
