// The entry of a release's page code. `loader/contract.d.ts` says what the loader may expect of it.
import { Agent } from "./agent.js";

export { watchByTag } from "./watch/by-tag.js";

/** @import { PageCode, Running } from "../loader/contract.js" */

/** @type {PageCode["run"]} */
export function run(deployment, order) {
  return /** @type {Running} */ (new Agent(deployment, order));
}
