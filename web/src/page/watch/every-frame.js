// Takes every frame of a video file in turn.
import { TierwiseError } from "../../shared/errors.js";
import { HAVE_CURRENT_DATA, onceShown } from "../frames/video-reader.js";
import { keepsRotation, snapshot } from "../snapshot.js";

/** @import { FrameReader } from "../frames/video-reader.js" */

const SHORTEST_STEP_S = 1 / 240;
const INTO_THE_FRAME_S = 0.001;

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
