// Takes frames straight from a track. They go on coming when a video element that plays the track
// has frozen, as it does in a hidden page of Chrome on Android.
import { keepsRotation } from "../snapshot.js";

/** @import { FrameReader } from "./video-reader.js" */
/**
 * @typedef {new (init: { track: MediaStreamTrack, maxBufferSize: number }) =>
 *   { readable: ReadableStream<VideoFrame> }} Processor
 */

export function canReadTracks() {
  return "MediaStreamTrackProcessor" in globalThis && keepsRotation();
}

/**
 * @param {MediaStreamTrack} track It is never stopped here.
 * @param {AbortSignal} signal
 * @returns {FrameReader}
 */
export function newestOfTrack(track, signal) {
  /** @type {Processor} */
  const Processor = Reflect.get(globalThis, "MediaStreamTrackProcessor");
  const frames = new Processor({ track, maxBufferSize: 1 }).readable.getReader();
  /** @type {VideoFrame | undefined} */
  let newest;
  let missed = 0;
  let wake = () => {};
  signal.addEventListener("abort", () => {
    frames.cancel().catch(() => {});
    newest?.close();
    newest = undefined;
    wake();
  });

  async function keepNewest() {
    for (;;) {
      const { value: frame } = await frames.read();
      if (!frame || signal.aborted) return frame?.close();
      if (newest) missed++;
      newest?.close();
      newest = frame;
      wake();
    }
  }
  keepNewest();

  return async () => {
    if (!newest) {
      await new Promise((resolve) => {
        wake = () => resolve(null);
        if (signal.aborted) wake();
      });
      return null;
    }
    const taken = { image: newest, timestamp: performance.now(), dropped: missed };
    [newest, missed] = [undefined, 0];
    return taken;
  };
}
