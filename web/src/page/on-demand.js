// Imports a script that a release pins.
import { TierwiseError } from "../shared/errors.js";
import { fetchPinned, integrityOf } from "../shared/files.js";

/** @import { PinnedFile } from "../loader/contract.js" */

/**
 * @typedef {object} Scripts Those that not every page needs, by their names in `agent.parts`.
 * @property {typeof import("./overlay/overlay.js")} overlay
 * @property {typeof import("./background/background.js")} background
 */

/** @type {Record<string, unknown>} By hash, since a browser never frees a module. */
const imported = {};
let tagCount = 0;

/**
 * @template {keyof Scripts} Name
 * @param {import("./running-release.js").Deployment} deployment
 * @param {Name} name
 */
export async function loadOnDemand({ release, base }, name) {
  return /** @type {Scripts[Name]} */ (await importPinned(release.agent.parts[name], base));
}

/**
 * @param {PinnedFile} file
 * @param {string} base
 */
export async function importPinned(file, base) {
  return (imported[file.sha256] ??= await runPinned(
    fetchPinned(file, base),
    new URL(file.uri, base).href,
    async (src, isChecked) => {
      // `import` cannot check a hash, but it reuses the load of a tag that has.
      if (!isChecked) await loadByTag(src, { type: "module", integrity: integrityOf(file) });
      return import(src);
    },
  ));
}

/**
 * Runs a script from the bytes that were checked, or from its URL if script-src has no blob:.
 * @template T
 * @param {Promise<BlobPart>} bytes
 * @param {string} url
 * @param {(src: string, isChecked: boolean) => Promise<T>} run
 */
export async function runPinned(bytes, url, run) {
  const blob = scriptUrl(await bytes);
  try {
    return await run(blob, true);
  } catch {
    // A browser remembers each module's URL with its outcome, even a failed or an unchecked one.
    return await run(`${url}#${Date.now()}.${tagCount++}`, false);
  } finally {
    URL.revokeObjectURL(blob);
  }
}

/**
 * @param {string} src
 * @param {Record<string, string>} attributes
 */
export function loadByTag(src, attributes) {
  const tag = document.createElement("script");
  return new Promise((resolve, reject) => {
    tag.onload = resolve;
    tag.onerror = () =>
      reject(new TierwiseError("blocked_by_csp", `Add blob: to script-src, for ${src}.`));
    for (const [name, value] of Object.entries({ ...attributes, crossorigin: "", src })) {
      tag.setAttribute(name, value);
    }
    document.head.append(tag);
  }).finally(() => tag.remove());
}

/** @param {BlobPart} source */
export function scriptUrl(source) {
  return URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
}
