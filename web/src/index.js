// The entry for bundlers. Importing it touches nothing, so a server can too.
import { start as startFrom } from "./page/agent.js";

/** @param {import("./page/agent.js").Options} [options] */
export function start(options) {
  return startFrom({ url: "/dist/", attributes: {} }, options);
}
