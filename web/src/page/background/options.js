// Checks what an app gives to `background()`.
import { TierwiseError } from "../../shared/errors.js";
import { unreadable } from "../unreadable.js";
import { newPen } from "./canvases.js";

/** @import { BackgroundOptions, Source } from "../../index.js" */
/** @typedef {{ blur: number } | { image: ImageBitmap }} Backdrop What stands in for the room. */

const BLUR = { usual: 12, least: 4, most: 100 };
const NAMES = ["blur", "image"];
const IGNORED_NAMES = ["maxAgeMs"];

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
 * @returns {Promise<Backdrop>} The caller closes its image.
 */
export async function readBackdrop(options = {}) {
  if (Object.prototype.toString.call(options) !== "[object Object]") {
    throw refusal("takes its options as an object, such as { blur: 12 } or { image }.");
  }
  const unknown = Object.keys(options).find((name) => ![...NAMES, ...IGNORED_NAMES].includes(name));
  if (unknown) throw refusal(`has no option "${unknown}". It has ${NAMES.join(" and ")}.`);
  if (options.image === undefined) return { blur: readBlur(options) };
  if (options.blur !== undefined) throw refusal("takes either blur or image. Leave one out.");
  return { image: await copyImage(options.image) };
}

/** @param {BackgroundOptions} options */
function readBlur({ blur: value = BLUR.usual }) {
  const { least, most } = BLUR;
  if (typeof value === "number" && value >= least && value <= most) return value;
  const given = typeof value === "number" ? value : `a value of type ${typeof value}`;
  throw refusal(`needs a number from ${least} to ${most} as blur, not ${given}.`);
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
