// The plan that loads while Python boots. It is only a guess, made by Python on the last visit or
// at build time; Python keeps the worker if it then chooses the same.

/** @import { HeadStart } from "../../shared/messages.js" */

/**
 * @typedef {object} FirstGuess As a release holds it.
 * @property {HeadStart} head_start
 * @property {unknown[]} variants Those that share its model file.
 * @property {string[]} unless The settings that would make it a bad guess.
 * @property {number} most_threads
 */

/**
 * @param {FirstGuess | null | undefined} guess
 * @param {import("../raw-settings.js").RawSettings} setting
 * @returns {HeadStart | undefined}
 */
export function firstGuess(guess, setting) {
  if (!guess || guess.unless.some((name) => setting(name) !== undefined)) return;
  const allowsWasm = `${setting("backends") ?? "wasm"}`.includes("wasm");
  const allowsModel = guess.variants.includes(setting("variant") ?? guess.variants[0]);
  if (!allowsWasm || !allowsModel) return;
  const usualThreads = Math.min(navigator.hardwareConcurrency || 1, guess.most_threads);
  const threads = globalThis.crossOriginIsolated ? Number(setting("threads")) || usualThreads : 1;
  const { plan, load, input } = guess.head_start;
  return { plan: threads > 1 ? `${plan}x${threads}` : plan, load: { ...load, threads }, input };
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
