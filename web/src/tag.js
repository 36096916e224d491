// The entry of `tierwise.js`: reads its own tag, and defines `Tierwise`.
import { start } from "./agent.js";

const tag = /** @type {HTMLScriptElement} */ (document.currentScript);
const attributes = Object.fromEntries(
  Array.from(tag.attributes, ({ name, value }) => [name, value]).filter(([name]) =>
    name.startsWith("data-"),
  ),
);

Object.assign(globalThis, {
  Tierwise: {
    start: (/** @type {object} */ options) => start({ url: tag.src, attributes }, options),
  },
});
