// Starts Pyodide from bytes that have been checked, and fails clearly where it would hang.
import { loadPyodide } from "pyodide";
// @ts-expect-error Pyodide ships no types for its Emscripten module.
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { info } from "pyodide/pyodide-lock.json";
import { TierwiseError, TOO_OLD } from "../shared/errors.js";

/** @import { Lockfile, PyodideConfig } from "pyodide" */
/** @import { Bytes } from "../shared/files.js" */

const EMPTY_MODULE = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]);
const HOME = "https://pyodide.invalid/";

export { createPyodideModule };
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
 * @param {Bytes} python
 * @param {Bytes} stdlib
 * @param {PyodideConfig} [config]
 * @param {Promise<never>} [failure] Ends the wait by rejecting.
 */
export async function bootPython(python, stdlib, config, failure = new Promise(() => {})) {
  const realFetch = self.fetch;
  const { instantiateStreaming } = WebAssembly;
  // Pyodide takes these two only by URL, so its fetches are answered with the checked bytes.
  const headers = { "Content-Type": "application/wasm" };
  const responses = new Map([
    [`${HOME}pyodide.asm.wasm`, new Response(python, { headers })],
    [`${HOME}python_stdlib.zip`, new Response(stdlib)],
  ]);
  self.fetch = async (url, init) => responses.get(`${url}`) ?? realFetch(url, init);
  // Where the browser lacks a WebAssembly feature, `loadPyodide` only warns, and never settles.
  /** @type {Promise<never>} */
  const refusal = new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (...parameters) =>
      instantiateStreaming(...parameters).catch((error) => {
        reject(new TierwiseError("unsupported", `Python cannot start (${error}). ${TOO_OLD}`));
        throw error;
      });
  });
  try {
    const booting = loadPyodide({
      indexURL: HOME,
      createPyodideModule,
      lockFileContents: /** @type {Lockfile} */ ({ info, packages: {} }),
      enableRunUntilComplete: false,
      ...config,
    });
    return await Promise.race([refusal, failure, booting]);
  } finally {
    self.fetch = realFetch;
    WebAssembly.instantiateStreaming = instantiateStreaming;
  }
}

/**
 * Frees buffers at once. A worker that allocates little may not collect them for a long time.
 * @param {...ArrayBufferView<ArrayBuffer>} views
 */
export function free(...views) {
  for (const { buffer } of views) buffer.transfer?.(0);
}
