// Draws a result over its frame. Shapes turn and mirror with the picture, and text stays upright.
import { boundsOf, boxAround, drawLabel, drawLines, drawText, overlap, wholeOf } from "./labels.js";
import { drawKeypoints, drawSkeleton, facesOf, sideColour } from "./skeleton.js";

/** @import { Agent, Prediction, StageResult } from "tierwise" */
/** @import { Line } from "./labels.js" */

const COLOURS = [
  [79, 209, 197],
  [255, 176, 59],
  [255, 122, 162],
  [130, 170, 255],
  [176, 222, 92],
  [208, 150, 255],
];
const FOOTER_SHARE = 0.87;
const SMALLEST_TEXT = 13;

/**
 * @typedef {object} View Where a frame lies on the canvas.
 * @property {DOMMatrix} matrix From the frame's pixels to the canvas's.
 * @property {DOMRect} visible The part of the frame that shows.
 * @property {number} textSize In the canvas's pixels.
 * @property {boolean} [showsPrint] Whether lines of text stay bare, as their words are told elsewhere.
 */
/** @typedef {{ x: number, y: number, width: number, height: number }} Box */

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("tierwise").Result} result
 * @param {View} [view] Without one, the frame fills the canvas.
 * @param {Agent["skeletons"]} [skeletons]
 */
export function drawResult(pen, result, view = fillingView(pen, result.frame), skeletons = {}) {
  const { matrix, visible, textSize } = view;
  pen.save();
  pen.font = `600 ${textSize}px system-ui, sans-serif`;
  pen.lineWidth = textSize / 7;
  pen.clip(outline(visible, matrix));
  /** @type {[stage: string, answer: StageResult][]} */
  const named = Object.entries({ model: result, ...result.stages });
  const ofFrame = named.map(([, answer]) => answer);
  const answers = named.flatMap(withLaterAnswers);
  // Each stage starts at a colour of its own, so that a matte does not swallow the boxes on it.
  const colourOf = (/** @type {StageResult} */ answer, index = 0) =>
    index + (ofFrame.includes(answer) ? ofFrame.indexOf(answer) : ofFrame.length);
  const objects = answers.flatMap(([stage, answer]) =>
    objectsOf(answer).map((object) => ({
      ...object,
      colour: colourOf(answer, object.index),
      skeleton: object.keypoints && Object.hasOwn(skeletons, stage) ? skeletons[stage] : undefined,
    })),
  );
  for (const [, answer] of answers)
    if (answer.mask) drawMask(pen, answer.mask, matrix, colourOf(answer));
  for (const { mask, colour } of objects) if (mask) drawMask(pen, mask, matrix, colour);
  for (const { label, box, keypoints, orientedBox, colour, skeleton } of objects) {
    if (keypoints && skeleton) {
      drawSkeleton(pen, keypoints, label, skeleton, view);
      continue;
    }
    pen.strokeStyle = pen.fillStyle = css(colour);
    if (orientedBox) pen.stroke(orientedOutline(orientedBox, matrix));
    else if (box) pen.stroke(outline(box, matrix));
    if (keypoints) drawKeypoints(pen, keypoints, matrix);
  }
  const heads = objects.map((object) => facesOf(object, object.skeleton));
  const others = { faces: heads.flat().map((face) => boundsOf(face, matrix)), taken: [] };
  objects.forEach((object, row) => {
    const { box = visible, label, colour, skeleton } = object;
    if (!overlap(box, visible) || !overlap(boundsOf(box, matrix), wholeOf(pen.canvas))) return;
    const { text, orientedBox } = object;
    const lines = topLabels(Object.values(object.stages ?? {}));
    if (!text || !orientedBox) lines.unshift(caption(object));
    else if (!view.showsPrint) drawText(pen, text, orientedBox, matrix, css(colour));
    if (!lines.length) return;
    const whole = boundsOf(boxAround([box, ...heads[row]].flatMap(cornersOf)), matrix);
    const isBody = heads[row].some((head) => head !== box);
    drawLabel(
      pen,
      lines,
      { ...whole, isBody },
      others,
      view,
      skeleton ? sideColour(label) : css(colour),
    );
  });
  const { x, y } = boundsOf(visible, matrix);
  const corner = { x: Math.max(0, x) + textSize / 2, y: Math.max(0, y) + textSize / 2 };
  drawLines(pen, topLabels(ofFrame), corner, view, css(0));
  pen.restore();
}

