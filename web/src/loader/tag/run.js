// The part of `data-watch` that cannot wait for a release: it finds the video, starts the agent,
// and shows how that goes. The release's `watchByTag()` takes over from there.
import { documentParsed } from "../../page/layer.js";
import { isUnplayable, unplayable } from "../../page/unreadable.js";
import { pageCodeOf } from "../agent.js";
import { Status } from "./status.js";
import { findVideo, fitToPage, noSuchVideo, sourceSettled, videoWhenPresent } from "./video.js";

// A framework may render the video just after the page is parsed.
const WAIT_FOR_VIDEO_MS = 1_000;

/**
 * @param {HTMLScriptElement} tag
 * @param {string} selector
 * @param {string} [overlay] The value of `data-overlay`, if the tag has it.
 */
export async function runTag(tag, selector, overlay) {
  const { start } = Tierwise; // before another tag replaces it
  const status = new Status(tag);
  /** @type {(detail: Error, retry: () => void) => void} */
  const fail = (detail, retry) => {
    console.error(detail);
    status.fail(detail, retry);
    document.dispatchEvent(new CustomEvent("tierwise:error", { detail, bubbles: true }));
  };
  const complain = () => status.video || fail(noSuchVideo(selector), () => location.reload());
  documentParsed().then(() => setTimeout(complain, WAIT_FOR_VIDEO_MS));
  const video = await videoWhenPresent(selector);
  status.video = video;
  fitToPage(video);

  let attempt = new AbortController();
  let hadOwnStream = true;
  async function run() {
    attempt.abort();
    // The last attempt's camera is closed, and must not be mistaken for a source that the page set.
    if (!hadOwnStream && Object(video.srcObject).active === false) video.srcObject = null;
    hadOwnStream = !!video.srcObject;
    attempt = new AbortController();
    const { signal } = attempt;
    status.wait("loading", "Loading…");
    try {
      if (isUnplayable(video)) video.load();
      await sourceSettled(video);
      if (isUnplayable(video)) {
        video.addEventListener("resize", () => isUnplayable(video) || run(), { signal });
        throw await unplayable(video);
      }
      const agent = await start({
        signal,
        preview: video,
        onProgress: (sum) => status.progress(sum),
      });
      await documentParsed();
      // A framework may have replaced the element meanwhile.
      const present = findVideo(selector);
      if (!present) {
        agent.stop();
        throw noSuchVideo(selector);
      }
      status.clear();
      const hasOverlay = overlay !== undefined && overlay !== "false";
      const { watchByTag } = pageCodeOf(/** @type {any} */ (agent));
      await watchByTag(agent, present, { hasOverlay, status, restart: run });
    } catch (error) {
      if (signal.aborted) return;
      addEventListener("online", run, { signal });
      fail(/** @type {Error} */ (error), run);
    }
  }
  run();
}
