// The two ways to take frames from a video. Each gives a function that resolves to the next
// frame, to null for "ask again", or to "end".
import { TierwiseError } from "../../shared/errors.js";
import { keepsRotation, snapshot } from "../snapshot.js";

const HAVE_CURRENT_DATA = 2;
const SHORTEST_STEP_S = 1 / 240;
const INTO_THE_FRAME_S = 0.001;
const MOST_TRIES = 40;
const BETWEEN_TRIES_MS = 50;

/** @typedef {{ image: import("../snapshot.js").Snapshot, timestamp: number, dropped: number, jumps?: number, isRepeat?: boolean }} Taken */
/** @typedef {() => Promise<Taken | null | "end">} FrameReader */

/**
 * @param {HTMLVideoElement} video
 * @param {AbortSignal} signal
 * @param {boolean} endsWithVideo
 * @param {() => boolean} isOwed Whether the picture that shows has yet to get an answer.
 * @returns {FrameReader}
 */
export function newestFrame(video, signal, endsWithVideo, isOwed) {
  let presented = -1;
  let missed = 0;
  let hasNew = false;
  let jumps = 0;
  let isJumping = false;
  let wake = () => {};
  // Each callback costs the page a rendering step, so there is one for each frame that is taken,
  // not for each that is shown. It tells how many were missed before the one that was taken last.
  const awaitNew = () =>
    video.requestVideoFrameCallback((_, { presentedFrames }) => {
      if (presented >= 0) missed += Math.max(0, presentedFrames - presented - 1);
      presented = presentedFrames;
      hasNew = true;
      wake();
    });
  awaitNew();
  signal.addEventListener("abort", () => wake());
  document.addEventListener("visibilitychange", () => wake(), { signal });
  for (const name of ["loadeddata", "canplay", "seeked", "pause", "ended"])
    video.addEventListener(name, () => wake(), { signal });
  const beginJump = () => {
    isJumping = true;
  };
  for (const name of ["seeking", "emptied"]) video.addEventListener(name, beginJump, { signal });

  return async () => {
    // A hidden page presents no frames, but its video goes on.
    const isNew = hasNew || (document.hidden && !video.paused);
    const isOver = endsWithVideo && video.ended;
    // Python may drop a frame for a newer one, which a paused video will not bring.
    const isRepeat = !isNew && !isOver && video.paused && isOwed();
    if ((isNew || isRepeat) && video.readyState >= HAVE_CURRENT_DATA && video.videoWidth) {
      const timestamp = performance.now();
      const dropped = missed;
      if (hasNew) awaitNew();
      hasNew = false;
      missed = 0;
      // Until a new picture is presented, the one that is taken may be from either side of a jump.
      if (isJumping || video.seeking) jumps++;
      isJumping &&= video.seeking || isRepeat;
      return { image: await onceShown(() => snapshot(video)), timestamp, dropped, jumps, isRepeat };
    }
    if (isOver) return "end";
    await new Promise((resolve) => {
      wake = () => resolve(null);
    });
    return null;
  };
}

/**
 * Seeks from frame to frame, because a playing video waits for nobody.
 * @param {HTMLVideoElement} video
 * @param {AbortSignal} signal
 * @returns {FrameReader}
 */
export function everyFrame(video, signal) {
  let target = video.currentTime;
  let last = -Infinity;
  video.pause();
  /** @param {string} name */
  const event = (name) =>
    new Promise((resolve) => {
      const done = new AbortController();
      const options = { signal: done.signal };
      const finish = () => resolve(done.abort());
      video.addEventListener(name, finish, options);
      signal.addEventListener("abort", finish, options);
    });

  return async () => {
    if (video.readyState < HAVE_CURRENT_DATA) return event("loadeddata").then(() => null);
    if (!globalThis.VideoFrame || !(video.seekable.length && video.seekable.end(0))) {
      const cure = "It needs WebCodecs, and a file from a blob or from a host with Range requests.";
      throw new TierwiseError("bad_video", `everyFrame cannot step through this video. ${cure}`);
    }
    video.currentTime = target;
    await event("seeked");
    const image = await onceShown(() => new VideoFrame(video));
    const seconds = image.timestamp / 1e6;
    if (seconds > last) {
      last = seconds;
      target = seconds + (image.duration ?? 0) / 1e6 + INTO_THE_FRAME_S;
      const place = { timestamp: image.timestamp / 1e3, dropped: 0 };
      if (keepsRotation()) return { image, ...place };
      image.close();
      return { image: await onceShown(() => snapshot(video)), ...place };
    }
    image.close();
    if (target >= video.duration) return "end";
    target += SHORTEST_STEP_S;
    return null;
  };
}

/**
 * A busy browser may say that a video has loaded or sought before its picture can be taken.
 * @template Picture
 * @param {() => Picture | Promise<Picture>} take
 */
async function onceShown(take) {
  for (let tries = 1; ; tries++) {
    try {
      return await take();
    } catch (error) {
      if (Object(error).name !== "InvalidStateError" || tries === MOST_TRIES) throw error;
      await new Promise((resolve) => setTimeout(resolve, BETWEEN_TRIES_MS));
    }
  }
}
