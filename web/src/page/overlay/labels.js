// Puts text on the picture: upright, whole, and out of the way of faces.

/** @import { Box, View } from "./draw.js" */
/** @typedef {[name: string, ...figures: string[]]} Line Each figure begins with its separator. */

const LINE_HEIGHT = 1.5;
// Covering a face is this much worse than covering another label or the object itself.
const COST_OF_A_FACE = 100;

/** @param {string} text It has the direction of its own first letter, and not the page's. */
const directionOf = (text) => (/^\P{L}*[\p{sc=Arabic}\p{sc=Hebrew}]/u.test(text) ? "rtl" : "ltr");

/**
 * Draws an object's label beside it, in the first place where it covers least.
 * @param {CanvasRenderingContext2D} pen
 * @param {Line[]} lines
 * @param {Box & { isBody: boolean }} object In the canvas's pixels, like `faces` and `taken`.
 * @param {{ faces: Box[], taken: Box[] }} others The label adds itself to `taken`.
 * @param {View} view
 * @param {string} ground
 */
export function drawLabel(pen, lines, object, { faces, taken }, view, ground) {
  const { fitted, size } = setText(pen, lines, view);
  const { x, y, width, height } = object;
  const [above, below, gap] = [y - size.height, y + height, view.textSize / 3];
  // The drawing lags behind the video, so a body that rises would lift its face into a label above.
  const atTheHips = [x + width + gap, x - size.width - gap].map((x) => ({ x, y: y + height / 2 }));
  const corners = [
    ...(object.isBody ? atTheHips : []),
    { x, y: above },
    { x: x + width - size.width, y: above },
    { x, y: below },
    { x: x + width + gap, y },
    { x: x - size.width - gap, y },
    { x: x + width + gap, y: below - size.height },
    { x: x - size.width - gap, y: below - size.height },
    { x: x + width - size.width, y: below },
  ];
  // Where a model gives no keypoints, a face would be in the upper half of its box.
  const avoided = [...taken, { x, y, width, height: height / 2 }];
  let best = { cost: Infinity, block: { ...corners[0], ...size } };
  for (const corner of corners) {
    const block = onPicture({ ...corner, ...size }, pen.canvas, view);
    const cost = Math.floor(COST_OF_A_FACE * covered(block, faces) + covered(block, avoided));
    if (cost < best.cost) best = { cost, block };
    if (!cost) break;
  }
  taken.push(best.block);
  paint(pen, fitted, best.block, view, ground);
}

/**
 * Writes what was read over its line, since a page has no room beside its lines. It is never
 * mirrored or upside down.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {{ cx: number, cy: number, width: number, height: number, angle: number }} box
 * @param {DOMMatrix} matrix
 * @param {string} ground
 */
export function drawText(pen, text, { cx, cy, width, height, angle }, matrix, ground) {
  const { a, b, c, d, e, f } = matrix.translate(cx, cy).rotate(angle);
  const [length, size] = [width * Math.hypot(a, b), height * Math.hypot(c, d)];
  pen.save();
  pen.translate(e, f);
  pen.rotate(Math.atan(b / a));
  pen.fillStyle = ground;
  pen.globalAlpha = 0.9;
  pen.fillRect(-length / 2, -size / 2, length, size);
  Object.assign(pen, { globalAlpha: 1, textAlign: "center", textBaseline: "middle" });
  pen.fillStyle = "#101318";
  pen.font = `600 ${size / LINE_HEIGHT}px system-ui, sans-serif`;
  pen.direction = directionOf(text);
  pen.fillText(text, 0, 0, length);
  pen.restore();
}

/**
 * Draws text on a background, moved and shortened as needed to stay in the picture.
 * @param {CanvasRenderingContext2D} pen
 * @param {Line[]} lines
 * @param {{ x: number, y: number }} corner
 * @param {View} view
 * @param {string} ground
 * @param {string} [ink]
 */
