// The entry for bundlers. Importing it touches nothing, so a server can too.
import { start as startFrom } from "./page/start.js";

/** @param {import("./index.js").StartOptions} [options] */
export function start(options) {
  return startFrom({ url: "/dist/", attributes: {} }, options);
}
