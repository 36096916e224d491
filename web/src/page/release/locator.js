// Finds the config file and the release that an agent runs. Rollback and canaries act here.
import { TierwiseError } from "../../shared/errors.js";
import { describe, fetchPinned, fetchSmall } from "../../shared/files.js";
import { read, write } from "../storage.js";

const FORMAT = 1;
const TIMEOUT_MS = 15_000;
const RELEASE_URL = /^(.*\/)releases\/([0-9a-f]{64})\.json(\?.*)?$/;
const LOT = "tierwise:lot";
const lotOfThisVisit = Math.random();

/**
 * @typedef {object} Deployment
 * @property {string} id The release's hash.
 * @property {string} base The URL that the release's files are relative to.
 * @property {string} [modelsUrl]
 * @property {any} release
 * @property {any} configFile
 */

/**
 * @param {{ release?: unknown, config?: unknown }} named By the tag and the options of `start()`.
 * @param {string} dist The URL of the folder.
 */
export function locator(named, dist) {
  const configUrl = urlOf(named.config, document.baseURI);
  const lastGoodKey = `tierwise:last:${[dist, configUrl, named.release]}`;
  /** A bare id names a release in that folder. */
  const releaseUrl = (/** @type {any} */ name, /** @type {string} */ base = document.baseURI) =>
    /^[0-9a-f]{64}$/.test(name) ? urlOf(`releases/${name}.json`, dist) : urlOf(name, base);

  /** @type {any} */
  let configFile;

  async function latest() {
    configFile = configUrl ? await fetchJson(configUrl, "bad_config") : {};
    const { canary, release } = configFile ?? {};
    let url =
      releaseUrl(named.release) ??
      releaseUrl(canary && lot() < canary.share ? canary.release : release, configUrl) ??
      new URL("release.json", dist).href;
    if (!RELEASE_URL.test(url))
      url = urlOf((await fetchJson(url, "bad_release"))?.release, url) ?? url;
    return open(url, configFile);
  }

  return {
    latest,
    configFile: () => configFile,
    /** Offline, the config and release that last served do so again. */
    latestOrLastGood: (/** @type {(cause: any) => void} */ onFallBack) =>
      latest().catch((error) => {
        const last = read(lastGoodKey);
        if (error.code !== "fetch_failed" || last?.format !== FORMAT) throw error;
        onFallBack(error);
        return open(last.url, last.config);
      }),
    /** @param {Deployment} deployment */
    markGood: ({ base, id, configFile }) =>
      write(lastGoodKey, { format: FORMAT, url: `${base}releases/${id}.json`, config: configFile }),
  };
}

/**
 * @param {string} url
 * @param {unknown} configFile
 * @returns {Promise<Deployment>}
 */
async function open(url, configFile) {
  const [, base, id] = RELEASE_URL.exec(url) ?? [];
  if (!id) {
    const problem = `${url} names no release. Point "release" at dist/release.json.`;
    throw new TierwiseError("bad_release", problem);
  }
  const bytes = await fetchPinned({ uri: url, sha256: id }, base);
  const release = JSON.parse(new TextDecoder().decode(bytes));
  if (release.format !== FORMAT) {
    const problem = `${url} has format ${release.format}. Load the tierwise.js built with it.`;
    throw new TierwiseError("bad_release", problem);
  }
  return { id, base, release, configFile };
}

/** This browser's lasting place between 0 and 1, so that a canary keeps its visitors. */
function lot() {
  const drawn = read(LOT) ?? { format: FORMAT, lot: lotOfThisVisit };
  write(LOT, drawn);
  return drawn.lot;
}

/**
 * A value that is not text is left for the config's schema to refuse.
 * @param {unknown} value
 * @param {string} [base]
 */
function urlOf(value, base) {
  if (typeof value !== "string" && !(value instanceof URL)) return;
  try {
    return new URL(value, base).href;
  } catch {
    throw new TierwiseError(
      "bad_config",
      `"${value}" is not a URL. Correct "release" or "config".`,
    );
  }
}

/**
 * @param {string} url
 * @param {string} code
 */
export async function fetchJson(url, code) {
  const bytes = await fetchSmall(url, "no-cache", undefined, TIMEOUT_MS);
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    throw new TierwiseError(code, `${url} should be JSON, but is ${describe(bytes)}. ${error}`);
  }
}
