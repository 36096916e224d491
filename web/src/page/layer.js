// Keeps an element over a video. Whatever transforms the page has, the element is upright, and
// its pixels are the screen's. Styles are set as properties, which a Content-Security-Policy allows.

// No event tells that a video has moved or has been restyled.
const CHECK_EVERY_MS = 250;

/**
 * @param {HTMLVideoElement} video
 * @param {HTMLElement} layer Gets the bounds of as much of the video as is not clipped away.
 * @param {AbortSignal} signal Removes the layer.
 * @param {(place: Place) => void} [onCheck] Hears of each check but those that the caller asks for.
 * @returns {() => Place} Checks the layer's place now.
 */
export function keepOver(video, layer, signal, onCheck) {
  let [x, y] = [0, 0];
  function move() {
    const { position, zIndex } = getComputedStyle(video);
    if (layer.parentNode !== video.parentNode) video.after(layer);
    // Only the top layer shows over a video that fills the screen.
    const isOnTop = video.matches(":fullscreen");
    if (isOnTop !== !!layer.popover) {
      layer.popover = isOnTop ? "manual" : null;
      if (isOnTop) layer.showPopover?.();
    }
    const { outer, left, top, right, bottom } = surroundings(video);
    // A phone shrinks a page that has no viewport tag.
    const shrink = Math.min(1, visualViewport?.scale ?? 1);
    const [width, height] = [right - left, bottom - top].map((side) => Math.max(0, side * shrink));
    const shift = () => {
      const undone = outer.inverse().translate(x, y);
      layer.style.transform = `${undone} scale(${1 / shrink})`;
    };
    Object.assign(layer.style, {
      position: position === "fixed" ? position : "absolute",
      zIndex,
      width: `${width}px`,
      height: `${height}px`,
      visibility: width && height ? "" : "hidden",
    });
    shift();
    // The layer and the video have different containing blocks, so the layer's error is measured
    // and then corrected.
    const actual = layer.getBoundingClientRect();
    if (actual.width) {
      x += left - actual.left;
      y += top - actual.top;
      shift();
    }
    return { width, height, left, top, shrink, outer };
  }

  layer.style.cssText =
    "inset:0 auto auto 0;margin:0;border:0;padding:0;max-width:none;background:none;" +
    "overflow:visible;transform-origin:0 0;transition:none;pointer-events:none";
  const check = () => {
    const place = move();
    onCheck?.(place);
  };
  const resizes = new ResizeObserver(check);
  const timer = setInterval(check, CHECK_EVERY_MS);
  resizes.observe(video);
  addEventListener("scroll", check, { capture: true, signal });
  signal.addEventListener("abort", () => {
    resizes.disconnect();
    clearInterval(timer);
    layer.remove();
  });
  return move;
}

/**
 * @typedef {object} Place
 * @property {number} width Of the layer, in its own pixels.
 * @property {number} height
 * @property {number} left In the viewport.
 * @property {number} top
 * @property {number} shrink The layer's pixels in one of the viewport's.
 * @property {DOMMatrix} outer How the video's ancestors turn and scale it.
 */

/**
 * What a video's ancestors do to it: their transforms, and the bounds that they clip it to.
 * @param {HTMLVideoElement} video
 */
function surroundings(video) {
  let { left, top, right, bottom } = video.getBoundingClientRect();
  let outer = new DOMMatrix();
  /** @type {HTMLElement | null} */
  let element = video;
  while (element && !element.matches(":is(:modal,:fullscreen,:popover-open)")) {
    // An element that is out of the flow is not clipped by ancestors that do not contain it.
    const isOutOfFlow = /absolute|fixed/.test(getComputedStyle(element).position);
    element = /** @type {HTMLElement | null} */ (
      isOutOfFlow
        ? element.offsetParent
        : (element.parentElement ?? Object(element.parentNode).host)
    );
    if (!element) break;
    const style = getComputedStyle(element);
    outer = turnAndScale(style).multiply(outer);
    if (element.matches("html,body") || /^(inline|contents)$/.test(style.display)) continue;
    const clip = element.getBoundingClientRect();
    if (style.overflowX !== "visible") {
      [left, right] = [Math.max(left, clip.left), Math.min(right, clip.right)];
    }
    if (style.overflowY !== "visible") {
      [top, bottom] = [Math.max(top, clip.top), Math.min(bottom, clip.bottom)];
    }
  }
  return { outer, left, top, right, bottom };
}

/**
 * An element's own transforms, without their shifts. One that has left the page has empty styles.
 * @param {CSSStyleDeclaration} style
 */
export function turnAndScale({ rotate, scale, transform, zoom }) {
  const turn = (rotate || "none").replace("none", "0deg").split(" ");
  const [across, down = across] = (scale || "none").replace("none", "1").split(" ");
  const turned = turn[2] ? `rotate3d(${turn})` : `rotate${turn.at(-2) ?? ""}(${turn.at(-1)})`;
  const { a, b, c, d } = new DOMMatrix(`${turned} scale(${across},${down})`)
    .multiply(new DOMMatrix(transform))
    .scale(Number(zoom) || 1);
  return new DOMMatrix([a, b, c, d, 0, 0]);
}

export async function documentParsed() {
  if (document.readyState !== "loading") return;
  await new Promise((parsed) => addEventListener("DOMContentLoaded", parsed));
}
