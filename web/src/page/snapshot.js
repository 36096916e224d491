// Takes hold of a picture at the moment of the call, in a form that can go to a worker.
import { isBlob } from "../shared/channel.js";
import { turnOf } from "./frames/turn.js";

/** @typedef {Blob | ImageBitmap | VideoFrame} Snapshot */

/**
 * These compare the type's name, which also works for an element from another iframe.
 * @param {unknown} source
 * @returns {source is HTMLVideoElement}
 */
export function isVideo(source) {
  return Object(source).localName === "video";
}

/**
 * @param {unknown} source
 * @returns {source is HTMLImageElement}
 */
export function isImage(source) {
  return Object(source).localName === "img";
}

/**
 * @param {import("../index.js").Source} source
 * @param {boolean} [asFrame] A VideoFrame refers to a bitmap's pixels; a second bitmap copies them.
 * @returns {Promise<Snapshot>}
 */
export async function snapshot(source, asFrame) {
  if (isBlob(source)) return source; // decoded in the worker, when its turn comes
  if (isImage(source) && !source.complete) await source.decode();
  if (isVideo(source) && !keepsRotation()) return drawn(source);
  // A VideoFrame refers to the decoder's picture, where a bitmap would convert it on this thread.
  if (isVideo(source)) return new VideoFrame(source);
  const isFrame = asFrame || "codedWidth" in source;
  return isFrame && globalThis.VideoFrame
    ? new VideoFrame(/** @type {CanvasImageSource} */ (source), { timestamp: 0 })
    : createImageBitmap(source);
}

/**
 * A video's picture for Python alone, which can read it as it is stored, given its turn.
 * @param {HTMLVideoElement} video
 * @returns {Promise<{ image: Snapshot, turn?: number }>}
 */
export async function asStored(video) {
  if (globalThis.VideoFrame && !keepsRotation()) {
    const image = new VideoFrame(video);
    const turn = turnOf(video, image);
    if (turn !== undefined) return { image, turn };
    image.close();
  }
  return { image: await snapshot(video) };
}

/** Without it, the frames of a portrait camera or of a turned file come as they are stored. */
export function keepsRotation() {
  return "rotation" in Object(globalThis.VideoFrame?.prototype);
}

/**
 * The picture as the video shows it.
 * @param {HTMLVideoElement} video
 */
function drawn(video) {
  // Without a picture this fails, where `drawImage` would silently draw nothing.
  if (video.readyState < 2) return createImageBitmap(video);
  const canvas = new OffscreenCanvas(video.videoWidth, video.videoHeight);
  canvas.getContext("2d")?.drawImage(video, 0, 0);
  return canvas.transferToImageBitmap();
}

/**
 * A second handle on the same pixels. The first stays here, in case the worker dies with this one.
 * @param {Snapshot} picture
 */
export async function copyOf(picture) {
  if (isBlob(picture)) return picture;
  return "clone" in picture ? picture.clone() : createImageBitmap(picture);
}

/** @param {Snapshot} [picture] */
export function release(picture) {
  if (picture && !isBlob(picture)) picture.close();
}
