// Shrinks a large output as Python has asked. An output that holds NaN or infinity is left whole,
// so that Python can refuse it.

/** @import { ArgMax, BestRows, Tensor, ToBytes } from "../shared/messages.js" */
/** @typedef {Record<string, Tensor>} Tensors */

/**
 * @param {Tensors} outputs
 * @param {ToBytes | ArgMax | BestRows} order
 * @returns {Tensors}
 */
export function reduced(outputs, order) {
  const { [order.output]: tensor, ...others } = outputs;
  const { data, dims } = tensor;
  const fits = order.kind === "bytes" || dims.length === (order.kind === "rows" ? 3 : 4);
  if (!fits || !(data instanceof Float32Array) || !isAllFinite(data)) return outputs;
  if (order.kind === "rows") return { ...others, [order.output]: bestRows(data, dims, order) };
  const mask = order.kind === "bytes" ? toBytes(data, dims, order) : argMax(data, dims, order);
  return { ...others, [order.result]: mask };
}

/** @param {Float32Array} values */
function isAllFinite(values) {
  const bits = new Int32Array(values.buffer, values.byteOffset, values.length);
  let carries = 0;
  // One more than the largest exponent, which NaN and infinity have, carries into the sign.
  for (let i = 0; i < bits.length; i++) carries |= (bits[i] & 0x7f800000) + 0x00800000;
  return carries >= 0;
}

/**
 * @param {Float32Array} values
 * @param {number[]} dims
 * @param {ToBytes} order
 * @returns {Tensor}
 */
function toBytes(values, dims, { areLogits }) {
  const data = new Uint8Array(values.length);
  // Most of a matte is clearly one or the other.
  const [least, most] = areLogits ? [-7, 7] : [0.001, 0.999];
  for (let i = 0; i < data.length; i++) {
    const value = values[i];
    if (value >= most) data[i] = 255;
    else if (value > least) data[i] = 0.5 + 255 * (areLogits ? 1 / (1 + Math.exp(-value)) : value);
  }
  return { type: "uint8", dims, data };
}

/**
 * @param {Float32Array} values
 * @param {number[]} dims
 * @param {ArgMax} order
 * @returns {Tensor}
 */
function argMax(values, [, a, b, c], { isChannelsLast }) {
  const [height, width, classes] = isChannelsLast ? [a, b, c] : [b, c, a];
  const count = height * width;
  const [perPixel, perClass] = isChannelsLast ? [classes, 1] : [1, count];
  const data = new Uint16Array(count);
  for (let pixel = 0; pixel < count; pixel++) {
    let best = values[pixel * perPixel];
    for (let index = 1; index < classes; index++) {
      const value = values[pixel * perPixel + index * perClass];
      if (value <= best) continue;
      best = value;
      data[pixel] = index;
    }
  }
  return { type: "uint16", dims: [height, width], data };
}

/**
 * @param {Float32Array} values
 * @param {number[]} dims
 * @param {BestRows} order
 * @returns {Tensor}
 */
function bestRows(values, [, a, b], { isTransposed, first, classes, hasObjectness, least, most }) {
  const [count, width] = isTransposed ? [b, a] : [a, b];
  const [perBox, perValue] = isTransposed ? [1, count] : [width, 1];
  const scores = new Float32Array(count).fill(-Infinity);
  for (let index = first; index < first + classes; index++) {
    for (let box = 0; box < count; box++) {
      scores[box] = Math.max(scores[box], values[box * perBox + index * perValue]);
    }
  }
  /** @type {number[]} */
  let kept = [];
  for (let box = 0; box < count; box++) {
    if (hasObjectness) scores[box] *= values[box * perBox + (first - 1) * perValue];
    if (scores[box] >= Math.fround(least)) kept.push(box);
  }
  if (kept.length > most) {
    kept = kept.sort((x, y) => scores[y] - scores[x]).slice(0, most);
    kept.sort((x, y) => x - y);
  }
  const data = new Float32Array(kept.length * width);
  kept.forEach((box, row) => {
    for (let i = 0; i < width; i++) {
      data[isTransposed ? i * kept.length + row : row * width + i] =
        values[box * perBox + i * perValue];
    }
  });
  const dims = isTransposed ? [1, width, kept.length] : [1, kept.length, width];
  return { type: "float32", dims, data };
}
