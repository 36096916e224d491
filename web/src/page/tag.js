// The entry of `tierwise.js`: reads its own tag, and defines `Tierwise`.
import { onDemand, start } from "./agent.js";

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
/** @type {{ Tierwise: { start: (options?: object) => ReturnType<typeof start> } }} */
const scope = /** @type {any} */ (globalThis);
scope.Tierwise = { start: (options) => start({ url: tag.src, attributes }, options) };

if (selector !== undefined) {
  // By the global, which the pytest plugin wraps.
  scope.Tierwise.start()
    .then(async (agent) => (await onDemand(agent, "watch")).watchByTag(agent, selector, overlay))
    .catch((detail) => {
      console.error(detail);
      document.dispatchEvent(new CustomEvent("tierwise:error", { detail, bubbles: true }));
    });
}
