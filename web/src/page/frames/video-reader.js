// Takes the newest frame of a playing video. A reader is a function that resolves to the next
// frame, to null for "ask again", or to "end".
import { asStored, release, snapshot } from "../snapshot.js";
import { LastPicture } from "./last-picture.js";
import { ticker } from "./ticker.js";
import { canReadTracks, newestOfTrack } from "./track-reader.js";

export const HAVE_CURRENT_DATA = 2;
const MOST_TRIES = 40;
const BETWEEN_TRIES_MS = 50;
const POLL_MS = 15;
// A video that has presented nothing for this long may be out of sight.
const LONGEST_GAP_MS = 250;

/** @typedef {{ image: import("../snapshot.js").Snapshot, timestamp: number, dropped: number, turn?: number, jumps?: number, isRepeat?: boolean }} Taken */
/** @typedef {() => Promise<Taken | null | "end">} FrameReader */

/**
 * For a track that other people see, whose frames are wanted even while this page is not in sight.
 * @param {MediaStreamTrack} track
 * @param {AbortSignal} signal
 */
export function newestForCall(track, signal) {
  if (canReadTracks()) return newestOfTrack(track, signal);
  return newestFrame(play(new MediaStream([track]), signal), signal, { goesOnUnseen: true });
}

/**
 * @param {MediaStream} stream
 * @param {AbortSignal} signal
 */
export function play(stream, signal) {
  const video = document.createElement("video");
  Object.assign(video, { muted: true, playsInline: true, srcObject: stream });
  video.play().catch(() => {}); // it rejects when the signal aborts first
  signal.addEventListener("abort", () => {
    video.srcObject = null;
  });
  return video;
}

/**
 * Gives no picture twice, unless it is owed an answer.
 * @param {HTMLVideoElement} video
 * @param {AbortSignal} signal
 * @param {object} options
 * @param {boolean} [options.endsWithVideo]
 * @param {() => boolean} [options.isOwed] Whether the picture that shows has yet to get an answer.
 * @param {boolean} [options.goesOnUnseen] An iframe that is out of sight gets no frame callbacks,
 *   and does not count as hidden.
 * @param {boolean} [options.isForPython] Whether nothing else sees the frames, so that they may
 *   have a `turn`.
 * @returns {FrameReader}
 */
