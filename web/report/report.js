// Draws each variant's results on the samples, as the overlay would in a page.
import { drawResult } from "../src/page/overlay/draw.js";

// The longer side of a thumbnail's canvas, and of the enlarged one's.
const [SMALL, LARGE] = [600, 1800];
const STEPS = /** @type {Record<string, number>} */ ({ ArrowLeft: -1, ArrowRight: 1 });

/**
 * @type {{
 *   pictures: { url: string, width: number, height: number }[],
 *   skeletons: import("tierwise").Agent["skeletons"][],
 *   figures: { picture: number, skeletons: number, result: any }[],
 * }}
 */
const { pictures, skeletons, figures } = JSON.parse(
  document.getElementById("data")?.textContent ?? "",
);
const images = await Promise.all(
  pictures.map(({ url }) => {
    const image = Object.assign(new Image(), { src: url });
    // `decode()` rejects when many large pictures are decoded at once.
    return new Promise((resolve) => image.addEventListener("load", () => resolve(image)));
  }),
);
const results = await Promise.all(figures.map(({ result }) => result && unpacked(result)));
const find = (/** @type {string} */ query) => /** @type {any} */ (document.querySelector(query));
const dialog = /** @type {HTMLDialogElement} */ (find("dialog"));
const thumbnails = /** @type {HTMLCanvasElement[]} */ ([
  ...document.querySelectorAll("figure canvas"),
]);
let enlarged = 0;

thumbnails.forEach((canvas, place) => {
  canvas.parentElement?.addEventListener("click", () => enlarge(place));
  const drawSmall = () => draw(canvas, Number(canvas.dataset.figure), SMALL, 1 / 22);
  const folded = canvas.closest("details:not([open])");
  if (folded) folded.addEventListener("toggle", drawSmall, { once: true });
  else drawSmall();
});
dialog.addEventListener("click", ({ target }) => {
  const { step } = /** @type {HTMLElement} */ (target).dataset;
  if (step) enlarge(enlarged + Number(step));
});
dialog.addEventListener("keydown", ({ key }) => key in STEPS && enlarge(enlarged + STEPS[key]));
document.body.dataset.drawn = "";

/** @param {number} place Among the thumbnails. */
function enlarge(place) {
  enlarged = (place + thumbnails.length) % thumbnails.length;
  const { figure, variant } = thumbnails[enlarged].dataset;
  const caption = thumbnails[enlarged].closest("figure")?.querySelector("figcaption");
  const words = [...(caption?.childNodes ?? [])].map((node) => node.textContent);
  const canvas = find("dialog canvas");
  find("dialog p").textContent = canvas.ariaLabel = [...words, variant].filter(Boolean).join(" · ");
  draw(canvas, Number(figure), LARGE, 1 / Math.min(60, innerWidth / 12));
  if (!dialog.open) dialog.showModal();
}

/**
 * @param {HTMLCanvasElement} canvas
 * @param {number} number Which figure.
 * @param {number} side
 * @param {number} textShare The text's size, as a share of `side`.
 */
function draw(canvas, number, side, textShare) {
  const figure = figures[number];
  const { width, height } = pictures[figure.picture];
  const zoom = side / Math.max(width, height);
  Object.assign(canvas, { width: Math.ceil(width * zoom), height: Math.ceil(height * zoom) });
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  const view = {
    matrix: new DOMMatrix().scale(zoom),
    visible: new DOMRect(0, 0, width, height),
    textSize: side * textShare,
    showsPrint: true, // so that it can be compared with the caption
  };
  // The overlay may clear or blend, so it gets a layer of its own, as it has over a video.
  const result = { ...results[number], frame: { width, height } };
  if (results[number]) drawResult(pen, result, view, skeletons[figure.skeletons]);
  pen.globalCompositeOperation = "destination-over";
  pen.drawImage(images[figure.picture], 0, 0, canvas.width, canvas.height);
}

/**
 * A result or a prediction, with its masks inflated.
 * @param {any} packed
 * @returns {Promise<any>}
 */
async function unpacked({ mask, predictions, stages = {}, ...rest }) {
  const later = Object.entries(stages).map(async ([name, one]) => [name, await unpacked(one)]);
  return {
    ...rest,
    stages: Object.fromEntries(await Promise.all(later)),
    predictions: predictions && (await Promise.all(predictions.map(unpacked))),
    mask: mask && { ...mask, data: await inflated(mask.deflated) },
  };
}

/** @param {string} base64 */
async function inflated(base64) {
  const bytes = Uint8Array.from(atob(base64), (letter) => letter.charCodeAt(0));
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Uint16Array(await new Response(stream).arrayBuffer());
}
