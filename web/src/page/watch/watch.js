// Opens a feed, and its overlay.
import { TierwiseError } from "../../shared/errors.js";
import { isVideo } from "../snapshot.js";
import { Feed } from "./feed.js";

/** @import { Agent } from "../../index.js" */
/** @import { Watchable, WatchOptions } from "../../loader/contract.js" */

/**
 * @typedef {object} Owner
 * @property {number} id For the feed.
 * @property {Pick<Agent, "addEventListener" | "skeletons">} agent
 * @property {() => Promise<import("../on-demand.js").Scripts["overlay"]>} loadOverlay
 * @property {() => boolean} isWanted False once a later call has replaced this one.
 * @property {(error?: Error) => void} onEnd
 */

/**
 * @param {Watchable} source
 * @param {WatchOptions} options
 * @param {Owner} owner
 */
export async function openFeed(source, options, { id, agent, loadOverlay, isWanted, onEnd }) {
  const shown = videoToDrawOver(source, options);
  const overlay = shown && (await loadOverlay());
  if (!isWanted()) throw new TierwiseError("stopped", "The watch ended before it had begun.");
  const feed = new Feed(id, source, options, onEnd);
  if (shown) overlay?.show(agent, shown, feed.signal, !!options.onAnswer);
  return feed;
}

/**
 * @param {Watchable | undefined} source Without one, the watch is of the camera.
 * @param {WatchOptions} options
 */
export function checkWatch(source, options) {
  videoToDrawOver(source, options);
  if (options.everyFrame && !isVideo(source)) {
    const cure = "Pass a video element that has a file, or leave everyFrame out.";
    throw new TierwiseError("bad_video", `everyFrame cannot step through a stream. ${cure}`);
  }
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
