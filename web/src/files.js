// Fetches files that a release pins. No byte is used or cached before its hash has been checked.
import { TierwiseError } from "./errors.js";

const CACHE_NAME = "tierwise-files-v1";
const STALL_MS = 30_000;
const PROGRESS_STEP_BYTES = 250_000;

/** @typedef {{ uri: string, sha256: string, size?: number }} PinnedFile */
/** @typedef {Uint8Array<ArrayBuffer>} Bytes */

/**
 * @param {PinnedFile} file
 * @param {string} base
 * @param {(loaded: number) => void} [onProgress]
 * @returns {Promise<Bytes>}
 */
export async function fetchPinned(file, base, onProgress = () => {}) {
  const url = new URL(file.uri, base).href;
  const key = new URL(`/.tierwise/${file.sha256}`, base).href;
  const cache = await openCache();
  onProgress(0);
  let bytes = await readCached(cache, key, file);
  if (!bytes) {
    bytes = await download(url, file, onProgress, "default").catch((error) => {
      if (error.code !== "bad_file") throw error;
      return download(url, file, onProgress, "reload"); // the HTTP cache may hold the bad copy
    });
    await cache?.put(key, new Response(bytes)).catch(() => {});
  }
  onProgress(bytes.length);
  return bytes;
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
  const problem = `${url} answered ${response.status}. Check that all of dist/ is deployed there.`;
  throw new TierwiseError("fetch_failed", problem, sha256);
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
    // An unreadable entry is as good as a damaged one.
  }
  await cache?.delete(key).catch(() => {});
}

/**
 * @param {string} url
 * @param {PinnedFile} file
 * @param {(loaded: number) => void} onProgress
 * @param {RequestCache} cache
 */
async function download(url, file, onProgress, cache) {
  const bytes = await receive(url, file, onProgress, cache);
  const sha256 = crypto.subtle ? await sha256Of(bytes) : undefined;
  if (sha256 === file.sha256) return bytes;
  if (!sha256 && bytes.length === (file.size ?? bytes.length)) {
    // Plain HTTP has no `crypto.subtle`, but fetch can check a hash. The HTTP cache has the body.
    const digest = file.sha256.replace(/../g, (pair) => String.fromCharCode(parseInt(pair, 16)));
    const checked = await fetch(url, { integrity: `sha256-${btoa(digest)}`, cache: "force-cache" })
      .then((response) => response.arrayBuffer())
      .catch(() => {});
    if (checked) return new Uint8Array(checked);
  }
  throw new TierwiseError(
    "bad_file",
    `${url} is not the file that the release pins. Expected ${file.size ?? "its"} bytes with ` +
      `SHA-256 ${file.sha256}, got ${describe(bytes)} with ${sha256 ?? "another hash"}. ` +
      "Deploy dist/ again, unchanged.",
    file.sha256,
  );
}

/**
 * Reads a body, but never more than one byte past its pinned size.
 * @param {string} url
 * @param {PinnedFile} file
 * @param {(loaded: number) => void} onProgress
 * @param {RequestCache} cache
 * @returns {Promise<Bytes>}
 */
async function receive(url, file, onProgress, cache) {
  const abort = new AbortController();
  const giveUp = () => setTimeout(() => abort.abort("the download stalled"), STALL_MS);
  let timer = giveUp();
  try {
    const response = await request(url, { cache, signal: abort.signal }, file.sha256);
    if (!file.size || !response.body) return new Uint8Array(await response.arrayBuffer());
    const bytes = new Uint8Array(file.size + 1);
    const reader = response.body.getReader();
    let loaded = 0;
    let reported = 0;
    while (loaded < bytes.length) {
      const { value } = await reader.read();
      if (!value) break;
      const part = value.subarray(0, bytes.length - loaded);
      bytes.set(part, loaded);
      loaded += part.length;
      clearTimeout(timer);
      timer = giveUp();
      if (loaded - reported < PROGRESS_STEP_BYTES) continue;
      reported = loaded;
      onProgress(Math.min(loaded, file.size));
    }
    if (loaded > file.size) abort.abort();
    return bytes.subarray(0, loaded);
  } catch (error) {
    throw error instanceof TierwiseError ? error : unreachable(url, error, file.sha256);
  } finally {
    clearTimeout(timer);
  }
}

/**
 * @param {string} url
 * @param {unknown} cause
 * @param {string} [sha256]
 */
function unreachable(url, cause, sha256) {
  return new TierwiseError(
    "fetch_failed",
    `Could not fetch ${url} (${cause}). Check the network, that the host sends ` +
      "Access-Control-Allow-Origin, and that the page's connect-src allows it.",
    sha256,
  );
}

/** @param {Bytes} bytes */
async function sha256Of(bytes) {
  const digest = new Uint8Array(await crypto.subtle.digest("SHA-256", bytes));
  return Array.from(digest, (byte) => byte.toString(16).padStart(2, "0")).join("");
}
