// The entry of `tierwise.js`: reads its own tag, and defines `Tierwise`.
import { loadScriptOf } from "./agent.js";
import { start } from "./start.js";

/** @import { Agent, StartOptions } from "../index.js" */

const tag = /** @type {HTMLScriptElement} */ (document.currentScript);
const dataAttributes = Array.from(tag.attributes)
  .filter(({ name }) => name.startsWith("data-"))
  .map(({ name, value }) => [name, value]);
const {
  "data-watch": selector,
  "data-overlay": overlay,
  ...attributes
} = Object.fromEntries(dataAttributes);

const Tierwise = {
  /** @param {StartOptions} [options] */
  start: (options) => start({ url: tag.src, attributes }, options),
};
Object.assign(globalThis, { Tierwise });

async function startAndWatch() {
  // Through the global, which the pytest plugin wraps.
  const agent = await /** @type {typeof Tierwise} */ (Object(globalThis).Tierwise).start();
  const { watchByTag } = await loadScriptOf(agent, "watch");
  await watchByTag(/** @type {Agent} */ (agent), selector, overlay);
}

if (selector !== undefined) {
  startAndWatch().catch((detail) => {
    console.error(detail);
    document.dispatchEvent(new CustomEvent("tierwise:error", { detail, bubbles: true }));
  });
}
