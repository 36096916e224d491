// Reads the JSON files that no release pins. It refuses what a box does, in `textfiles.py`.
import { TierwiseError } from "./errors.js";
import { describe, fetchSmall } from "./files.js";

const TIMEOUT_MS = 15_000;
const MAX_BYTES = 16_000_000;
const MOST_LEVELS = 64;

/**
 * @param {string} url
 * @param {string} code Of the error, if it is not JSON.
 * @returns {Promise<unknown>}
 */
export async function fetchJson(url, code) {
  const bytes = await fetchSmall(url, "no-cache", undefined, TIMEOUT_MS);
  /** @param {string} problem */
  const refuse = (problem) => {
    throw new TierwiseError(code, `${url} ${problem}.`);
  };
  /** @type {(value: any, level: number) => unknown} */
  const bounded = (value, level) => {
    if (value === Infinity || value === -Infinity) refuse("has too large a number");
    if (value && typeof value === "object") {
      if (level > MOST_LEVELS) refuse(`is nested over ${MOST_LEVELS} levels deep`);
      for (const key in value) bounded(value[key], level + 1);
    }
    return value;
  };
  if (bytes.length > MAX_BYTES) refuse("is over 16 MB");
  let text;
  let data;
  try {
    // UTF-16, as Windows saves it, begins with this byte.
    text = new TextDecoder(bytes[0] === 0xff ? "utf-16" : "utf-8", { fatal: true }).decode(bytes);
    data = JSON.parse(text);
  } catch (error) {
    refuse(
      text === undefined ? "is not UTF-8" : `should be JSON, but is ${describe(bytes)}. ${error}`,
    );
  }
  return bounded(data, 1);
}
