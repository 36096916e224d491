/** @import { PlainError } from "./messages.js" */

export const TOO_OLD = "Tierwise runs in the pages of a current Chrome, Edge, Firefox or Safari.";
export const SERVE_IT =
  "A page cannot run from file://. Open it from a server, such as `tierwise serve`.";

/** An `Error` with a stable `code`. */
export class TierwiseError extends Error {
  /**
   * @param {string} code
   * @param {string} message Names the cause and the cure.
   * @param {string} [sha256] The pinned file that is to blame, if one is.
   * @param {string} [url] Of that file.
   */
  constructor(code, message, sha256, url) {
    super(message);
    this.name = "TierwiseError";
    this.code = code;
    if (sha256) Object.assign(this, { sha256, url });
  }
}

/**
 * @param {unknown} error
 * @param {string} code For an error that has none of ours.
 * @returns {PlainError}
 */
export function toPlain(error, code) {
  if (isOurs(error)) return { ...error, message: error.message };
  return { code, message: String(error) };
}

/** @param {PlainError} plain */
export function fromPlain(plain) {
  return new TierwiseError(plain.code, plain.message, plain.sha256, plain.url);
}

/**
 * Recognises an error by its code, because each script that is loaded on demand has its own copy of
 * the class.
 * @param {unknown} error
 * @returns {error is TierwiseError}
 */
export function isOurs(error) {
  return typeof Object(error).code === "string";
}

/** @param {AbortSignal} signal */
export function aborted({ reason }) {
  const error = new TierwiseError("aborted", "The signal aborted this call.");
  return Object.assign(error, { name: "AbortError", cause: reason });
}

/**
 * Rejects as soon as the signal aborts, whatever becomes of the work.
 * @template T
 * @param {AbortSignal | undefined} signal
 * @param {() => Promise<T>} work
 * @returns {Promise<T>}
 */
export function abortable(signal, work) {
  if (!signal) return work();
  return new Promise((resolve, reject) => {
    if (signal.aborted) throw aborted(signal);
    const abort = () => reject(aborted(signal));
    signal.addEventListener("abort", abort);
    work()
      .then(resolve, reject)
      .finally(() => signal.removeEventListener("abort", abort));
  });
}