export function drawLines(pen, lines, corner, view, ground, ink) {
  const { fitted, size } = setText(pen, lines, view);
  paint(pen, fitted, onPicture({ ...corner, ...size }, pen.canvas, view), view, ground, ink);
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {Line[]} lines
 * @param {View} view
 */
function setText(pen, lines, view) {
  const { textSize } = view;
  const widthOf = (/** @type {string} */ line) => pen.measureText(line).width + textSize;
  const room = Math.min(pen.canvas.width, boundsOf(view.visible, view.matrix).width);
  const fitted = lines.flatMap((line) => shortened(line, (text) => widthOf(text) <= room) ?? []);
  const height = fitted.length * LINE_HEIGHT * textSize;
  return { fitted, size: { width: Math.max(0, ...fitted.map(widthOf)), height } };
}

/** @type {(block: Box, canvas: { width: number, height: number }, view: View) => Box} */
function onPicture(block, canvas, { matrix, visible }) {
  // The picture may be turned, so its edges are found in the frame's own pixels.
  const inFrame = boundsOf(movedInto(block, wholeOf(canvas)), matrix.inverse());
  const { x, y, width, height } = movedInto(inFrame, visible);
  const centre = matrix.transformPoint({ x: x + width / 2, y: y + height / 2 });
  return { ...block, x: centre.x - block.width / 2, y: centre.y - block.height / 2 };
}

/**
 * @param {CanvasRenderingContext2D} pen
 * @param {string[]} lines
 * @param {Box} block
 * @param {View} view
 * @param {string} ground
 */
function paint(pen, lines, { x, y }, { textSize }, ground, ink = "#101318") {
  pen.textAlign = "left"; // on a right-to-left page, text would otherwise end where it should begin
  lines.forEach((line, row) => {
    const top = y + row * LINE_HEIGHT * textSize;
    pen.fillStyle = ground;
    pen.fillRect(x, top, pen.measureText(line).width + textSize, LINE_HEIGHT * textSize);
    pen.fillStyle = ink;
    pen.direction = directionOf(line);
    pen.fillText(line, x + textSize / 2, top + 1.1 * textSize);
  });
}

/**
 * Shortens a line's name until the line fits. Then the name goes, and then the last figures. No
 * number is ever cut, since what is left would be another number.
 * @param {Line} line
 * @param {(text: string) => boolean} fits
 */
function shortened([name, ...figures], fits) {
  const pieces = name.match(/\d+(?:[.,]\d+)*|./gsu) ?? [];
  for (let kept = pieces.length; kept > 0; kept--) {
    const start = kept === pieces.length ? name : `${pieces.slice(0, kept).join("").trimEnd()}…`;
    if (fits(start + figures.join(""))) return start + figures.join("");
  }
  for (let kept = figures.length; kept > 0; kept--) {
    const text = figures
      .slice(0, kept)
      .join("")
      .replace(/^[,: ]+/, "");
    if (fits(text)) return text;
  }
}

/** @param {{ width: number, height: number }} size */
export const wholeOf = ({ width, height }) => new DOMRect(0, 0, width, height);

/** @type {(a: Box, b: Box) => [across: number, down: number]} Negative if they lie apart. */
const shared = (a, b) => [
  Math.min(a.x + a.width, b.x + b.width) - Math.max(a.x, b.x),
  Math.min(a.y + a.height, b.y + b.height) - Math.max(a.y, b.y),
];

/** @type {(a: Box, b: Box) => boolean} */
export const overlap = (a, b) => Math.min(...shared(a, b)) >= 0;

/** @type {(block: Box, others: Box[]) => number} */
const covered = (block, others) =>
  others
    .map((other) => shared(block, other))
    .reduce((sum, [across, down]) => sum + Math.max(0, across) * Math.max(0, down), 0);

/** @type {(box: Box, room: Box) => Box} */
const movedInto = ({ x, y, width, height }, room) => ({
  x: Math.max(room.x, Math.min(x, room.x + room.width - width)),
  y: Math.max(room.y, Math.min(y, room.y + room.height - height)),
  width,
  height,
});

/** @type {(box: Box, matrix: DOMMatrix) => Box} */
export function boundsOf({ x, y, width, height }, { a, b, c, d, e, f }) {
  const [middleX, middleY] = [x + width / 2, y + height / 2];
  const across = Math.abs(a * width) + Math.abs(c * height);
  const down = Math.abs(b * width) + Math.abs(d * height);
  return {
    x: a * middleX + c * middleY + e - across / 2,
    y: b * middleX + d * middleY + f - down / 2,
    width: across,
    height: down,
  };
}

/** @type {(points: { x: number, y: number }[]) => Box} */
export function boxAround(points) {
  const [xs, ys] = [points.map(({ x }) => x), points.map(({ y }) => y)];
  const [x, y] = [Math.min(...xs), Math.min(...ys)];
  return { x, y, width: Math.max(...xs) - x, height: Math.max(...ys) - y };
}
