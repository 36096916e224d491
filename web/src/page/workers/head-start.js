// Looks up the plan that loads while Python boots. It is only a guess, which Python made on the last
// visit or at build time.

/** @import { HeadStart } from "../../shared/messages.js" */
/**
 * @typedef {object} Guess See `formats/release.py`.
 * @property {Record<string, number>} needs
 * @property {Record<string, string[]>} suits
 * @property {HeadStart} head_start
 */

// A module whose one function uses an instruction of relaxed SIMD.
const RELAXED_SIMD = "AGFzbQEAAAABBgFgAXsBewMCAQAKCwEJACAAIAD9gAIL";

/**
 * @param {Guess[]} guesses
 * @param {import("../raw-settings.js").RawSettings} setting
 */
export function firstGuess(guesses, setting) {
  const module = Uint8Array.from(atob(RELAXED_SIMD), (byte) => byte.charCodeAt(0));
  /** @type {Record<string, number>} */
  const readings = {
    relaxedSimd: Number(WebAssembly.validate(module)),
    sharingCores: (globalThis.crossOriginIsolated && navigator.hardwareConcurrency) || 1,
  };
  /** @type {(rule: [string, string[]]) => boolean} */
  const isSuited = ([name, words]) =>
    setting(name) === undefined ||
    `${setting(name)}`.split(/[\s,]+/).some((word) => words.includes(word));
  return guesses.find(
    ({ needs, suits }) =>
      Object.entries(needs).every(([name, least]) => readings[name] >= least) &&
      Object.entries(suits).every(isSuited),
  )?.head_start;
}

/**
 * What served last time under the same config. Under another config, the first guess is used only
 * if its model is the one that served, and so costs no download.
 * @param {{ layers: string, head_start: HeadStart | null } | undefined} lastVisit
 * @param {string} layers This visit's config, as text.
 * @param {HeadStart | undefined} guess
 */
export function chooseHeadStart(lastVisit, layers, guess) {
  if (!lastVisit) return guess;
  // Storage may hold anything.
  const served = lastVisit.head_start?.files ? lastVisit.head_start : undefined;
  if (lastVisit.layers === layers) return served;
  return served?.load?.model?.sha256 === guess?.load.model.sha256 ? guess : undefined;
}
