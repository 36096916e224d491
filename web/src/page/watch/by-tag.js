// What `data-watch` does once the agent serves: it keeps the loop going on a video element, and
// passes the agent's events on as DOM events.
import { isUnplayable } from "../unreadable.js";
import { onCameraBack } from "./camera.js";
import { hasOwnSource } from "./preview.js";

/** @import { Agent, Details, TierwiseError } from "../../index.js" */
/** @import { PageCode, Tag } from "../../loader/contract.js" */

const RELAYED = /** @type {const} */ (["result", "event", "plan", "state", "end", "error"]);
/** @type {Record<string, string>} */
const FOR_VISITORS = {
  camera_denied: "Allow the camera for this site.",
  camera_missing: "No camera was found.",
  camera_busy: "Another program is using the camera.",
  camera_lost: "The camera is gone. Connect it, or allow it again.",
};

/** @type {PageCode["watchByTag"]} */
export function watchByTag(agent, video, tag) {
  return new TagWatch(agent, video, tag).begin();
}

class TagWatch {
  #agent;
  #video;
  #hasOverlay;
  #status;
  #restart;
  #life = new AbortController();
  /** @type {MediaStream | null} The camera, if the video had no source of its own. */
  #camera = null;
  /** @type {TierwiseError | undefined} Why there is no watch. */
  #failure;
  #lastError = new Error("No model can run here now.");

  /**
   * @param {Agent} agent
   * @param {HTMLVideoElement} video
   * @param {Tag} tag
   */
  constructor(agent, video, { hasOverlay, status, restart, signal: onThePage }) {
    this.#agent = agent;
    this.#video = video;
    this.#hasOverlay = hasOverlay;
    this.#status = status;
    this.#restart = restart;
    const { signal } = this.#life;
    /** @type {<Name extends keyof Details>(name: Name, hear: (detail: Details[Name]) => void) => void} */
    const on = (name, hear) =>
      agent.addEventListener(name, ({ detail }) => hear(detail), { signal });
    for (const name of RELAYED) on(name, (detail) => this.#tell(name, detail));
    on("end", ({ error }) => error && this.#fail(error));
    // The reason why the agent has failed may come before or after the change of state.
    on("error", (error) => {
      this.#lastError = error;
      this.#showIfFailed();
    });
    on("state", ({ state, previous }) => {
      if (state === "stopped" || previous === "failed") status.clear();
      if (state === "stopped") return this.#leave();
      if (previous === "failed" && this.#failure) this.#fail(this.#failure);
      this.#showIfFailed();
    });
    onThePage?.addEventListener("abort", () => this.#leave(), { signal });
    const takeUpNewSource = () => {
      const isUnwatched = this.#failure || this.#camera;
      if (isUnwatched && this.#hasOwnSource && !isUnplayable(video)) this.#watch();
    };
    for (const name of ["loadeddata", "resize"]) {
      video.addEventListener(name, takeUpNewSource, { signal });
    }
    const whyNoCamera = () => (this.#hasOwnSource ? undefined : this.#failure?.code);
    onCameraBack(whyNoCamera, () => this.#watch(), signal);
  }

  async begin() {
    this.#tell("start", { agent: this.#agent });
    await this.#watch();
    this.#showIfFailed(); // it may have failed while the page had no video
  }

  #leave() {
    this.#life.abort();
    this.#agent.unwatch();
    // If this element is watched again, a closed camera must not pass for the page's own source.
    if (this.#camera && this.#video.srcObject === this.#camera) this.#video.srcObject = null;
  }

  get #hasOwnSource() {
    const { srcObject } = this.#video;
    return !(srcObject && srcObject === this.#camera) && hasOwnSource(this.#video);
  }

  async #watch() {
    this.#failure = undefined;
    try {
      await (this.#hasOwnSource ? this.#watchOwnSource() : this.#watchCamera());
    } catch (caught) {
      const error = /** @type {TierwiseError} */ (caught);
      if (this.#life.signal.aborted) return;
      if (error.code === "stopped") return this.#status.clear(); // the page has taken over
      this.#fail(error);
      this.#tell("error", error);
    }
  }

  async #watchOwnSource() {
    const video = this.#video;
    this.#camera = null;
    this.#status.clear();
    if (isUnplayable(video)) video.load();
    const onVideoEnded = () => this.#agent.dispatchEvent(new CustomEvent("end", { detail: {} }));
    const options = { overlay: this.#hasOverlay, onVideoEnded };
    await this.#agent.watch(video, options);
    if (video.ended) onVideoEnded();
  }

  async #watchCamera() {
    const video = this.#video;
    this.#status.wait("camera", "Waiting for the camera…");
    const { stream } = await this.#agent.watch(undefined, { overlay: this.#hasOverlay && video });
    this.#camera = stream;
    // To set the preview's stream again would blank the picture for a moment.
    if (video.srcObject !== stream) video.srcObject = stream;
    Object.assign(video, { muted: true, playsInline: true });
    this.#status.clear();
    await video.play().catch((error) => {
      if (error.name !== "AbortError") throw error; // that one is the page's own pause() or load()
    });
  }

  /** @param {TierwiseError} error */
  #fail(error) {
    this.#failure = error;
    this.#status.fail(error, () => this.#watch(), FOR_VISITORS[error.code]);
  }

  #showIfFailed() {
    if (this.#life.signal.aborted || this.#agent.state !== "failed") return;
    this.#status.fail(this.#lastError, this.#restart);
  }

  /**
   * @param {string} name
   * @param {unknown} detail
   */
  #tell(name, detail) {
    this.#video.dispatchEvent(new CustomEvent(`tierwise:${name}`, { detail, bubbles: true }));
  }
}
