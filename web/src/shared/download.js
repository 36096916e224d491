// Reads the large files, with progress.
import { TierwiseError } from "./errors.js";
import { fetchPinned, request, unreachable } from "./files.js";

const STALL_MS = 30_000;
const PROGRESS_STEP_BYTES = 250_000;

/** @import { Bytes } from "./files.js" */
/** @import { PinnedFile, Places, Progress } from "./messages.js" */

/** A worker's downloads, some of which begin before anybody has asked for them. */
export class EarlyFiles {
  /** @type {Map<string, Promise<Bytes>>} */
  #begun = new Map();
  #places;
  #report;

  /**
   * @param {Places} places
   * @param {(progress: Progress) => void} report
   */
  constructor(places, report) {
    this.#places = places;
    this.#report = report;
  }

  /** @param {PinnedFile[]} files */
  begin(files) {
    for (const file of files) {
      const bytes = this.take(file, "model");
      bytes.catch(() => {}); // whoever takes it hears of it
      this.#begun.set(file.sha256, bytes);
    }
  }

  /** @type {(file: PinnedFile, stage: Progress["stage"]) => Promise<Bytes>} */
  take = (file, stage) => {
    const begun = this.#begun.get(file.sha256);
    this.#begun.delete(file.sha256);
    return begun ?? download(file, this.#places, (loaded) => this.#report({ stage, file, loaded }));
  };

  drop = () => this.#begun.clear();
}

/**
 * @param {PinnedFile} file
 * @param {Places} places
 * @param {(loaded: number) => void} onProgress
 */
export async function download(file, { base, modelsUrl }, onProgress) {
  if (modelsUrl && /\.(onnx|weights)$/.test(file.uri)) {
    const folder = new URL(`${modelsUrl}`.replace(/\/?$/, "/"), base);
    file = { ...file, uri: new URL(file.uri.replace(/.*\//, ""), folder).href };
  }
  onProgress(0);
  const bytes = await fetchPinned(file, base, (url, cache) =>
    receive(url, file, onProgress, cache),
  );
  onProgress(bytes.length);
  return bytes;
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
    if (!response.body) return new Uint8Array(await response.arrayBuffer());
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
 * Frees buffers at once. A worker that allocates little may not collect them for a long time.
 * @param {...ArrayBufferView<ArrayBuffer>} views
 */
export function free(...views) {
  for (const { buffer } of views) buffer.transfer?.(0);
}
