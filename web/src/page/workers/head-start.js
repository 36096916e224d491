// The plan that loads while Python boots. It is only a guess, made by Python on the last visit or
// at build time; Python keeps the worker if it then chooses the same.

/** @import { HeadStart } from "../../shared/messages.js" */

/**
 * @typedef {object} FirstGuess As a release holds it.
 * @property {HeadStart} head_start
 * @property {unknown[]} variants Those that share its model file.
 * @property {string[]} unless The settings that would make it a bad guess.
 * @property {number} most_threads
 * @property {Choice[]} [choices] One for each runtime, where there are several.
 */
/** @typedef {{ backend: string, needs: string[], head_start: HeadStart, variants: unknown[] }} Choice */

// A module whose one function uses an instruction of relaxed SIMD.
const RELAXED_SIMD = "AGFzbQEAAAABBgFgAXsBewMCAQAKCwEJACAAIAD9gAIL";

/**
 * @param {FirstGuess | null | undefined} guess
 * @param {import("../raw-settings.js").RawSettings} setting
 * @returns {HeadStart | undefined}
 */
export function firstGuess(guess, setting) {
  if (!guess || guess.unless.some((name) => setting(name) !== undefined)) return;
  /** @type {Choice[]} */
  const choices = guess.choices?.length
    ? guess.choices
    : [{ ...guess, backend: "wasm", needs: [] }];
  const choice = choices.find(
    ({ backend, needs, variants }) =>
      `${setting("backends") ?? backend}`.split(/[^\w-]+/).includes(backend) &&
      variants.includes(setting("variant") ?? variants[0]) &&
      needs.every(hasFeature),
  );
  if (!choice) return;
  const usualThreads = Math.min(navigator.hardwareConcurrency || 1, guess.most_threads);
  const threads = hasFeature("threads") ? Number(setting("threads")) || usualThreads : 1;
  const { plan, load, ...rest } = choice.head_start;
  return { ...rest, plan: threads > 1 ? `${plan}x${threads}` : plan, load: { ...load, threads } };
}

/** @param {string} feature Of WebAssembly. Plain SIMD is taken for granted. */
function hasFeature(feature) {
  if (feature === "threads") return Boolean(globalThis.crossOriginIsolated);
  if (feature !== "relaxed-simd") return true;
  return WebAssembly.validate(Uint8Array.from(atob(RELAXED_SIMD), (byte) => byte.charCodeAt(0)));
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
  const served = lastVisit.head_start;
  if (lastVisit.layers === layers) return served?.load?.worker ? served : undefined;
  return served?.load?.model?.sha256 === guess?.load.model.sha256 ? guess : undefined;
}
