// Finds the config file and the release that an agent starts from.
import { TierwiseError } from "./errors.js";
import { describe, fetchPinned, request } from "./files.js";

const FORMAT = 1;
const TIMEOUT_MS = 15_000;
const RELEASE_URL = /^(.*\/)releases\/([0-9a-f]{64})\.json(\?.*)?$/;

/**
 * @typedef {object} Deployment
 * @property {string} id The release's hash.
 * @property {string} base The URL that the release's files are relative to.
 * @property {any} release
 * @property {object} configFile
 */

/**
 * @param {{ release?: unknown, config?: unknown }} named By the tag and the options of `start()`.
 * @param {string} scriptUrl
 * @returns {Promise<Deployment>}
 */
export async function locate(named, scriptUrl) {
  const configUrl = urlOf(named.config, document.baseURI);
  const configFile = configUrl ? await fetchJson(configUrl, "bad_config") : {};
  let url =
    urlOf(named.release, document.baseURI) ??
    urlOf(configFile?.release, configUrl) ??
    new URL("release.json", scriptUrl).href;
  if (!RELEASE_URL.test(url))
    url = urlOf((await fetchJson(url, "bad_release"))?.release, url) ?? url;
  const [, base, id] = RELEASE_URL.exec(url) ?? [];
  if (!id) {
    const problem = `${url} names no release. Point "release" at the release.json in dist/.`;
    throw new TierwiseError("bad_release", problem);
  }
  const release = JSON.parse(
    new TextDecoder().decode(await fetchPinned({ uri: url, sha256: id }, base)),
  );
  if (release.format !== FORMAT) {
    const problem = `${url} has format ${release.format}. Load the tierwise.js built with it.`;
    throw new TierwiseError("bad_release", problem);
  }
  return { id, base, release, configFile };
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
async function fetchJson(url, code) {
  const response = await request(url, {
    cache: "no-cache",
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const bytes = new Uint8Array(await response.arrayBuffer());
  try {
    return JSON.parse(new TextDecoder().decode(bytes));
  } catch (error) {
    throw new TierwiseError(code, `${url} should be JSON, but is ${describe(bytes)}. ${error}`);
  }
}
