// Tries a painter on a known picture, since a wrong one would show the room without any error.
import { keepsRotation, release, snapshot } from "../snapshot.js";
import { newPen } from "./canvases.js";

/** @import { CanvasPainter } from "./canvas-painter.js" */
/** @import { Frame } from "./compositor.js" */
/** @import { GlPainter } from "./gl-painter.js" */

const HALF = 16;
const SIZE = { width: 2 * HALF, height: 2 * HALF };
// The picture's quarters. The matte keeps the first three; the last is striped, and blurs to grey.
const QUARTERS = [
  [255, 0, 0],
  [0, 255, 0],
  [0, 0, 255],
  [128, 128, 128],
];
const MOST_ERROR = 40;

/** @param {typeof GlPainter | typeof CanvasPainter} Painter */
export async function paintsRightly(Painter) {
  /** @type {GlPainter | CanvasPainter | undefined} */
  let painter;
  /** @type {Frame | undefined} */
  let frame;
  try {
    // It is of the kind that a video's frames have in this browser.
    frame = /** @type {Frame} */ (await snapshot(knownPicture().canvas, keepsRotation()));
    painter = new Painter(SIZE, { blur: 2 });
    await painter.paint(frame, {
      width: 2,
      height: 2,
      transform: [HALF, 0, 0, HALF, 0, 0],
      alpha: Uint8Array.of(255, 255, 255, 0),
    });
    const pen = newPen(SIZE);
    pen.drawImage(painter.canvas, 0, 0);
    return QUARTERS.every((colour, quarter) => {
      const [x, y] = cornerOf(quarter);
      const { data } = pen.getImageData(x + HALF / 2, y + HALF / 2, 1, 1);
      return colour.every((level, channel) => Math.abs(data[channel] - level) <= MOST_ERROR);
    });
  } catch {
    return false;
  } finally {
    release(frame);
    painter?.close();
  }
}

function knownPicture() {
  const pen = newPen(SIZE);
  for (const [quarter, colour] of QUARTERS.entries()) {
    pen.fillStyle = `rgb(${colour})`;
    pen.fillRect(...cornerOf(quarter), HALF, HALF);
  }
  for (let x = HALF; x < SIZE.width; x++) {
    pen.fillStyle = x % 2 ? "white" : "black";
    pen.fillRect(x, HALF, 1, HALF);
  }
  return pen;
}

/** @type {(quarter: number) => [number, number]} */
const cornerOf = (quarter) => [(quarter % 2) * HALF, (quarter >> 1) * HALF];
