// Starts Pyodide from bytes that have been checked, and fails clearly where it would hang.
import { loadPyodide } from "pyodide";
// @ts-expect-error Pyodide ships no types for its Emscripten module.
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { info } from "pyodide/pyodide-lock.json";
import { TierwiseError, TOO_OLD } from "../shared/errors.js";

/** @import { Lockfile } from "pyodide" */
/** @import { Bytes } from "../shared/files.js" */

const EMPTY_MODULE = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]);
const HOME = "https://pyodide.invalid/";
export const SITE_PACKAGES = `/lib/python${info.python.replace(/\.\d+$/, "")}/site-packages`;

// Under a policy that forbids WebAssembly, `loadPyodide` would hang instead of rejecting.
export async function requireWebAssembly() {
  await WebAssembly.compile(EMPTY_MODULE).catch(() => {
    const cure = "Add 'wasm-unsafe-eval' to script-src in the page's Content-Security-Policy.";
    throw new TierwiseError(
      "blocked_by_csp",
      `The browser refused to compile WebAssembly. ${cure}`,
    );
  });
}

/**
 * Where the browser lacks a WebAssembly feature, `loadPyodide` only warns, and never settles.
 * @returns {Promise<never>}
 */
function refusalToCompile() {
  const { instantiateStreaming } = WebAssembly;
  return new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (...parameters) =>
      instantiateStreaming(...parameters).catch((error) => {
        reject(new TierwiseError("unsupported", `Python cannot start (${error}). ${TOO_OLD}`));
        throw error;
      });
  });
}

/**
 * @param {Bytes} python
 * @param {Bytes} stdlib
 */
export async function bootPython(python, stdlib) {
  // Pyodide takes these two only by URL, so its fetches are answered with the checked bytes.
  const realFetch = self.fetch;
  /** @type {Record<string, BodyInit>} */
  const bodies = { [`${HOME}pyodide.asm.wasm`]: python, [`${HOME}python_stdlib.zip`]: stdlib };
  const headers = { "Content-Type": "application/wasm" };
  self.fetch = async (url, init) =>
    `${url}` in bodies ? new Response(bodies[`${url}`], { headers }) : realFetch(url, init);
  try {
    const booting = loadPyodide({
      indexURL: HOME,
      createPyodideModule,
      lockFileContents: /** @type {Lockfile} */ ({ info, packages: {} }),
      enableRunUntilComplete: false,
    });
    return await Promise.race([refusalToCompile(), booting]);
  } finally {
    self.fetch = realFetch;
  }
}
