// Fetches files that a release pins. No byte is used or cached before its hash has been checked.
import { SERVE_IT, TierwiseError } from "./errors.js";

const CACHE_NAME = "tierwise-files-v1";
const SMALL_FILE_TIMEOUT_MS = 60_000;

/** @typedef {{ uri: string, sha256: string, size?: number }} PinnedFile A release has no size. */
/** @typedef {Uint8Array<ArrayBuffer>} Bytes */
/** @typedef {(url: string, cache: RequestCache) => Promise<Bytes>} Receive */

/** @type {(Promise<void> | undefined)[]} Files are used while the cache is still writing them. */
const writes = [];

/** Resolves when every file that has been fetched is in the cache. */
export async function written() {
  await Promise.all(writes);
}

/**
 * @param {PinnedFile} file
 * @param {string} base
 * @param {Receive} [receive]
 * @returns {Promise<Bytes>}
 */
export async function fetchPinned(
  file,
  base,
  receive = (url, cache) => fetchSmall(url, cache, file.sha256),
) {
  const url = new URL(file.uri, base).href;
  const key = new URL(`/.tierwise/${file.sha256}`, base).href;
  const cache = await openCache();
  let bytes = await readCached(cache, key, file);
  if (!bytes) {
    const attempt = async (/** @type {RequestCache} */ mode) =>
      checked(await receive(url, mode), url, file);
    bytes = await attempt("default").catch((error) => {
      if (error.code !== "bad_file" && !error.isRefusal) throw error;
      return attempt("reload"); // the HTTP cache may hold the bad copy, or a 404
    });
    writes.push(cache?.put(key, new Response(bytes)).catch(() => {}));
  }
  return bytes;
}

/**
 * @param {string} url
 * @param {RequestCache} cache
 * @param {string} [sha256]
 * @param {number} [timeoutMs]
 */
export async function fetchSmall(url, cache, sha256, timeoutMs = SMALL_FILE_TIMEOUT_MS) {
  const response = await request(url, { cache, signal: AbortSignal.timeout(timeoutMs) }, sha256);
  const body = await response.arrayBuffer().catch((error) => {
    throw unreachable(url, error, sha256);
  });
  return new Uint8Array(body);
}

/** @param {PinnedFile} file */
export function integrityOf({ sha256 }) {
  const binary = sha256.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16)));
  return `sha256-${btoa(binary)}`;
}

export async function cachedHashes() {
  const keys = await (await openCache())?.keys().catch(() => {});
  return (keys ?? []).map(({ url }) => url.slice(-64));
}

// Plain HTTP has no Cache API, and private modes and full disks refuse it. It only saves time.
async function openCache() {
  try {
    return await caches.open(CACHE_NAME);
  } catch {}
}

/**
 * `fetch`, with errors that say what to change.
 * @param {string} url
 * @param {RequestInit} init
 * @param {string} [sha256]
 */
export async function request(url, init, sha256) {
  const response = await fetch(url, init).catch((error) => {
    throw unreachable(url, error, sha256);
  });
  if (response.ok) return response;
  const problem = `${url} answered ${response.status}. Check that all of dist/ is there.`;
  throw Object.assign(new TierwiseError("fetch_failed", problem, sha256, url), { isRefusal: true });
}

/** @param {Bytes} bytes */
export function describe(bytes) {
  const start = new TextDecoder().decode(bytes.subarray(0, 64)).trimStart();
  if (start.startsWith("<")) return "an HTML page (is the host answering with its fallback page?)";
  if (start.startsWith("version https://git-lfs")) return "a Git LFS pointer (run `git lfs pull`)";
  return `${bytes.length} bytes`;
}

/**
 * @param {Cache | undefined} cache
 * @param {string} key
 * @param {PinnedFile} file
 */
async function readCached(cache, key, file) {
  try {
    const response = await cache?.match(key);
    if (!response) return;
    const bytes = new Uint8Array(await response.arrayBuffer());
    if ((await sha256Of(bytes)) === file.sha256) return bytes;
  } catch {
    // An entry that cannot be read is treated like a damaged entry.
  }
  await cache?.delete(key).catch(() => {});
}

/**
 * @param {Bytes} bytes
 * @param {string} url
 * @param {PinnedFile} file
 */
async function checked(bytes, url, file) {
  const sha256 = crypto.subtle ? await sha256Of(bytes) : undefined;
  if (sha256 === file.sha256) return bytes;
  if (!sha256 && bytes.length === (file.size ?? bytes.length)) {
    // Plain HTTP has no `crypto.subtle`, but fetch can check a hash. The HTTP cache has the body.
    const again = await fetch(url, { integrity: integrityOf(file), cache: "force-cache" })
      .then((response) => response.arrayBuffer())
      .catch(() => {});
    if (again) return new Uint8Array(again);
  }
  throw new TierwiseError(
    "bad_file",
    `${url} is not the file that the release pins. Expected ${file.size ?? "its"} bytes with ` +
      `SHA-256 ${file.sha256}, got ${describe(bytes)} with ${sha256 ?? "another hash"}. ` +
      "Deploy dist/ again, unchanged.",
    file.sha256,
    url,
  );
}

/**
 * @param {string} url
 * @param {unknown} cause
 * @param {string} [sha256]
 */
export function unreachable(url, cause, sha256) {
  const cure = url.startsWith("file:")
    ? SERVE_IT
    : "Check the network, that the host sends Access-Control-Allow-Origin, and that the page's " +
      "connect-src allows it.";
  const problem = `Could not fetch ${url} (${cause}). ${cure}`;
  return new TierwiseError("fetch_failed", problem, sha256, url);
}

/** @param {Bytes} bytes */
async function sha256Of(bytes) {
  return hex(new Uint8Array(await crypto.subtle.digest("SHA-256", bytes)));
}

/** @param {Bytes} bytes */
export function hex(bytes) {
  return Array.from(bytes, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
