// Draws a result over its frame, which is taken to fill the canvas.

const COLOURS = [
  [79, 209, 197],
  [255, 176, 59],
  [255, 122, 162],
  [130, 170, 255],
  [176, 222, 92],
  [208, 150, 255],
];

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("tierwise").Result} result
 */
export function drawResult(pen, { task, frame, predictions = [], mask }) {
  const scale = pen.canvas.width / frame.width;
  const textSize = Math.max(13, pen.canvas.width / 36);
  pen.font = `600 ${textSize}px system-ui, sans-serif`;
  pen.lineWidth = textSize / 7;
  if (mask) drawMask(pen, mask, scale);
  const shown = task === "classify" ? predictions.slice(0, 1) : mask ? [] : predictions;
  for (const { index, label, score, box, trackId } of shown) {
    const [x, y] = box ? [box.x * scale, box.y * scale] : [textSize / 2, textSize / 2];
    const text = `${label}${trackId ? ` #${trackId}` : ""} ${Math.round(100 * score)}%`;
    pen.strokeStyle = pen.fillStyle = `rgb(${COLOURS[box ? index % COLOURS.length : 0]})`;
    if (box) pen.strokeRect(x, y, box.width * scale, box.height * scale);
    pen.fillRect(x, y, pen.measureText(text).width + textSize, 1.5 * textSize);
    pen.fillStyle = "#101318";
    pen.fillText(text, x + textSize / 2, y + 1.1 * textSize);
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("tierwise").Mask} mask
 * @param {number} scale
 */
function drawMask(pen, { kind, data, width, height, transform }, scale) {
  const image = new ImageData(width, height);
  for (let i = 0; i < data.length; i++) {
    const isMatte = kind === "matte";
    image.data.set(COLOURS[isMatte ? 0 : data[i] % COLOURS.length], 4 * i);
    image.data[4 * i + 3] = isMatte ? data[i] / 2 : data[i] && 128;
  }
  const layer = new OffscreenCanvas(width, height);
  layer.getContext("2d")?.putImageData(image, 0, 0);
  const [a, b, c, d, e, f] = transform.map((value) => value * scale);
  pen.setTransform(a, b, c, d, e, f);
  pen.drawImage(layer, 0, 0);
  pen.resetTransform();
}
