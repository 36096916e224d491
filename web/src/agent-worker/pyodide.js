// Starts Pyodide from bytes that have been checked, and fails clearly where it would hang.
import "./without-wasm-gc.js";
import { loadPyodide } from "pyodide";
// @ts-expect-error Pyodide ships no types for its Emscripten module.
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { info } from "pyodide/pyodide-lock.json";
import { free } from "../shared/download.js";
import { TierwiseError, TOO_OLD } from "../shared/errors.js";

/** @import { Lockfile, PyodideConfig } from "pyodide" */
/** @import { Bytes } from "../shared/files.js" */

const EMPTY_MODULE = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]);
const LONGEST_ADAPTER_BYTES = 100;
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

/** @param {Bytes} binary */
export function compileAndFree(binary) {
  const compiling = WebAssembly.compile(binary);
  free(binary);
  return compiling;
}

/** @param {Bytes} binary */
export function compilePython(binary) {
  return compileAndFree(binary).catch((error) => {
    throw unsupported(error);
  });
}

/**
 * @param {Promise<WebAssembly.Module>} python
 * @param {Bytes} stdlib
 * @param {PyodideConfig} [config]
 * @param {Promise<never>} [failure] Ends the wait by rejecting.
 */
export async function bootPython(python, stdlib, config, failure = new Promise(() => {})) {
  const module = await python;
  const realFetch = self.fetch;
  const { instantiateStreaming, Module } = WebAssembly;
  // Pyodide takes these two only by URL, so it is given what has been checked instead.
  const responses = new Map([
    [`${HOME}pyodide.asm.wasm`, new Response()],
    [`${HOME}python_stdlib.zip`, new Response(stdlib)],
  ]);
  self.fetch = async (url, init) => responses.get(`${url}`) ?? realFetch(url, init);
  // If the browser cannot instantiate it, `loadPyodide` only warns, and never settles.
  /** @type {Promise<never>} */
  const refusal = new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = async (_, imports) => {
      try {
        return { module, instance: await WebAssembly.instantiate(module, imports) };
      } catch (error) {
        reject(unsupported(error));
        throw error;
      }
    };
  });
  WebAssembly.Module = sharingSmallModules(Module);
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
    Object.assign(WebAssembly, { instantiateStreaming, Module });
  }
}

/**
 * Emscripten compiles an adapter for each of some 260 functions, though few signatures differ.
 * @param {typeof WebAssembly.Module} Module
 */
function sharingSmallModules(Module) {
  /** @type {Record<string, WebAssembly.Module>} */
  const compiled = {};
  return new Proxy(Module, {
    construct(_, [bytes]) {
      if (!(bytes.length <= LONGEST_ADAPTER_BYTES)) return new Module(bytes);
      const key = bytes.join();
      compiled[key] ??= new Module(bytes);
      return compiled[key];
    },
  });
}

/** @param {unknown} cause */
function unsupported(cause) {
  return new TierwiseError("unsupported", `Python cannot start (${cause}). ${TOO_OLD}`);
}
