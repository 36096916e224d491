// Tells a visitor why a video has no results yet.
import { keepOver } from "../../page/layer.js";
import { addDefaultStyles } from "./styles.js";

// Over a video, the panel's text and spacing shrink with the layer, which is its container.
const STYLES =
  ":where(.tierwise-status){display:flex;flex-flow:column;gap:.4em;align-items:center;margin:auto;" +
  "box-sizing:border-box;min-width:min(220px,100%);max-width:min(480px,100%);max-height:100%;" +
  "overflow:auto;padding:.6em;border-radius:8px;background:#101318e6;color:#fff;" +
  "font:clamp(11px,12cqmin,15px)/1.25 system-ui,sans-serif;text-align:center;pointer-events:auto}" +
  ":where(.tierwise-status>*){max-width:100%}" +
  ":where(.tierwise-status>button){padding:.3em 1em;font:inherit}";
/** @type {Record<string, string>} */
const FOR_VISITORS = {
  fetch_failed: "A download failed. Check your connection.",
  bad_video: "The video cannot be played.",
  unsupported: "This does not work in this browser.",
};

export class Status {
  #tag;
  #panel = document.createElement("div");
  #text = document.createElement("span");
  #bar = document.createElement("progress");
  #button = document.createElement("button");
  /** @type {AbortController | undefined} */
  #shown;
  /** @type {HTMLVideoElement | undefined} Until there is one, the status stands by the tag. */
  video;

  /** @param {HTMLScriptElement} tag Its `data-status` attributes replace the texts. */
  constructor(tag) {
    this.#tag = tag;
    this.#panel.className = "tierwise-status";
    this.#text.dir = "auto";
    this.#button.type = "button";
    this.#button.textContent = this.#own("retry") ?? "Try again";
    addDefaultStyles(STYLES);
  }

  /**
   * @param {string} name
   * @param {string} text
   */
  wait(name, text) {
    this.#bar.removeAttribute("value");
    this.#bar.ariaLabel = this.#own(name) ?? text;
    this.#show(name, "status", this.#bar.ariaLabel, this.#bar);
  }

  /** @param {import("../../index.js").Progress} progress */
  progress({ loaded, total }) {
    if (total) this.#bar.value = loaded / total;
  }

  /**
   * An error's message is for the site's developer, so it goes to the console.
   * @param {{ code?: string, message: string }} error
   * @param {() => void} retry
   * @param {string} [text] For the visitor.
   */
  fail(error, retry, text = FOR_VISITORS[`${error.code}`] ?? "Something went wrong.") {
    console.error(error);
    this.#button.onclick = () => retry();
    const own = this.#own(`${error.code}`.replaceAll("_", "-")) ?? this.#own("error");
    this.#show("error", "alert", own ?? text, this.#button);
  }

  clear() {
    this.#shown?.abort();
    this.#shown = undefined;
    this.#panel.remove();
  }

  /** @param {string} name */
  #own(name) {
    return this.#tag.getAttribute(`data-status-${name}`);
  }

  /**
   * @param {string} state
   * @param {string} role
   * @param {string} text
   * @param {HTMLElement} control
   */
  #show(state, role, text, control) {
    if (this.#tag.dataset.status === "false") return;
    this.#panel.dataset.state = state;
    this.#text.setAttribute("role", role);
    this.#text.textContent = text;
    this.#panel.replaceChildren(this.#text, control);
    if (!this.video) {
      if (document.body.contains(this.#tag)) this.#tag.after(this.#panel);
      else document.body.prepend(this.#panel);
    } else if (!this.#shown) {
      const layer = document.createElement("div");
      this.#shown = new AbortController();
      const move = keepOver(this.video, layer, this.#shown.signal);
      Object.assign(layer.style, { display: "flex", containerType: "size" });
      layer.append(this.#panel);
      move();
    }
  }
}
