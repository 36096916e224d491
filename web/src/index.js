// The entry of the ES module. Importing it touches nothing, so a server can too.
import { start as startFrom } from "./loader/start.js";

/** @param {import("./index.js").StartOptions} [options] */
export function start(options) {
  return startFrom({ url: "/dist/", attributes: {} }, options);
}
