// Opens the camera that the config names.
import { TierwiseError } from "../../shared/errors.js";

/** @type {Record<string, [string, string]>} */
const REFUSALS = {
  NotAllowedError: ["camera_denied", "Allow the camera for this site in the browser's settings."],
  NotFoundError: ["camera_missing", "Connect a camera."],
  OverconstrainedError: ["camera_missing", "Check camera.device in the config."],
};

/** @param {Required<import("../../index.js").Camera>} camera */
export async function openCamera({ device, facing, width, height, fps }) {
  if (!navigator.mediaDevices) {
    throw new TierwiseError("camera_missing", "A camera needs HTTPS or localhost. Use one.");
  }
  const which = device ? { deviceId: { exact: device } } : { facingMode: facing };
  try {
    const video = { ...which, width, height, frameRate: fps };
    return await navigator.mediaDevices.getUserMedia({ video });
  } catch (error) {
    const { name } = /** @type {Error} */ (error);
    const [code, cure] = REFUSALS[name] ?? ["camera_busy", "Close other programs that use it."];
    throw new TierwiseError(code, `The camera did not open (${name}). ${cure}`);
  }
}

/** @param {MediaStream} stream */
export function closeCamera(stream) {
  for (const track of stream.getTracks()) track.stop();
}
