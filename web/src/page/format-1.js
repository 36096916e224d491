// The page code of a stored release of format 1, which has none of its own. It runs the release on
// the `tierwise.js` that was built beside it, and makes that script's agent keep the contract.
import { integrityOf } from "../shared/files.js";
import { openBackground } from "./background/background.js";
import { loadByTag, runPinned } from "./on-demand.js";
import { rawSettings } from "./raw-settings.js";
import { copyOf } from "./snapshot.js";
import { write } from "./storage.js";
import { openCamera } from "./watch/camera.js";

export { watchByTag } from "./watch/by-tag.js";

/** @import * as Api from "../index.js" */
/** @import { Deployment, Order, PageCode, Running } from "../loader/contract.js" */

const EVENTS = /** @type {const} */ (["result", "event", "plan", "state", "end", "error"]);

/** @type {PageCode["run"]} */
export function run(deployment, order) {
  const life = new AbortController();
  const events = new EventTarget();
  /** @type {Api.Agent} */
  let agent;
  let { changes } = order;
  /** @type {import("../loader/contract.js").WatchOptions["onAnswer"]} */
  let onAnswer;
  /** @type {Api.Config["background"]} */
  let whenHidden;

  async function start() {
    agent = await startScript(deployment, order, life.signal);
    await agent.configure(changes);
    if (order.isPaused) await agent.pause();
    whenHidden = (await agent.explain()).config.background;
    agent.addEventListener("result", async ({ detail: result, detail: { frame } }) => {
      if (!(onAnswer && frame.image)) return;
      const answer = onAnswer;
      answer({ ...frame, image: /** @type {VideoFrame} */ (await copyOf(frame.image)) }, result);
    });
    for (const name of EVENTS) agent.addEventListener(name, ({ detail }) => tell(name, detail));
    tell("plan", { ...agent.plan, previous: null });
  }

  /** @type {(name: string, detail: unknown) => unknown} */
  const tell = (name, detail) => events.dispatchEvent(new CustomEvent(name, { detail }));

  return {
    ready: start(),
    addEventListener: /** @type {Api.Agent} */ (events).addEventListener.bind(events),
    get state() {
      return agent.state;
    },
    get plan() {
      return agent.plan;
    },
    get capabilities() {
      return agent.capabilities;
    },
    get pollS() {
      const setting = rawSettings([deployment.release.config, deployment.configFile], order);
      return Number(changes.configPollS ?? setting("config_poll_s"));
    },
    // The script does its own telemetry.
    serve() {},
    countError() {},
    countFailedStart: () => true,
    infer: (source, options) => agent.infer(source, options),
    explain: () => agent.explain(),
    pause: () => agent.pause(),
    resume: () => agent.resume(),
    unwatch: () => agent.unwatch(),
    stop: async () => life.abort(),
    async configure(change) {
      await agent.configure(change);
      return (changes = merged(changes, change));
    },
    openCamera: async () => openCamera(Object((await agent.explain()).config.camera)),
    async watch(source, options) {
      const { everyFrame, includeFrame, overlay, onVideoEnded } = options;
      if (onAnswer || options.onAnswer) {
        const background = options.onAnswer ? "continue" : (changes.background ?? whenHidden);
        agent.configure({ background }).catch(() => {});
      }
      onAnswer = options.onAnswer;
      const known = { everyFrame, overlay, onVideoEnded, includeFrame: includeFrame || !!onAnswer };
      return agent.watch(source, known);
    },
    background: (track, options, owner) =>
      openBackground(track, options, { ...owner, release: Object(deployment.release) }),
  };
}

/**
 * The script reads the config file for itself, but the loader chooses the release and polls.
 * @param {Deployment} deployment
 * @param {Order} order
 * @param {AbortSignal} signal
 */
async function startScript({ id, base, configFile }, order, signal) {
  const { ahead, attributes, options, onProgress, onTelemetry } = order;
  const [[sha256, bytes]] = Object.entries(ahead);
  const url = `${base}tierwise.${sha256.slice(0, 16)}.js`;
  const integrity = integrityOf({ uri: url, sha256 });
  // The script replaces the global, which must be the loader's again before the app next looks.
  const own = globalThis.Tierwise;
  const { start } = await runPinned(bytes, url, async (src) => {
    await loadByTag(src, { ...attributes, integrity });
    return Tierwise;
  });
  globalThis.Tierwise = own;
  const chosen = { dist: base, release: `${base}releases/${id}.json`, configPollS: null };
  // If the file cannot be had or is broken, the script must find what the loader fell back on.
  const config = options.config ?? attributes["data-config"];
  const subject = [base, config && new URL(`${config}`, document.baseURI), chosen.release];
  write(`tierwise:last:${subject}`, { format: 1, url: chosen.release, config: configFile });
  return start({ ...options, ...chosen, signal, onProgress, onTelemetry });
}

/**
 * Tables merge key by key, as in `formats/schema.py`.
 * @type {(base: any, change: any) => any}
 */
function merged(base, change) {
  if (![base, change].every((value) => value?.constructor === Object)) return change;
  const changed = Object.entries(change).map(([key, value]) => [key, merged(base[key], value)]);
  return { ...base, ...Object.fromEntries(changed) };
}
