// Loads a script that not every page needs. The release pins it, as it does the workers.
import { TierwiseError } from "../shared/errors.js";
import { fetchPinned, integrityOf } from "../shared/files.js";

/**
 * @param {import("./release/locator.js").Deployment} deployment
 * @param {string} name
 * @returns {Promise<any>} The module.
 */
export async function loadOnDemand({ release, base }, name) {
  const file = release.agent.parts[name];
  const blob = scriptUrl(await fetchPinned(file, base));
  return import(/* @vite-ignore */ /* webpackIgnore: true */ blob)
    .catch(async () => {
      // The policy has no blob: in script-src. A tag checks the hash, and `import` reuses it.
      const src = new URL(file.uri, base).href;
      const tag = document.createElement("script");
      await new Promise((onload, onerror) => {
        const integrity = integrityOf(file);
        document.head.append(
          Object.assign(tag, { type: "module", src, integrity, onload, onerror }),
        );
      }).catch(() => {
        throw new TierwiseError("blocked_by_csp", `Add blob: to script-src, for ${src}.`);
      });
      return import(/* @vite-ignore */ /* webpackIgnore: true */ src);
    })
    .finally(() => URL.revokeObjectURL(blob));
}

/** @param {BlobPart} source */
export function scriptUrl(source) {
  return URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
}
