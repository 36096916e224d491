// Fetches the config file and the release that it names, and remembers pairs to fall back on.
import { read, write } from "../../page/storage.js";
import { TierwiseError } from "../../shared/errors.js";
import { fetchPinned } from "../../shared/files.js";
import { fetchJson } from "../../shared/json.js";
import { chooseRelease, urlOf } from "./choice.js";

// Of what is stored.
const FORMAT = 1;
const TIMEOUT_MS = 15_000;
const RELEASE_URL = /^(.*\/)releases\/([0-9a-f]{12,64})\.json(\?.*)?$/;
const LOT_KEY = "tierwise:lot";
const lotOfThisVisit = Math.random();

/** @import { Deployment } from "../contract.js" */
/** @typedef {{ url: string, config: unknown }} Version What is stored of a deployment. */

export class Locator {
  #sources;
  /** Of the version that last answered frames without error. */
  #goodKey;
  /** Of the version that last started, which may have seen no frame. */
  #startedKey;
  /** @type {Map<string, Version>} By key, for a browser without storage. */
  #noted = new Map();
  /** @type {unknown} The one that was fetched last, even if its release could not be. */
  configFile;

  /**
   * @param {{ release?: unknown, config?: unknown }} named By the tag or the options of `start()`.
   * @param {string} dist The URL of the folder.
   */
  constructor({ release, config }, dist) {
    const pageUrl = document.baseURI;
    const configUrl = urlOf(config, pageUrl);
    this.#sources = { dist, pageUrl, named: release, configUrl };
    const subject = [dist, configUrl, release].join(",");
    this.#goodKey = `tierwise:last:${subject}`;
    this.#startedKey = `tierwise:started:${subject}`;
  }

  async latest() {
    const { configUrl } = this.#sources;
    const configFile = configUrl ? await fetchJson(configUrl, "bad_config") : {};
    this.configFile = configFile;
    const url = chooseRelease(this.#sources, configFile, drawLot);
    return open(await followPointer(url), configFile);
  }

  get lastGood() {
    return this.#recall(this.#goodKey);
  }

  /** What to try if the latest fails: the last good version, and then the one that last started. */
  get fallbacks() {
    const [good, started] = [this.lastGood, this.#recall(this.#startedKey)];
    return [good, isSame(good, started) ? undefined : started].filter((one) => one !== undefined);
  }

  /**
   * Whether another release started last in this browser.
   * @param {Deployment} deployment
   */
  isNew({ id }) {
    return this.fallbacks.at(-1)?.url.includes(id) === false;
  }

  /** @param {Version} version */
  markGood(version) {
    this.#note(this.#goodKey, version);
  }

  /** @param {Version} version */
  markStarted(version) {
    this.#note(this.#startedKey, version);
  }

  /**
   * @param {string} key
   * @returns {Version | undefined}
   */
  #recall(key) {
    /** @type {(Version & { format: number }) | undefined} */
    const note = read(key);
    return note?.format === FORMAT ? { url: note.url, config: note.config } : this.#noted.get(key);
  }

  /**
   * @param {string} key
   * @param {Version} version
   */
  #note(key, version) {
    this.#noted.set(key, version);
    write(key, { format: FORMAT, ...version });
  }
}

/**
 * @param {Deployment} deployment
 * @returns {Version}
 */
export function toVersion({ base, id, configFile }) {
  return { url: `${base}releases/${id}.json`, config: configFile };
}

/**
 * Gives nothing if the version's release can no longer be had.
 * @param {Version} version
 */
export function fromVersion({ url, config }) {
  return open(url, config).catch(() => undefined);
}

/** @type {(one?: Version, other?: Version) => boolean} */
export const isSame = (one, other) => JSON.stringify(one) === JSON.stringify(other);

/** @param {string} url Of a release, or of a file like `release.json` that points at one. */
async function followPointer(url) {
  const [, base, id, query = ""] = RELEASE_URL.exec(url) ?? [];
  if (id) return `${base}releases/${id.length < 64 ? await wholeId(id, base) : id}.json${query}`;
  const pointer = await fetchJson(url, "bad_release");
  return urlOf(Object(pointer).release, url) ?? url;
}

/**
 * A build from a clean checkout begins a new history, but leaves the older files in `ids/`.
 * @param {string} start
 * @param {string} base
 */
async function wholeId(start, base) {
  for (const list of ["history", `ids/${start.slice(0, 12)}`]) {
    const listed = await fetchJson(`${base}${list}.json`, "bad_release").catch((error) => {
      if (list === "history" && isOffline(error)) throw error;
    });
    const id = [Object(listed).releases].flat().find((id) => `${id}`.startsWith(start));
    if (id) return id;
  }
  const problem = `No release in ${base} starts with "${start}". Check the id, or give all of it.`;
  throw new TierwiseError("bad_release", problem);
}

/**
 * Whether the config, or a list of releases, got no answer at all.
 * @param {unknown} error
 */
export function isOffline(error) {
  const { code, isRefusal, sha256 } = Object(error);
  return code === "fetch_failed" && !isRefusal && !sha256;
}

/**
 * What the host says of a file, without its body. Nothing, if the file is not there.
 * @param {string} url
 */
export async function stampOf(url) {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(url, { method: "HEAD", cache: "no-store", signal }).catch(() => {});
  const headers = ["etag", "last-modified", "content-length"];
  if (response?.ok) return headers.map((name) => response.headers.get(name)).join();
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
  return { id, base, release: JSON.parse(new TextDecoder().decode(bytes)), configFile };
}

/** A browser keeps its random number, so that the same visitors stay on the canary release. */
function drawLot() {
  /** @type {{ format: number, lot: number }} */
  const drawn = read(LOT_KEY) ?? { format: FORMAT, lot: lotOfThisVisit };
  write(LOT_KEY, drawn);
  return drawn.lot;
}
