// Which release a visitor gets. `native/locate.py` makes the same choice for a box.
import { TierwiseError } from "../../shared/errors.js";

// The whole id, or its start, which `tierwise build` prints.
const RELEASE_ID = /^[0-9a-f]{12,64}$/;

/**
 * @typedef {object} Sources
 * @property {string} dist The URL of the folder.
 * @property {string} pageUrl
 * @property {unknown} [named] The release that the tag or `start()` names.
 * @property {string} [configUrl]
 */

/**
 * The URL of a release, or of a file that points at one.
 * @param {Sources} sources
 * @param {unknown} configFile
 * @param {() => number} drawLot This visitor's lasting place between 0 and 1.
 */
export function chooseRelease({ dist, pageUrl, named, configUrl }, configFile, drawLot) {
  /** @type {(name: unknown, base?: string) => string | undefined} */
  const resolve = (name, base) =>
    RELEASE_ID.test(`${name}`) ? urlOf(`releases/${name}.json`, dist) : urlOf(name, base);
  const fromFile = () => {
    const { canary, release } = Object(configFile);
    return canary && drawLot() < canary.share ? canary.release : release;
  };
  return (
    resolve(named, pageUrl) ?? resolve(fromFile(), configUrl) ?? new URL("release.json", dist).href
  );
}

/**
 * A value that is not text is left for the config's schema to refuse.
 * @param {unknown} value
 * @param {string} [base]
 */
export function urlOf(value, base) {
  if (typeof value !== "string" && !(value instanceof URL)) return;
  try {
    return new URL(value, base).href;
  } catch {
    const problem = `"${value}" is not a URL. Correct "release" or "config".`;
    throw new TierwiseError("bad_config", problem);
  }
}
