// The entry of `tierwise.js`: reads its own tag, and defines `Tierwise`.
import { start } from "./start.js";
import { runTag } from "./tag/run.js";

const tag = /** @type {HTMLScriptElement} */ (document.currentScript);
const dataAttributes = Array.from(tag.attributes)
  .filter(({ name }) => name.startsWith("data-") && !name.startsWith("data-status"))
  .map(({ name, value }) => [name, value]);
const {
  "data-watch": selector,
  "data-overlay": overlay,
  ...attributes
} = Object.fromEntries(dataAttributes);

globalThis.Tierwise = {
  start: (options) => /** @type {any} */ (start({ url: tag.src, attributes }, options)),
};
if (selector !== undefined) runTag(tag, selector, overlay);
