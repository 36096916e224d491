// Draws a result over its frame, which is taken to fill the canvas.

/** @import { StageResult } from "tierwise" */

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
const LINE_HEIGHT = 1.5;

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("tierwise").Result} result
 */
export function drawResult(pen, result) {
  const scale = pen.canvas.width / result.frame.width;
  const textSize = Math.max(13, pen.canvas.width / 36);
  pen.font = `600 ${textSize}px system-ui, sans-serif`;
  pen.lineWidth = textSize / 7;
  const ofFrame = [result, ...Object.values(result.stages ?? {})];
  const answers = ofFrame.flatMap(withLaterAnswers);
  // Each stage starts at a colour of its own, so that a matte does not swallow the boxes on it.
  const colourOf = (/** @type {StageResult} */ answer, index = 0) =>
    index + (ofFrame.includes(answer) ? ofFrame.indexOf(answer) : ofFrame.length);
  const objects = answers.flatMap((answer) =>
    objectsOf(answer).map((object) => ({ ...object, colour: colourOf(answer, object.index) })),
  );
  for (const answer of answers)
    if (answer.mask) drawMask(pen, answer.mask, scale, colourOf(answer));
  for (const { mask, colour } of objects) if (mask) drawMask(pen, mask, scale, colour);
  for (const { box, keypoints, orientedBox, colour } of objects) {
    pen.strokeStyle = pen.fillStyle = css(colour);
    if (orientedBox) drawOrientedBox(pen, orientedBox, scale);
    else if (box)
      pen.strokeRect(box.x * scale, box.y * scale, box.width * scale, box.height * scale);
    if (keypoints) drawKeypoints(pen, keypoints, scale);
  }
  for (const object of objects) {
    const lines = [caption(object), ...topLabels(Object.values(object.stages ?? {}))];
    const { x = 0, y = 0 } = object.box ?? {};
    // Above its box, since a label would cover a small hand or face.
    const top = y * scale - lines.length * LINE_HEIGHT * textSize;
    drawLines(pen, lines, { x: x * scale, y: top, textSize }, object.colour);
  }
  drawLines(pen, topLabels(ofFrame), { x: textSize / 2, y: textSize / 2, textSize }, 0);
}

/** @param {number} colour */
const css = (colour) => `rgb(${COLOURS[colour % COLOURS.length]})`;

/** @param {StageResult} answer */
const objectsOf = ({ task, mask, predictions = [] }) =>
  task === "classify" || mask ? [] : predictions;

/** @param {import("tierwise").Prediction} prediction */
const caption = ({ label, score, trackId }) =>
  `${label}${trackId ? ` #${trackId}` : ""} ${Math.round(100 * score)}%`;

/** @param {StageResult[]} answers */
const topLabels = (answers) =>
  answers
    .filter(({ task }) => task === "classify")
    .flatMap(({ predictions = [] }) => predictions.slice(0, 1).map(caption));

/**
 * An answer, and all that later stages said about its objects.
 * @param {StageResult} answer
 * @returns {StageResult[]}
 */
function withLaterAnswers(answer) {
  const later = objectsOf(answer).flatMap(({ stages = {} }) => Object.values(stages));
  return [answer, ...later.flatMap(withLaterAnswers)];
}

/**
 * Text on a coloured ground, moved as far as it must be to stay in the picture.
 * @param {CanvasRenderingContext2D} pen
 * @param {string[]} lines
 * @param {{ x: number, y: number, textSize: number }} place
 * @param {number} colour
 */
function drawLines(pen, lines, { x, y, textSize }, colour) {
  const height = LINE_HEIGHT * textSize;
  lines.forEach((line, row) => {
    const width = pen.measureText(line).width + textSize;
    const left = Math.max(0, Math.min(x, pen.canvas.width - width));
    const top = Math.max(0, y) + row * height;
    pen.fillStyle = css(colour);
    pen.fillRect(left, top, width, height);
    pen.fillStyle = "#101318";
    pen.fillText(line, left + textSize / 2, top + 1.1 * textSize);
  });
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
 * @param {number} index Which colour a matte gets.
 */
function drawMask(pen, { kind, data, width, height, transform }, scale, index) {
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
