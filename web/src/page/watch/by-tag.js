// What `data-watch` does once the agent serves: it keeps the loop going on a video element, and
// passes the agent's events on as DOM events.
import { isUnplayable } from "../unreadable.js";
import { onCameraBack } from "./camera.js";
import { hasOwnSource } from "./preview.js";

/** @import { Agent, TierwiseError } from "../../index.js" */
/** @import { PageCode, Tag } from "../../loader/contract.js" */

const RELAYED = /** @type {const} */ (["result", "event", "plan", "state", "end", "error"]);
const LOST = "The camera was unplugged, or is no longer allowed. Connect it, or allow it again.";

/** @type {PageCode["watchByTag"]} */
export function watchByTag(agent, video, tag) {
  return new TagWatch(agent, video, tag).begin();
}

class TagWatch {
  #agent;
  #video;
  #hasOverlay;
  #status;
  #life = new AbortController();
  /** @type {MediaStream | null} The camera, if the video had no source of its own. */
  #camera = null;
  /** @type {TierwiseError | undefined} Why there is no watch. */
  #failure;

  /**
   * @param {Agent} agent
   * @param {HTMLVideoElement} video
   * @param {Tag} tag
   */
  constructor(agent, video, { hasOverlay, status, restart }) {
    this.#agent = agent;
    this.#video = video;
    this.#hasOverlay = hasOverlay;
    this.#status = status;
    const { signal } = this.#life;
    for (const name of RELAYED) {
      agent.addEventListener(name, (event) => this.#tell(name, event.detail));
    }
    agent.addEventListener("end", ({ detail }) => detail.error && this.#fail(detail.error));
    // The reason why the agent has failed may come before or after the change of state.
    let reason = new Error("No model can run here now.");
    const showIfFailed = () => agent.state === "failed" && status.fail(reason, restart);
    agent.addEventListener("error", ({ detail }) => {
      reason = detail;
      showIfFailed();
    });
    agent.addEventListener("state", ({ detail: { state, previous } }) => {
      if (state === "stopped") this.#life.abort();
      if (state === "stopped" || previous === "failed") status.clear();
      if (state !== "stopped" && previous === "failed" && this.#failure) this.#fail(this.#failure);
      showIfFailed();
    });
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

  begin() {
    this.#tell("start", { agent: this.#agent });
    return this.#watch();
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
      if (error.code === "stopped") return this.#status.clear(); // the page has taken over
      console.error(error);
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
    // The agent's own message is written for code that calls watch(), and not for the tag.
    const shown = error.code === "camera_lost" ? { ...error, message: LOST } : error;
    this.#status.fail(shown, () => this.#watch());
  }

  /**
   * @param {string} name
   * @param {unknown} detail
   */
  #tell(name, detail) {
    this.#video.dispatchEvent(new CustomEvent(`tierwise:${name}`, { detail, bubbles: true }));
  }
}
