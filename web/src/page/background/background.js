// The entry of the script behind `background()`, which loads on demand.
import { TierwiseError } from "../../shared/errors.js";
import { newestForCall } from "../frames/video-reader.js";
import { Compositor, closeBackdrop } from "./compositor.js";
import { Easel } from "./easel.js";
import { answersTo, requireMatteModel } from "./mattes.js";
import { readBackdrop, readNumber, requireLiveVideo } from "./options.js";
import { endAloud, openTrack } from "./tracks.js";

/** @import { Agent, Background, BackgroundOptions } from "../../index.js" */
/** @import { BackgroundOwner, WatchOptions } from "../../loader/contract.js" */
/** @import { Release } from "../running-release.js" */

// A track that is stopped by its holder sends no event.
const CHECK_TRACKS_MS = 250;

/**
 * @param {MediaStreamTrack} camera
 * @param {BackgroundOptions | undefined} options
 * @param {BackgroundOwner & { release: Release }} owner
 * @returns {Promise<Background>}
 */
export async function openBackground(camera, options, { agent, release, watch, report }) {
  const life = new AbortController();
  const { signal } = life;
  const stop = () => life.abort();
  try {
    requireLiveVideo(camera);
    const maxAgeMs = readNumber(options, "maxAgeMs") ?? Infinity;
    const backdrop = await readBackdrop(options, ["blur", "image", "maxAgeMs", "overlay"]);
    const compositor = new Compositor(backdrop, signal);
    await requireMatteModel(agent, release);
    await compositor.tryPainters(agent.capabilities.backends.webgl);
    const outlet = await openTrack(camera.getSettings(), signal);
    const { track } = outlet;
    const end = () => {
      endAloud(track);
      stop();
    };
    /** @param {unknown} error */
    const fail = (error) => {
      if (signal.aborted) return;
      report(new TierwiseError("bad_video", `background() cannot draw this track. ${error}`));
      end();
    };
    const easel = new Easel(compositor, outlet, fail);

    requireLiveVideo(camera); // it may have ended meanwhile
    const own = {
      overlay: options?.overlay,
      onAnswer: /** @type {WatchOptions["onAnswer"]} */ (answersTo(easel, maxAgeMs, report)),
    };
    const watching = await watch(new MediaStream([camera]), own);
    signal.addEventListener("abort", watching.end);
    whileUnanswered(agent, watching.signal, signal, (spell) =>
      showHidden(camera, easel, spell).catch(fail),
    );

    camera.addEventListener("ended", end, { signal });
    const checking = setInterval(() => {
      if (camera.readyState === "ended" || track.readyState === "ended") end();
    }, CHECK_TRACKS_MS);
    signal.addEventListener("abort", () => clearInterval(checking));
    return { track, stop, update: updaterOf(compositor, signal) };
  } catch (error) {
    stop();
    throw error;
  }
}

/**
 * Calls `begin` whenever the agent stops answering frames, with a signal for when it answers again.
 * @param {Agent} agent
 * @param {AbortSignal} watch
 * @param {AbortSignal} life
 * @param {(spell: AbortSignal) => void} begin
 */
function whileUnanswered(agent, watch, life, begin) {
  /** @type {AbortController | undefined} */
  let spell;
  const review = () => {
    if (life.aborted || (agent.state === "serving" && !watch.aborted)) {
      spell?.abort();
      spell = undefined;
    } else if (!spell) {
      spell = new AbortController();
      begin(spell.signal);
    }
  };
  agent.addEventListener("state", review, { signal: life });
  for (const signal of [watch, life]) signal.addEventListener("abort", review);
  review();
}

/**
 * Keeps the track going with the whole picture hidden.
 * @param {MediaStreamTrack} camera
 * @param {Easel} easel
 * @param {AbortSignal} signal
 */
async function showHidden(camera, easel, signal) {
  if (camera.readyState === "ended") return;
  const take = newestForCall(camera, signal);
  while (!signal.aborted) {
    const taken = await take();
    if (taken && taken !== "end") easel.show(taken);
  }
}

/**
 * Of calls that overlap, the last one that is valid stands, however long the others' images take.
 * @param {Compositor} compositor
 * @param {AbortSignal} signal
 * @returns {Background["update"]}
 */
function updaterOf(compositor, signal) {
  let calls = 0;
  let standing = 0;
  return async (options) => {
    const call = ++calls;
    const backdrop = await readBackdrop(options);
    if (signal.aborted || call < standing) closeBackdrop(backdrop);
    else compositor.replaceBackdrop(backdrop);
    standing = Math.max(standing, call);
    if (signal.aborted) {
      throw new TierwiseError("stopped", "This background has ended. Call background() again.");
    }
  };
}
