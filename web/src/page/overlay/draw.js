// Draws a result over its frame, which is taken to fill the canvas.

const COLOURS = [
  [79, 209, 197],
  [255, 176, 59],
  [255, 122, 162],
  [130, 170, 255],
  [176, 222, 92],
  [208, 150, 255],
];
// More points than this are a mesh, and are drawn finer.
const MESH_POINTS = 100;
const VISIBLE = 0.5;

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
  for (const { index, mask } of shown) if (mask) drawMask(pen, mask, scale, index);
  for (const { index, label, score, box, trackId, keypoints, orientedBox } of shown) {
    const [x, y] = box ? [box.x * scale, box.y * scale] : [textSize / 2, textSize / 2];
    const text = `${label}${trackId ? ` #${trackId}` : ""} ${Math.round(100 * score)}%`;
    pen.strokeStyle = pen.fillStyle = `rgb(${COLOURS[box ? index % COLOURS.length : 0]})`;
    if (orientedBox) drawOrientedBox(pen, orientedBox, scale);
    else if (box) pen.strokeRect(x, y, box.width * scale, box.height * scale);
    if (keypoints) drawKeypoints(pen, keypoints, scale);
    pen.fillRect(x, y, pen.measureText(text).width + textSize, 1.5 * textSize);
    pen.fillStyle = "#101318";
    pen.fillText(text, x + textSize / 2, y + 1.1 * textSize);
  }
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {NonNullable<import("tierwise").Prediction["orientedBox"]>} box
 * @param {number} scale
 */
function drawOrientedBox(pen, { cx, cy, width, height, angle }, scale) {
  pen.translate(cx * scale, cy * scale);
  pen.rotate((angle * Math.PI) / 180);
  pen.strokeRect((-width * scale) / 2, (-height * scale) / 2, width * scale, height * scale);
  pen.resetTransform();
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("tierwise").Keypoint[]} keypoints
 * @param {number} scale
 */
function drawKeypoints(pen, keypoints, scale) {
  const radius = pen.lineWidth * (keypoints.length > MESH_POINTS ? 0.5 : 1.5);
  pen.beginPath();
  for (const { x, y, score = 1 } of keypoints) {
    if (score < VISIBLE) continue;
    pen.moveTo(x * scale + radius, y * scale);
    pen.arc(x * scale, y * scale, radius, 0, 2 * Math.PI);
  }
  pen.fill();
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("tierwise").Mask} mask
 * @param {number} scale
 * @param {number} [index] The class whose colour a matte gets.
 */
function drawMask(pen, { kind, data, width, height, transform }, scale, index = 0) {
  const image = new ImageData(width, height);
  for (let i = 0; i < data.length; i++) {
    const isMatte = kind === "matte";
    image.data.set(COLOURS[(isMatte ? index : data[i]) % COLOURS.length], 4 * i);
    image.data[4 * i + 3] = isMatte ? data[i] / 2 : data[i] && 128;
  }
  const layer = new OffscreenCanvas(width, height);
  layer.getContext("2d")?.putImageData(image, 0, 0);
  const [a, b, c, d, e, f] = transform.map((value) => value * scale);
  pen.setTransform(a, b, c, d, e, f);
  pen.drawImage(layer, 0, 0);
  pen.resetTransform();
}