/**
 * A line of small print at the bottom of the picture.
 * @param {CanvasRenderingContext2D} pen
 * @param {Line} line
 * @param {View} view
 */
export function drawFooter(pen, line, view) {
  const textSize = FOOTER_SHARE * view.textSize;
  pen.font = `${textSize}px system-ui, sans-serif`;
  const corner = { x: 0, y: pen.canvas.height };
  drawLines(pen, [line], corner, { ...view, textSize }, "#101318cc", "#fff");
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {{ width: number, height: number }} frame
 * @returns {View}
 */
function fillingView({ canvas }, frame) {
  const matrix = new DOMMatrix().scale(canvas.width / frame.width);
  // The page may show the canvas smaller, and its text must stay readable on a phone.
  const { width, height, clientWidth, clientHeight } = canvas;
  const shrunk = Math.max(width / (clientWidth || width), height / (clientHeight || height));
  const textSize = Math.max(SMALLEST_TEXT * shrunk, width / 36);
  return { matrix, visible: wholeOf(frame), textSize };
}

/** @param {number} colour */
const css = (colour) => `rgb(${COLOURS[colour % COLOURS.length]})`;

/** @type {(answer: StageResult) => Prediction[]} */
const objectsOf = ({ task, mask, predictions = [] }) =>
  task === "classify" || mask ? [] : predictions;

/** @type {(prediction: Prediction) => Line} */
function caption({ label, score, trackId, gesture, text }) {
  if (text) return [text];
  const name = `${label}${trackId ? ` #${trackId}` : ""}`;
  if (gesture && gesture.label !== "none") return [name, `: ${gesture.label.replaceAll("_", " ")}`];
  return [name, ` ${Math.round(100 * score)}%`];
}

/** @param {Box} box */
const cornersOf = ({ x, y, width, height }) => [
  { x, y },
  { x: x + width, y: y + height },
];

/** @param {StageResult[]} answers */
const topLabels = (answers) =>
  answers
    .filter(({ task }) => task === "classify")
    .flatMap(({ predictions = [] }) => predictions.slice(0, 1).map(caption));

/**
 * An answer, and all that later stages said about its objects.
 * @param {[stage: string, answer: StageResult]} named
 * @returns {[stage: string, answer: StageResult][]}
 */
function withLaterAnswers([stage, answer]) {
  const later = objectsOf(answer).flatMap(({ stages = {} }) => Object.entries(stages));
  return [[stage, answer], ...later.flatMap(withLaterAnswers)];
}

/**
 * The path is transformed and the pen is not, so that lines keep their width.
 * @param {Box} box
 * @param {DOMMatrix} matrix
 */
function outline({ x, y, width, height }, matrix) {
  const [plain, placed] = [new Path2D(), new Path2D()];
  plain.rect(x, y, width, height);
  placed.addPath(plain, matrix);
  return placed;
}

/**
 * @param {NonNullable<import("tierwise").Prediction["orientedBox"]>} box
 * @param {DOMMatrix} matrix
 */
function orientedOutline({ cx, cy, width, height, angle }, matrix) {
  const centred = { x: -width / 2, y: -height / 2, width, height };
  return outline(centred, matrix.translate(cx, cy).rotate(angle));
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {import("tierwise").Mask} mask
 * @param {DOMMatrix} matrix
 * @param {number} index Which colour a matte gets.
 */
function drawMask(pen, { kind, data, width, height, transform }, matrix, index) {
  const image = new ImageData(width, height);
  for (let i = 0; i < data.length; i++) {
    const isMatte = kind === "matte";
    image.data.set(COLOURS[(isMatte ? index : data[i]) % COLOURS.length], 4 * i);
    image.data[4 * i + 3] = isMatte ? data[i] / 2 : data[i] && 128;
  }
  const layer = new OffscreenCanvas(width, height);
  layer.getContext("2d")?.putImageData(image, 0, 0);
  pen.setTransform(matrix.multiply(new DOMMatrix([...transform])));
  pen.drawImage(layer, 0, 0);
  pen.resetTransform();
}
