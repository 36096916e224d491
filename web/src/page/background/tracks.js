// The two ways to make a video track from pictures. Neither waits for animation frames or the
// page's timers, which stop or slow down in a hidden tab.
import { newPen } from "./canvases.js";

/** @import { Size } from "./canvases.js" */
/**
 * @typedef {object} Outlet
 * @property {MediaStreamTrack} track
 * @property {(picture: OffscreenCanvas, timestamp: number) => Promise<void> | void} send The
 *   timestamp is in microseconds.
 */
/**
 * @typedef {new (init: { kind: "video" }) =>
 *   MediaStreamTrack & { writable: WritableStream<VideoFrame> }} Generator
 */

const MOST_WAITS = 100;
let doStreamsAskTracks = false;

/**
 * @param {Partial<Size>} size What the track's `getSettings()` gives until its first picture.
 * @param {AbortSignal} signal Ends the track and its clones.
 * @returns {Promise<Outlet>}
 */
export async function openTrack({ width, height }, signal) {
  const hasStreams =
    "MediaStreamTrackProcessor" in globalThis && "MediaStreamTrackGenerator" in globalThis;
  const size = width && height ? { width, height } : undefined;
  return hasStreams ? throughGenerator(size, signal) : throughCanvas(size, signal);
}

/** @type {(size: Size | undefined, signal: AbortSignal) => Promise<Outlet>} */
async function throughGenerator(size, signal) {
  /** @type {Generator} */
  const Generator = Reflect.get(globalThis, "MediaStreamTrackGenerator");
  const track = new Generator({ kind: "video" });
  const writer = track.writable.getWriter();
  signal.addEventListener("abort", () => {
    track.stop(); // first, or closing the writer would send it an `ended` event
    writer.close().catch(() => {});
  });
  /** @type {Outlet["send"]} */
  async function send(picture, timestamp) {
    const frame = new VideoFrame(picture, { timestamp, alpha: "discard" });
    // It fails once the track has ended, which the caller looks out for.
    await writer.write(frame).catch(() => frame.close());
  }
  if (size) {
    // The track learns its size from a frame, a moment later. No one can see this one yet.
    await send(newPen(size).canvas, 0);
    for (let waits = 0; waits < MOST_WAITS && !track.getSettings().width; waits++) {
      await new Promise((resolve) => setTimeout(resolve, 10));
    }
  }
  return { track, send };
}

/** @type {(size: Size | undefined, signal: AbortSignal) => Outlet} */
function throughCanvas(size, signal) {
  const canvas = Object.assign(document.createElement("canvas"), size);
  // A canvas in main memory outlives the GPU.
  const pen = /** @type {CanvasRenderingContext2D} */ (
    canvas.getContext("2d", { alpha: false, willReadFrequently: true })
  );
  const [track] = canvas.captureStream().getVideoTracks();
  endClonesWith(track, signal);
  makeStreamsAskTracks();
  signal.addEventListener("abort", () => {
    track.stop();
    // A clone that another frame's code made is out of reach. It is left with no picture.
    pen.fillRect(0, 0, canvas.width, canvas.height);
  });
  /** @type {Outlet["send"]} */
  function send(picture) {
    const { width, height } = picture;
    if (canvas.width !== width || canvas.height !== height)
      Object.assign(canvas, { width, height });
    pen.drawImage(picture, 0, 0);
  }
  return { track, send };
}

/**
 * A canvas cannot end its tracks, so they are found as they are made.
 * @param {MediaStreamTrack} track
 * @param {AbortSignal} signal
 */
function endClonesWith(track, signal) {
  const { clone } = track;
  track.clone = () => {
    const copy = clone.call(track);
    endClonesWith(copy, signal);
    signal.addEventListener("abort", () => endAloud(copy));
    return copy;
  };
}

/** `MediaStream.clone()` bypasses a track's own `clone`. Streams with no such track are left to it. */
function makeStreamsAskTracks() {
  if (doStreamsAskTracks) return;
  doStreamsAskTracks = true;
  const { clone } = MediaStream.prototype;
  MediaStream.prototype.clone = function () {
    const tracks = this.getTracks();
    if (!tracks.some((track) => Object.hasOwn(track, "clone"))) return clone.call(this);
    return new MediaStream(tracks.map((track) => track.clone()));
  };
}

/**
 * As when a camera is unplugged, whoever holds the track is told.
 * @param {MediaStreamTrack} track
 */
export function endAloud(track) {
  if (track.readyState !== "live") return;
  track.stop();
  // Its holder hears of it once all else has ended.
  queueMicrotask(() => track.dispatchEvent(new Event("ended")));
}
