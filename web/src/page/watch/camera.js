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
    if (Object(document).featurePolicy?.allowsFeature("camera") === false) {
      const cure = 'Give its iframe allow="camera", or change the Permissions-Policy header.';
      throw new TierwiseError("camera_denied", `This page may not use a camera. ${cure}`);
    }
    const [code, cure] = REFUSALS[name] ?? ["camera_busy", "Close other programs that use it."];
    throw new TierwiseError(code, `The camera did not open (${name}). ${cure}`);
  }
}

/**
 * Calls `retry` at each sign that the camera can be had again. One that was refused is not asked
 * for until it is allowed.
 * @param {() => string | undefined} whyNoCamera An error's code, while a camera is wanted.
 * @param {() => void} retry
 * @param {AbortSignal} signal
 */
export async function onCameraBack(whyNoCamera, retry, signal) {
  /** @type {(target: EventTarget | undefined, name: string, cures: RegExp) => void} */
  const on = (target, name, cures) =>
    target?.addEventListener(name, () => cures.test(whyNoCamera() ?? "") && retry(), { signal });
  on(navigator.mediaDevices, "devicechange", /^camera_(missing|lost|busy)/);
  // No event says that another program has released the camera. A visitor who returns to this page
  // may have just closed that program.
  on(window, "focus", /^camera_busy/);
  // Older browsers do not know this permission's name.
  const permission = await navigator.permissions?.query({ name: "camera" }).catch(() => {});
  const onChange = () => permission?.state === "granted" && whyNoCamera() && retry();
  permission?.addEventListener("change", onChange, { signal });
}
