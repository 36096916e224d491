// The entry of the script behind `watch()`, which loads on demand. It belongs to a release, and any
// release's `tierwise.js` may load it, so `Owner` and the exports keep their names.
import { TierwiseError } from "../../shared/errors.js";
import { isVideo } from "../snapshot.js";
import { closeCamera, openCamera } from "./camera.js";
import { Feed } from "./feed.js";

export { watchByTag } from "./by-tag.js";

/** @import { Agent, Camera, WatchOptions } from "../../index.js" */
/** @import { Scripts } from "../on-demand.js" */

/**
 * @typedef {object} Owner
 * @property {number} id For the feed.
 * @property {Pick<Agent, "addEventListener">} agent
 * @property {() => Promise<Required<Camera>>} camera Its settings.
 * @property {(name: "overlay") => Promise<Scripts["overlay"]>} part Loads another script.
 * @property {() => boolean} isWanted False once a later call has replaced this one.
 * @property {(error?: Error) => void} onEnd
 */

/**
 * @param {HTMLVideoElement | MediaStream | undefined} source
 * @param {WatchOptions} options
 * @param {Owner} owner
 */
export async function openFeed(source, options, { id, agent, camera, part, isWanted, onEnd }) {
  const shown = videoToDrawOver(source, options);
  const overlay = shown && (await part("overlay"));
  const stream = source === undefined && isWanted() ? await openCamera(await camera()) : null;
  if (!isWanted()) {
    if (stream) closeCamera(stream);
    throw new TierwiseError("stopped", "The watch ended before it had begun.");
  }
  const feed = new Feed(id, stream ?? source, !!stream, options, onEnd);
  if (shown) overlay?.show(agent, shown, feed.signal);
  return feed;
}

/**
 * @param {unknown} source
 * @param {WatchOptions} options
 */
function videoToDrawOver(source, { overlay }) {
  if (!overlay) return;
  const shown = overlay === true ? source : overlay;
  if (isVideo(shown)) return shown;
  const cure = "Watch a video element, or pass the one that shows the stream as `overlay`.";
  throw new TierwiseError("bad_video", `The overlay needs a video element. ${cure}`);
}
