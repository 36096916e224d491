// Draws each variant's results on the samples, as the overlay would in a page.
import { drawResult } from "../src/page/overlay/draw.js";

/** @type {{ pictures: { url: string, width: number, height: number }[], results: Record<string, any[]> }} */
const { pictures, results } = JSON.parse(document.getElementById("data")?.textContent ?? "");
const images = await Promise.all(
  pictures.map(async ({ url }) => {
    const image = Object.assign(new Image(), { src: url });
    await image.decode();
    return image;
  }),
);

for (const canvas of document.querySelectorAll("canvas")) {
  const { variant = "", picture } = canvas.dataset;
  const [frame, result] = [pictures[Number(picture)], results[variant][Number(picture)]];
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  // The overlay may clear or blend, so it gets a layer of its own, as it has over a video.
  if (result) drawResult(pen, { ...(await unpacked(result)), frame });
  pen.globalCompositeOperation = "destination-over";
  pen.drawImage(images[Number(picture)], 0, 0, canvas.width, canvas.height);
}
document.body.dataset.drawn = "";

/**
 * A result or a prediction, with its masks inflated.
 * @param {any} packed
 * @returns {Promise<any>}
 */
async function unpacked({ mask, predictions, ...rest }) {
  return {
    ...rest,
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
