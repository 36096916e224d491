// The part behind `watch()`.
import { TierwiseError } from "../../shared/errors.js";
import { closeCamera, openCamera } from "./camera.js";
import { Feed } from "./feed.js";

export { watchByTag } from "./by-tag.js";

/**
 * @typedef {object} Owner
 * @property {number} id For the feed.
 * @property {EventTarget} agent
 * @property {() => Promise<any>} camera Its settings.
 * @property {(name: string) => Promise<any>} part
 * @property {() => boolean} isWanted False once a later call has replaced this one.
 * @property {(error?: Error) => void} onEnd
 */

/**
 * @param {any} source
 * @param {import("./feed.js").WatchOptions & { overlay?: boolean | HTMLVideoElement }} options
 * @param {Owner} owner
 */
export async function openFeed(source, options, { id, agent, camera, part, isWanted, onEnd }) {
  const shown = options.overlay === true ? source : options.overlay;
  if (options.overlay && shown?.localName !== "video") {
    const cure = "Watch a video element, or pass the one that shows the stream as `overlay`.";
    throw new TierwiseError("bad_video", `The overlay needs a video element. ${cure}`);
  }
  const overlay = shown && (await part("overlay"));
  const stream = source === undefined && isWanted() ? await openCamera(await camera()) : null;
  if (!isWanted()) {
    if (stream) closeCamera(stream);
    throw new TierwiseError("stopped", "The watch ended before it had begun.");
  }
  const feed = new Feed(id, stream ?? source, !!stream, options, onEnd);
  if (overlay) overlay.show(agent, shown, feed.signal);
  return feed;
}
