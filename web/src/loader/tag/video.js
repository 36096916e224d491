// The video that `data-watch` names.
import { isUnplayable } from "../../page/unreadable.js";
import { TierwiseError } from "../../shared/errors.js";
import { addDefaultStyles } from "./styles.js";

const POLL_MS = 20;
const LONGEST_WAIT_MS = 2_000;

/** @param {string} selector */
function find(selector) {
  try {
    return document.getElementById(selector) ?? document.querySelector(selector || "video");
  } catch {
    // What is no selector matches nothing.
  }
}

/** @param {string} selector */
export function noSuchVideo(selector) {
  const [found, other] = [find(selector), document.querySelector("video")];
  const problem = `data-watch="${selector}" names ${found ? `a <${found.localName}>, and ` : ""}`;
  const cure = other
    ? `To watch the page's video, use data-watch="${other.id ? `#${other.id}` : "video"}".`
    : "The page has none, so add a <video>.";
  return new TierwiseError("bad_video", `${problem}no video element. ${cure}`);
}

/**
 * Tells of each video that comes or leaves. The parser or a framework may still be on its way to the
 * first, and a change of route takes it away again.
 * @param {string} selector
 * @param {(video?: HTMLVideoElement) => void} onChange
 */
export function followVideo(selector, onChange) {
  /** @type {HTMLVideoElement | undefined} */
  let followed;
  const look = () => {
    if (followed?.isConnected) return;
    const found = find(selector);
    const video = found instanceof HTMLVideoElement ? found : undefined;
    if (video) fitToPage(video);
    if (video !== followed) onChange((followed = video));
  };
  addDefaultStyles(":where([data-tierwise-fit]){max-width:100%}");
  const changes = { subtree: true, childList: true, attributeFilter: ["id", "class"] };
  new MutationObserver(look).observe(document, changes);
  look();
}

/**
 * Gives a video's file a moment to answer or fail. No one event tells that of every <source>.
 * @param {HTMLVideoElement} video
 */
export async function sourceSettled(video) {
  if (!video.src && !video.querySelector("source")) return;
  for (let waited = 0; waited < LONGEST_WAIT_MS; waited += POLL_MS) {
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (video.readyState || video.preload === "none" || isUnplayable(video)) return;
  }
}

/**
 * Keeps a video within the page's width, unless the page has sized it.
 * @param {HTMLVideoElement} video
 */
function fitToPage(video) {
  const fit = () => {
    const { width, maxWidth } = getComputedStyle(video);
    const isSized = video.width || video.height || width !== `${video.videoWidth}px`;
    if (!isSized && maxWidth === "none") video.dataset.tierwiseFit = "";
  };
  video.addEventListener("resize", fit);
  fit();
}
