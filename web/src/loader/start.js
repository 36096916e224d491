// `Tierwise.start()`, for the script tag and for the module.
import { TierwiseError, TOO_OLD } from "../shared/errors.js";
import { Agent } from "./agent.js";
import { Locator } from "./release/locator.js";

const NEEDED = ["document", "WebAssembly", "Worker", "OffscreenCanvas", "BroadcastChannel"];

/**
 * @param {{ url: string, attributes: Record<string, string> }} tag
 * @param {import("../index.js").StartOptions} [options]
 */
export async function start(
  { url, attributes },
  { dist, signal, preview, onProgress, onTelemetry, ...options } = {},
) {
  requireCurrentBrowser();
  // An emulated device has no other way to give its settings to an app that imports the module.
  Object.assign(options, Reflect.get(globalThis, Symbol.for("tierwise.imposed")));
  const named = {
    release: options.release ?? attributes["data-release"],
    config: options.config ?? attributes["data-config"],
  };
  const inDist = new URL(dist ? `${dist}`.replace(/\/?$/, "/") : url, document.baseURI);
  const locator = new Locator(named, new URL(".", inDist).href);
  return Agent.start(locator, { attributes, options, preview, onProgress, onTelemetry }, signal);
}

function requireCurrentBrowser() {
  let lacking = NEEDED.find((name) => !Reflect.get(globalThis, name));
  if (!lacking && !AbortSignal.timeout) lacking = "AbortSignal.timeout";
  if (lacking) throw new TierwiseError("unsupported", `There is no ${lacking} here. ${TOO_OLD}`);
}
