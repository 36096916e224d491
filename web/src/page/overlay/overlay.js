// Draws results over a video element, with the plan and the latency, or on a canvas.
import { keepOver } from "../layer.js";
import { drawFooter, drawResult } from "./draw.js";
import { locatePicture } from "./picture.js";

/** @import { Agent, Result } from "../../index.js" */

const LONGEST_CANVAS_SIDE = 1920;
const TEXT_SIZE = 15;

/**
 * @param {Pick<Agent, "addEventListener" | "skeletons">} agent
 * @param {HTMLVideoElement} video
 * @param {AbortSignal} signal Aborts when the watch ends.
 * @param {boolean} [isRoomHidden] The video already shows what the frame's matte says.
 */
export function show(agent, video, signal, isRoomHidden) {
  const layer = document.createElement("div");
  const canvas = layer.appendChild(document.createElement("canvas"));
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  layer.className = "tierwise-overlay";
  canvas.style.cssText = "all:unset;display:block;width:100%;height:100%";
  /** @type {Result | undefined} */
  let result;
  let latencyMs = 0;
  let drawnView = "";
  const findPlace = keepOver(video, layer, signal, draw);

  /** @param {import("../layer.js").Place} place */
  function draw(place) {
    if (!result || !video.isConnected) return;
    const { width, height } = place;
    const density = Math.min(devicePixelRatio, LONGEST_CANVAS_SIDE / Math.max(width, height));
    const { matrix, visible } = locatePicture(video, place, result.frame);
    const view = {
      matrix: new DOMMatrix().scale(density).multiply(matrix),
      visible,
      textSize: TEXT_SIZE * density,
    };
    const size = { width: Math.round(width * density), height: Math.round(height * density) };
    const wantedView = JSON.stringify([view, size]);
    if (wantedView === drawnView) return;
    drawnView = wantedView;
    Object.assign(canvas, size);
    const { variant, backend, overBudget } = result.plan;
    /** @type {import("./labels.js").Line} */
    const footer = [`${variant} on ${backend}`, `, ${Math.round(latencyMs)} ms`];
    if (overBudget) footer.push(", over budget");
    // A screen reader gets what is written inside a canvas.
    canvas.textContent = footer.join("");
    if (!(size.width && size.height && visible.width > 0 && visible.height > 0)) return;
    drawResult(pen, result, view, agent.skeletons);
    drawFooter(pen, footer, view);
  }

  /** @param {CustomEvent<Result>} event */
  function takeUp({ detail }) {
    // A skipped frame costs next to nothing, which says nothing of the model.
    if (!detail.carried || !latencyMs) latencyMs = detail.latencyMs;
    [result, drawnView] = [isRoomHidden ? withoutMattes(detail) : detail, ""];
    draw(findPlace());
  }

  function clear() {
    result = undefined;
    Object.assign(canvas, { width: 0, textContent: "" });
  }

  agent.addEventListener("result", takeUp, { signal });
  agent.addEventListener("state", ({ detail }) => detail.state === "failed" && clear(), { signal });
  video.addEventListener("emptied", clear, { signal });
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {Result} result
 * @param {Agent["skeletons"]} skeletons
 */
export function drawOn(canvas, result, skeletons) {
  const { width, height } = result.frame;
  // A small picture may be shown larger, so the canvas always gets the most pixels.
  const scale = LONGEST_CANVAS_SIDE / Math.max(width, height);
  Object.assign(canvas, { width: Math.ceil(width * scale), height: Math.ceil(height * scale) });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  drawResult(pen, result, undefined, skeletons);
}

/**
 * @template {import("../../index.js").StageResult} Answer
 * @param {Answer & { stages?: Result["stages"] }} answer
 * @returns {Answer}
 */
function withoutMattes(answer) {
  const stages = Object.entries(answer.stages ?? {}).map(([name, one]) => [
    name,
    withoutMattes(one),
  ]);
  const rest = answer.mask?.kind === "matte" ? { mask: undefined, predictions: [] } : {};
  return { ...answer, ...rest, stages: Object.fromEntries(stages) };
}