export function newestFrame(video, signal, { endsWithVideo, isOwed, goesOnUnseen, isForPython }) {
  let presentedAt = performance.now();
  let isPollDue = true;
  const last = new LastPicture();
  let presented = -1;
  let missed = 0;
  let hasNew = false;
  let jumps = 0;
  let isJumping = false;
  // A paused video that is moved to its last frame counts as ended, but may well be moved back.
  let isScrubbed = false;
  let wake = () => {};
  // Each callback costs the page a rendering step, so there is one for each frame that is taken,
  // not for each that is shown. It tells how many were missed before the one that was taken last.
  const awaitNew = () =>
    video.requestVideoFrameCallback((_, { presentedFrames }) => {
      if (presented >= 0) missed += Math.max(0, presentedFrames - presented - 1);
      presented = presentedFrames;
      presentedAt = performance.now();
      hasNew = true;
      wake();
    });
  awaitNew();
  signal.addEventListener("abort", () => wake());
  document.addEventListener("visibilitychange", () => wake(), { signal });
  for (const name of ["seeking", "play"]) {
    video.addEventListener(name, () => (isScrubbed = video.paused), { signal });
  }
  for (const name of ["loadeddata", "canplay", "seeked", "play", "pause", "ended"])
    video.addEventListener(name, () => wake(), { signal });
  const beginJump = () => {
    isJumping = true;
    last.forget();
  };
  for (const name of ["seeking", "emptied"]) video.addEventListener(name, beginJump, { signal });
  const pollIn = ticker(() => {
    isPollDue = true;
    wake();
  }, signal);
  const trackWhileHidden = hiddenTrackOf(video, signal);

  /**
   * @param {boolean} isRepeat
   * @returns {Promise<Taken | null>} Null if the picture is still the one that was taken last.
   */
  async function take(isRepeat) {
    const [timestamp, isPresented] = [performance.now(), hasNew];
    if (hasNew) awaitNew();
    hasNew = isPollDue = false;
    // Until a new picture is presented, the one that is taken may be from either side of a jump.
    if (isJumping || video.seeking) jumps++;
    isJumping &&= video.seeking || isRepeat;
    const { image, turn } = isForPython
      ? await onceShown(() => asStored(video))
      : { image: await onceShown(() => snapshot(video)) };
    // A paused video may announce its picture after that has been taken.
    const isOld = last.isAgain(image, isPresented && !video.paused) && !isRepeat;
    if (isJumping) last.forget();
    if (isOld) {
      release(image);
      return null;
    }
    const dropped = missed;
    missed = 0;
    return { image, turn, timestamp, dropped, jumps, isRepeat };
  }

  return async () => {
    const takeFromTrack = trackWhileHidden();
    if (takeFromTrack) {
      // What the video presented before now must not follow the track's frames.
      if (hasNew) awaitNew();
      [hasNew, presented] = [false, -1];
      const taken = await takeFromTrack();
      if (!taken || taken === "end") return null;
      if (!last.isAgain(taken.image, true)) return { ...taken, jumps };
      release(taken.image);
      return null;
    }
    // A hidden page presents no frames. Its video may go on, or may freeze without a word.
    const isUnseen = goesOnUnseen && performance.now() - presentedAt > LONGEST_GAP_MS;
    const isPolled = (document.hidden || isUnseen) && !video.paused;
    const mayBeNew = hasNew || (isPolled && isPollDue);
    const isOver = endsWithVideo && video.ended && !video.seeking && !isScrubbed;
    // Python may drop a frame for a newer one, which a paused video will not bring.
    const isRepeat = !mayBeNew && !isOver && video.paused && !!isOwed?.();
    if (isPolled || goesOnUnseen) pollIn(isPolled ? POLL_MS : LONGEST_GAP_MS);
    if ((mayBeNew || isRepeat) && video.readyState >= HAVE_CURRENT_DATA && video.videoWidth) {
      return take(isRepeat);
    }
    if (isOver) return "end";
    await new Promise((resolve) => {
      wake = () => resolve(null);
    });
    return null;
  };
}

/**
 * @param {HTMLVideoElement} video
 * @param {AbortSignal} signal
 * @returns {() => FrameReader | undefined} A reader of the track that the video plays, while the
 *   page is hidden and the browser can read tracks.
 */
function hiddenTrackOf(video, signal) {
  /** @type {{ take: FrameReader, spell: AbortController } | undefined} */
  let open;
  const close = () => {
    open?.spell.abort();
    open = undefined;
  };
  signal.addEventListener("abort", close);
  document.addEventListener("visibilitychange", close, { signal });
  for (const name of ["emptied", "pause", "ended"]) video.addEventListener(name, close, { signal });
  return () => {
    if (!open && document.hidden && !video.paused && !signal.aborted && canReadTracks()) {
      const [track] = Object(video.srcObject).getVideoTracks?.() ?? [];
      if (track?.readyState !== "live") return;
      const spell = new AbortController();
      open = { take: newestOfTrack(track, spell.signal), spell };
    }
    return open?.take;
  };
}

/**
 * A busy browser may say that a video has loaded or sought before its picture can be taken.
 * @template Picture
 * @param {() => Picture | Promise<Picture>} take
 */
export async function onceShown(take) {
  for (let tries = 1; ; tries++) {
    try {
      return await take();
    } catch (error) {
      if (Object(error).name !== "InvalidStateError" || tries === MOST_TRIES) throw error;
      await new Promise((resolve) => setTimeout(resolve, BETWEEN_TRIES_MS));
    }
  }
}
