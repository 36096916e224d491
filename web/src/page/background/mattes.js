// Finds the matte in a result, and pairs it with its frame.
import { TierwiseError } from "../../shared/errors.js";
import { release } from "../snapshot.js";

/** @import { Agent, Mask } from "../../index.js" */
/** @import { Release } from "../running-release.js" */
/** @import { OnAnswer } from "../watch/feed.js" */
/** @import { Easel } from "./easel.js" */
/** @typedef {{ task: string, mask?: Mask, ageMs?: number }} Answer One stage's part of a result. */
/** @typedef {Pick<Mask, "width" | "height" | "transform"> & { alpha: Uint8Array }} Matte */

// Where the model is unsure, the room is hidden fully, since even a faint trace could be read.
const [HIDDEN_UP_TO, SHOWN_FROM] = [0.5 * 255, 0.8 * 255];
const ALPHA = Uint8ClampedArray.from(
  { length: 256 },
  (_, value) => (255 * (value - HIDDEN_UP_TO)) / (SHOWN_FROM - HIDDEN_UP_TO),
);

/**
 * Shows each frame that the agent answers, with the matte of that frame and of no other.
 * @param {Easel} easel
 * @param {number} maxAgeMs A frame whose answer takes longer is hidden whole.
 * @param {(error: TierwiseError) => void} report
 * @returns {OnAnswer}
 */
export function answersTo(easel, maxAgeMs, report) {
  let hasReported = false;
  return (taken, result) => {
    if (!result || performance.now() - taken.timestamp > maxAgeMs) return easel.show(taken);
    const { mask, ageMs } = answerWithMatte(result) ?? {};
    if (!mask && !hasReported) report(noMatte(result));
    hasReported = !mask;
    // Under `give_up`, the agent repeats an earlier frame's matte, through which the room would show.
    if (ageMs !== undefined) release(taken.image);
    else easel.show(taken, mask && matteOf(mask.closeUp ?? mask));
  };
}

/**
 * @param {Mask} mask
 * @returns {Matte}
 */
function matteOf({ width, height, transform, data }) {
  const alpha = new Uint8Array(data.length);
  for (let i = 0; i < data.length; i++) alpha[i] = ALPHA[data[i]];
  return { width, height, transform, alpha };
}

/**
 * @param {Agent} agent
 * @param {Release} release
 */
export async function requireMatteModel(agent, { models }) {
  if (Object.values(models).some(({ output }) => output.layout === "matte")) return;
  // A hook may make a matte of any model's outputs, and only an answer shows that.
  const result = await agent.infer(new ImageData(64, 64));
  if (!answerWithMatte(result)) throw noMatte(result);
}

/**
 * @param {Answer & { stages?: Record<string, Answer> }} result
 * @returns {Answer | undefined}
 */
function answerWithMatte(result) {
  const answers = [result, ...Object.values(result.stages ?? {})];
  return answers.find(({ mask }) => mask?.kind === "matte");
}

/** @param {Answer} result */
function noMatte({ task, mask }) {
  const given = mask ? "a mask of classes" : `results of the task "${task}"`;
  const cure =
    "Build a release with a model that has the layout matte, such as a selfie segmenter.";
  return new TierwiseError("no_matte", `background() needs a matte, but gets ${given}. ${cure}`);
}
