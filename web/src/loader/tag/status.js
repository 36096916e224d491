// Tells a visitor why a video has no results yet.
import { keepOver } from "../../page/layer.js";
import { addDefaultStyles } from "./styles.js";

const STYLES =
  ":where(.tierwise-status){display:grid;gap:8px;justify-items:center;box-sizing:border-box;" +
  "min-width:220px;max-width:480px;padding:12px;border-radius:8px;background:#101318e6;" +
  "color:#fff;font:15px/1.35 system-ui,sans-serif;text-align:center;pointer-events:auto}" +
  ":where(.tierwise-status>span){max-height:14em;overflow:auto;overflow-wrap:anywhere}" +
  ":where(.tierwise-status>button){padding:6px 16px;font:inherit}";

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
   * @param {{ code?: string, message: string }} error
   * @param {() => void} retry
   */
  fail({ code, message }, retry) {
    this.#button.onclick = () => retry();
    const text = this.#own(`${code}`.replaceAll("_", "-")) ?? this.#own("error") ?? message;
    this.#show("error", "alert", text, this.#button);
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
      Object.assign(layer.style, { display: "grid", placeContent: "safe center" });
      layer.append(this.#panel);
      move();
    }
  }
}
