// Checks what an app gives to `background()`.
import { TierwiseError } from "../../shared/errors.js";
import { unreadable } from "../unreadable.js";
import { newPen } from "./canvases.js";

/** @import { BackgroundOptions, Source } from "../../index.js" */
/** @typedef {{ blur: number } | { image: ImageBitmap }} Backdrop What stands in for the room. */

const NUMBERS = { blur: [4, 100], maxAgeMs: [1, 10_000] };
const USUAL_BLUR = 12;

/** @param {unknown} track */
export function requireLiveVideo(track) {
  const { kind, readyState } = Object(track);
  if (kind !== "video") {
    const cure = "Pass stream.getVideoTracks()[0].";
    throw new TierwiseError("bad_video", `background() needs a video track. ${cure}`);
  }
  if (readyState !== "live") {
    throw new TierwiseError("bad_video", "This track has ended. Open the camera again.");
  }
}

/**
 * @param {BackgroundOptions | undefined} options
 * @param {string[]} names Of the options that this call takes.
 * @returns {Promise<Backdrop>} The caller closes its image.
 */
export async function readBackdrop(options = {}, names = ["blur", "image"]) {
  if (Object.prototype.toString.call(options) !== "[object Object]") {
    throw refusal("takes its options as an object, such as { blur: 12 } or { image }.");
  }
  const unknown = Object.keys(options).find((name) => !names.includes(name));
  if (unknown) throw refusal(`has no option "${unknown}". It has ${names.join(", ")}.`);
  if (options.image === undefined) return { blur: readNumber(options, "blur") ?? USUAL_BLUR };
  if (options.blur !== undefined) throw refusal("takes either blur or image. Leave one out.");
  return { image: await copyImage(options.image) };
}

/**
 * @param {BackgroundOptions | undefined} options
 * @param {keyof typeof NUMBERS} name
 */
export function readNumber(options, name) {
  const [value, [least, most]] = [options?.[name], NUMBERS[name]];
  if (value === undefined) return;
  if (typeof value === "number" && value >= least && value <= most) return value;
  const given = typeof value === "number" ? value : `a value of type ${typeof value}`;
  throw refusal(`needs a number from ${least} to ${most} as ${name}, not ${given}.`);
}

/** @param {Source} source */
async function copyImage(source) {
  /** @type {ImageBitmap | undefined} */
  let image;
  try {
    if (source instanceof HTMLImageElement) await source.decode();
    image = await createImageBitmap(source);
    // A picture from another origin throws here, and not at the first frame.
    const pen = newPen();
    pen.drawImage(image, 0, 0);
    pen.getImageData(0, 0, 1, 1);
    return image;
  } catch (error) {
    image?.close();
    throw await unreadable(error, source);
  }
}

/** @param {string} problem */
function refusal(problem) {
  return new TierwiseError("bad_config", `background() ${problem}`);
}
