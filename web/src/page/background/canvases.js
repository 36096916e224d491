// What the two painters share.

/** @typedef {{ width: number, height: number }} Size */
/** @typedef {OffscreenCanvasRenderingContext2D} Pen */

/** A blur is these weights, across and then down, on a picture that is small enough. */
export const WEIGHTS = [1, 8, 28, 56, 70, 56, 28, 8, 1];
const WEIGHTS_DEVIATION = Math.SQRT2;
/**
 * The person is left out of the blur, or their colours would glow around them. A pixel of which the
 * person covers the share `c` counts `1 / (1 + SHUNNING * c)²` times. That is never zero, so a gap
 * between an arm and the body still gets a colour: that of its clearest pixels.
 */
export const SHUNNING = 32;

/**
 * The sizes that a frame shrinks through, to the one where the weights make this blur. No step is
 * more than a halving, so that every pixel counts and nothing shimmers.
 * @param {Size} size
 * @param {number} blur
 * @returns {Size[]}
 */
export function shrinkingSteps({ width, height }, blur) {
  const shrink = blur / WEIGHTS_DEVIATION;
  return Array.from({ length: Math.ceil(Math.log2(shrink)) }, (_, step) => {
    const by = Math.min(shrink, 2 ** (step + 1));
    return { width: Math.ceil(width / by), height: Math.ceil(height / by) };
  });
}

/**
 * Its pixels are in main memory, so they can be read quickly and outlive the GPU.
 * @param {Size} [size]
 */
export function newPen({ width, height } = { width: 1, height: 1 }) {
  const canvas = new OffscreenCanvas(width, height);
  return /** @type {Pen} */ (canvas.getContext("2d", { willReadFrequently: true }));
}

/**
 * The image over black, cropped around its middle to fill the size.
 * @param {ImageBitmap} image
 * @param {Size} size
 */
export function covering(image, size) {
  const pen = newPen(size);
  const scale = Math.max(size.width / image.width, size.height / image.height);
  const [width, height] = [image.width * scale, image.height * scale];
  // Not every browser has `imageSmoothingQuality`, and no pixel is skipped in a halving.
  /** @type {ImageBitmap | OffscreenCanvas} */
  let source = image;
  while (source.width > 2 * width) {
    const half = newPen({
      width: Math.ceil(source.width / 2),
      height: Math.ceil(source.height / 2),
    });
    half.drawImage(source, 0, 0, half.canvas.width, half.canvas.height);
    source = half.canvas;
  }
  pen.fillRect(0, 0, size.width, size.height);
  pen.imageSmoothingQuality = "high";
  pen.drawImage(source, (size.width - width) / 2, (size.height - height) / 2, width, height);
  return pen.canvas;
}
