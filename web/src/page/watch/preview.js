// Shows the camera while a release is still loading, so that the visitor answers its prompt then.
// The settings are unchecked, so the stream is used only if Python then gives the same ones.
import { documentParsed } from "../layer.js";
import { openCamera } from "./camera.js";

/** @typedef {Required<import("../../index.js").Camera>} Camera */

const OPENING_SETTINGS = /** @type {const} */ (["device", "facing", "width", "height", "fps"]);

/** @type {WeakSet<MediaProvider>} */
const previews = new WeakSet();

/**
 * Whether the page has given it something to play.
 * @param {HTMLVideoElement} video
 */
export function hasOwnSource(video) {
  if (video.srcObject && !previews.has(video.srcObject)) return true;
  return !!(video.src || video.querySelector("source"));
}

export class Preview {
  #video;
  #settings;
  #opening;
  #isOver = false;
  /** @type {MediaStream | undefined} */
  #stream;
  #changes = new MutationObserver(() => this.#giveWay());

  /**
   * @param {HTMLVideoElement} video
   * @param {Camera} settings
   */
  constructor(video, settings) {
    this.#video = video;
    this.#settings = settings;
    this.#opening = this.#open();
    this.#opening.catch(() => {}); // `take` reports it
  }

  /** @param {unknown} source */
  isShownBy(source) {
    return source === this.#video || source === this.#stream;
  }

  /**
   * Gives up the stream, if it has these settings and still runs.
   * @param {Camera} settings
   */
  async take(settings) {
    if (this.#isOver) return;
    try {
      if (OPENING_SETTINGS.some((key) => settings[key] !== this.#settings[key])) return;
      await this.#opening;
      const stream = this.#stream?.active ? this.#stream : undefined;
      if (stream) this.#stream = undefined;
      return stream;
    } catch (error) {
      // A visitor who has refused is not asked twice. Any other trouble may be over by now.
      const permission = await navigator.permissions?.query({ name: "camera" }).catch(() => {});
      if (Object(error).code === "camera_denied" && permission?.state !== "granted") throw error;
    } finally {
      this.close();
    }
  }

  close() {
    this.#isOver = true;
    this.#changes.disconnect();
    if (!this.#stream) return;
    for (const track of this.#stream.getTracks()) track.stop();
    if (this.#video.srcObject === this.#stream) this.#video.srcObject = null;
  }

  async #open() {
    const video = this.#video;
    await documentParsed();
    if (this.#isOver || hasOwnSource(video)) return;
    this.#stream = await openCamera(this.#settings);
    if (this.#isOver || hasOwnSource(video)) return this.close();
    previews.add(this.#stream);
    Object.assign(video, { srcObject: this.#stream, muted: true, playsInline: true });
    video.play().catch(() => {});
    this.#changes.observe(video, { attributeFilter: ["src"], childList: true });
    video.addEventListener("loadstart", () => this.#giveWay());
  }

  #giveWay() {
    if (hasOwnSource(this.#video)) this.close();
  }
}
