// The entry of `tierwise.js`: reads its own tag, and defines `Tierwise`.
import { partOf, start } from "./agent.js";

const tag = /** @type {HTMLScriptElement} */ (document.currentScript);
const {
  "data-watch": selector,
  "data-overlay": overlay,
  ...attributes
} = Object.fromEntries(
  Array.from(tag.attributes, ({ name, value }) => [name, value]).filter(([name]) =>
    name.startsWith("data-"),
  ),
);
const Tierwise = {
  start: (/** @type {object} */ options = {}) => start({ url: tag.src, attributes }, options),
};
Object.assign(globalThis, { Tierwise });

if (selector !== undefined) {
  Tierwise.start()
    .then(async (agent) => (await partOf(agent, "watch")).watchByTag(agent, selector, overlay))
    .catch((detail) => {
      console.error(detail);
      document.dispatchEvent(new CustomEvent("tierwise:error", { detail, bubbles: true }));
    });
}
