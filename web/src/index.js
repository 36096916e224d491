// The entry for bundlers. Importing it touches nothing, so a server can too.
import { start as startFrom } from "./agent.js";

/** @param {import("./agent.js").Options} [options] */
export function start(options) {
  return startFrom({ url: "/dist/", attributes: {} }, options);
}
