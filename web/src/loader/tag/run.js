// The part of `data-watch` that cannot wait for a release: it finds the video, starts the agent,
// and shows how that goes. The release's `watchByTag()` takes over from there.
import { documentParsed } from "../../page/layer.js";
import { isUnplayable, unplayable } from "../../page/unreadable.js";
import { pageCodeOf } from "../agent.js";
import { Status } from "./status.js";
import { followVideo, noSuchVideo, sourceSettled } from "./video.js";

// A framework may render the video just after the page is parsed.
const WAIT_FOR_VIDEO_MS = 1_000;

/**
 * @param {HTMLScriptElement} tag
 * @param {string} selector
 * @param {string} [overlay] The value of `data-overlay`, if the tag has it.
 */
export function runTag(tag, selector, overlay) {
  const { start } = Tierwise; // before another tag replaces it
  const status = new Status(tag);
  const hasOverlay = overlay !== undefined && overlay !== "false";
  /** @type {import("../../index.js").Agent | undefined} It outlasts a video, and serves the next. */
  let agent;
  let agentLife = new AbortController();
  let attempt = new AbortController();
  /** @type {(detail: Error, retry: () => void) => void} */
  const fail = (detail, retry) => {
    status.fail(detail, retry);
    document.dispatchEvent(new CustomEvent("tierwise:error", { detail, bubbles: true }));
  };
  const complain = () => status.video || fail(noSuchVideo(selector), () => location.reload());
  documentParsed().then(() => setTimeout(complain, WAIT_FOR_VIDEO_MS));

  /** @param {HTMLVideoElement} [video] */
  async function run(video) {
    if (!agent) agentLife.abort();
    attempt.abort();
    status.clear();
    if (!video) return;
    const { signal } = (attempt = new AbortController());
    const retry = () => run(video);
    const restart = () => {
      agent = undefined;
      retry();
    };
    status.video = video;
    status.wait("loading", "Loading…");
    try {
      if (isUnplayable(video)) video.load();
      await sourceSettled(video);
      if (isUnplayable(video)) {
        video.addEventListener("resize", () => isUnplayable(video) || retry(), { signal });
        throw await unplayable(video);
      }
      if (signal.aborted) return;
      if (!agent) {
        agentLife = new AbortController();
        const started = await start({
          signal: agentLife.signal,
          preview: video,
          onProgress: (sum) => status.progress(sum),
        });
        await documentParsed();
        if (signal.aborted) return;
        agent = started;
      }
      status.clear();
      const { watchByTag } = pageCodeOf(/** @type {any} */ (agent));
      await watchByTag(agent, video, { hasOverlay, status, restart, signal });
    } catch (error) {
      if (signal.aborted) return;
      addEventListener("online", retry, { signal });
      fail(/** @type {Error} */ (error), retry);
    }
  }

  followVideo(selector, run);
}
