// Loads a script that not every page needs. The release pins it, as it does the workers.
import { TierwiseError } from "../shared/errors.js";
import { fetchPinned, integrityOf } from "../shared/files.js";

/**
 * @typedef {object} Scripts By their names in a release's `agent.parts`.
 * @property {typeof import("./watch/watch.js")} watch
 * @property {typeof import("./overlay/overlay.js")} overlay
 * @property {typeof import("./background/background.js")} background
 */

/**
 * @template {keyof Scripts} Name
 * @param {import("./release/locator.js").Deployment} deployment
 * @param {Name} name
 * @returns {Promise<Scripts[Name]>}
 */
export async function loadOnDemand({ release, base }, name) {
  const file = release.agent.parts[name];
  if (!file) {
    const cure = "Build it again with this version of Tierwise.";
    throw new TierwiseError("bad_release", `This release is too old for ${name}(). ${cure}`);
  }
  const blob = scriptUrl(await fetchPinned(file, base));
  try {
    return await import(/* @vite-ignore */ /* webpackIgnore: true */ blob);
  } catch {
    // The policy has no blob: in script-src. A tag checks the hash, and `import` reuses its load.
    const src = new URL(file.uri, base).href;
    await loadByTag(src, integrityOf(file));
    return await import(/* @vite-ignore */ /* webpackIgnore: true */ src);
  } finally {
    URL.revokeObjectURL(blob);
  }
}

/**
 * @param {string} src
 * @param {string} integrity
 */
function loadByTag(src, integrity) {
  return new Promise((resolve, reject) => {
    const tag = Object.assign(document.createElement("script"), { type: "module", src, integrity });
    tag.onload = resolve;
    tag.onerror = () =>
      reject(new TierwiseError("blocked_by_csp", `Add blob: to script-src, for ${src}.`));
    document.head.append(tag);
  });
}

/** @param {BlobPart} source */
export function scriptUrl(source) {
  return URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
}
