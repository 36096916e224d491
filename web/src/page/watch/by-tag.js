// What `data-watch` does: the loop on a video element, with the agent's events as DOM events.
import { TierwiseError } from "../../shared/errors.js";

/** @import { Agent } from "../../index.js" */

const RELAYED = /** @type {const} */ (["result", "event", "plan", "state", "end", "error"]);

/**
 * @param {Agent} agent
 * @param {string} selector
 * @param {string} [overlay] The value of `data-overlay`, if the tag has it.
 */
export async function watchByTag(agent, selector, overlay) {
  if (document.readyState === "loading") {
    await new Promise((parsed) => addEventListener("DOMContentLoaded", parsed));
  }
  try {
    const video = findVideo(selector);
    const tell = (/** @type {string} */ name, /** @type {unknown} */ detail) =>
      video.dispatchEvent(new CustomEvent(`tierwise:${name}`, { detail, bubbles: true }));
    for (const name of RELAYED) {
      agent.addEventListener(name, (event) => tell(name, event.detail));
    }
    tell("start", { agent });
    const hasSource = video.srcObject || video.src || video.querySelector("source");
    const options = { overlay: overlay !== undefined && overlay !== "false" && video };
    const { stream } = await agent.watch(hasSource ? video : undefined, options);
    if (hasSource) return;
    Object.assign(video, { srcObject: stream, muted: true, playsInline: true });
    await video.play();
  } catch (error) {
    agent.stop();
    throw error;
  }
}

/** @param {string} selector */
function findVideo(selector) {
  let found;
  try {
    found = document.getElementById(selector) ?? document.querySelector(selector || "video");
  } catch {
    // What is no selector matches nothing.
  }
  if (found instanceof HTMLVideoElement) return found;
  const problem = `data-watch="${selector}" names no video element.`;
  throw new TierwiseError("bad_video", `${problem} Give a selector, as in data-watch="#camera".`);
}
