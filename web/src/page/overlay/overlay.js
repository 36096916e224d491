// Draws results over a video element, with the plan and the latency. Styles are set as
// properties, which a Content-Security-Policy allows.
import { drawResult } from "./draw.js";

/** @import { Agent, Result } from "../../index.js" */

const WIDEST_CANVAS = 960;

/**
 * @param {Pick<Agent, "addEventListener">} agent
 * @param {HTMLVideoElement} video
 * @param {AbortSignal} signal Aborts when the watch ends.
 */
export function show(agent, video, signal) {
  const layer = document.createElement("div");
  const canvas = document.createElement("canvas");
  const caption = document.createElement("div");
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  layer.className = "tierwise-overlay";
  Object.assign(layer.style, { position: "absolute", left: 0, top: 0, pointerEvents: "none" });
  Object.assign(canvas.style, { display: "block", width: "100%", height: "100%" });
  Object.assign(caption.style, {
    position: "absolute",
    bottom: 0,
    padding: "2px 8px",
    font: "13px system-ui, sans-serif",
    color: "#fff",
    background: "#101318cc",
  });
  let left = 0;
  let top = 0;
  let latencyMs = 0;
  layer.append(canvas, caption);
  // On a slow device, the next result may be long in coming.
  const resizes = new ResizeObserver(() => layer.isConnected && cover());
  resizes.observe(video);
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    layer.remove();
  });

  function cover() {
    if (layer.previousSibling !== video) video.after(layer);
    // Offsets go by different ancestors for the two, so the layer is moved by what it is off by.
    const [wanted, actual] = [video, layer].map((element) => element.getBoundingClientRect());
    const zoom = video.offsetWidth ? wanted.width / video.offsetWidth : 1;
    left += (wanted.left - actual.left) / zoom;
    top += (wanted.top - actual.top) / zoom;
    const box = { left, top, width: video.offsetWidth, height: video.offsetHeight };
    for (const [side, pixels] of Object.entries(box)) layer.style.setProperty(side, `${pixels}px`);
    const { objectFit, objectPosition, transform } = getComputedStyle(video);
    Object.assign(canvas.style, { objectFit, objectPosition, transform });
  }

  /** @param {CustomEvent<Result>} event */
  function draw({ detail: result }) {
    const { frame, plan, carried } = result;
    // A skipped frame costs next to nothing, which says nothing of the model.
    if (!carried || !latencyMs) latencyMs = result.latencyMs;
    cover();
    const scale = Math.min(1, WIDEST_CANVAS / frame.width);
    Object.assign(canvas, { width: frame.width * scale, height: frame.height * scale });
    drawResult(pen, result);
    const warning = plan.overBudget ? ", over budget" : "";
    caption.textContent = `${plan.variant} on ${plan.backend}, ${Math.round(latencyMs)} ms${warning}`;
  }
  agent.addEventListener("result", draw, { signal });
}
