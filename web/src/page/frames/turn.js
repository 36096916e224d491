// Finds how a video is turned, in a browser whose VideoFrame does not say. A frame that comes as it
// is stored can then go to Python with its turn, and need not be drawn at its full size.

const SIDE = 16;
// A camera at the other end of a call can be turned over with no event.
const TRUSTED_MS = 250;
// In levels of 255, on average. The two pictures are shrunk in different ways.
const MOST_ERROR = 12;
const CLEARLY_WORSE = 3;

/** @type {WeakMap<HTMLVideoElement, { circumstances: string, at: number, turn?: number }>} */
const findings = new WeakMap();
/** @type {OffscreenCanvasRenderingContext2D | undefined} */
let pen;

/**
 * By how many degrees clockwise the video shows this frame turned. Undefined if that cannot be told,
 * as for a blank picture, or if the video shows it in some other way.
 * @param {HTMLVideoElement} video
 * @param {VideoFrame} frame
 */
export function turnOf(video, frame) {
  const { videoWidth, videoHeight, currentSrc, srcObject } = video;
  const sizes = [videoWidth, videoHeight, frame.displayWidth, frame.displayHeight];
  const circumstances = `${sizes} ${currentSrc} ${Object(srcObject).id} ${screen.orientation?.angle}`;
  let found = findings.get(video);
  if (found?.circumstances !== circumstances || performance.now() - found.at > TRUSTED_MS) {
    found = { circumstances, at: performance.now(), turn: compared(video, frame) };
    findings.set(video, found);
  }
  return found.turn;
}

/**
 * @param {HTMLVideoElement} video
 * @param {VideoFrame} frame
 */
function compared(video, frame) {
  const [shown, stored] = [shrunk(video), shrunk(frame)];
  const sizes = [frame.displayWidth, frame.displayHeight];
  const errors = [0, 90, 180, 270].map((turn) => {
    const [width, height] = turn % 180 ? sizes.toReversed() : sizes;
    const fits = width === video.videoWidth && height === video.videoHeight;
    return { turn, error: fits ? difference(shown, stored, turn) : Infinity };
  });
  const [best, next] = errors.sort((one, other) => one.error - other.error);
  const isClear = best.error <= MOST_ERROR && next.error > CLEARLY_WORSE * (best.error + 1);
  return isClear ? best.turn : undefined;
}

/** @param {HTMLVideoElement | VideoFrame} picture */
function shrunk(picture) {
  pen ??= /** @type {OffscreenCanvasRenderingContext2D} */ (
    new OffscreenCanvas(SIDE, SIDE).getContext("2d")
  );
  pen.clearRect(0, 0, SIDE, SIDE);
  pen.drawImage(picture, 0, 0, SIDE, SIDE);
  return pen.getImageData(0, 0, SIDE, SIDE).data;
}

/**
 * @param {Uint8ClampedArray} shown
 * @param {Uint8ClampedArray} stored
 * @param {number} turn
 */
function difference(shown, stored, turn) {
  let total = 0;
  for (let pixel = 0; pixel < SIDE * SIDE; pixel++) {
    let [x, y] = [pixel % SIDE, Math.floor(pixel / SIDE)];
    for (let left = turn; left; left -= 90) [x, y] = [y, SIDE - 1 - x];
    total += Math.abs(shown[4 * pixel + 1] - stored[4 * (SIDE * y + x) + 1]);
  }
  return total / (SIDE * SIDE);
}
