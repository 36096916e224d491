// The plan that loads while Python boots. It is only a guess, made by Python on the last visit or
// at build time; Python keeps the worker if it then chooses the same.

/**
 * @typedef {{ plan: string, load: any, input: object }} HeadStart
 * @typedef {(name: string) => any} Setting
 */

/**
 * @param {any} guess The release's.
 * @param {Setting} setting
 * @returns {HeadStart | undefined}
 */
export function firstGuess(guess, setting) {
  if (!guess || guess.unless.some((/** @type {string} */ name) => setting(name) !== undefined))
    return;
  const isAllowed =
    `${setting("backends") ?? "wasm"}`.includes("wasm") &&
    guess.variants.includes(setting("variant") ?? guess.variants[0]);
  if (!isAllowed) return;
  const usual = Math.min(navigator.hardwareConcurrency || 1, guess.most_threads);
  const threads = globalThis.crossOriginIsolated ? Number(setting("threads")) || usual : 1;
  const { plan, load, input } = guess.head_start;
  return { plan: threads > 1 ? `${plan}x${threads}` : plan, load: { ...load, threads }, input };
}

/**
 * Reads settings from the raw layers of config, for what has to happen before Python has.
 * @param {any[]} files Layers with snake_case keys, earliest first.
 * @param {{ attributes: Record<string, string>, options: any }} layers
 * @returns {Setting}
 */
export function rawSettings(files, { attributes, options }) {
  return (name) =>
    [
      ...files.map((file) => file?.[name]),
      attributes[`data-${name.replaceAll("_", "-")}`],
      options[name.replace(/_(.)/g, (_, letter) => letter.toUpperCase())],
    ].findLast((value) => value !== undefined);
}
