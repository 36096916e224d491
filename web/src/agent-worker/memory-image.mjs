// What making a snapshot and restoring one must do alike. `web/tools/snapshot.mjs` makes it.

/** @typedef {any} Emscripten Pyodide ships no types for its Emscripten module. */
/** @typedef {Uint8Array<ArrayBuffer>} Bytes */
/** @typedef {[path: string, content: Bytes][]} Files */
/** @typedef {{ path: string, code: WebAssembly.Module }} Library */

/**
 * Links the compiled modules before the C runtime starts, which gives them the same addresses and
 * the same slots in the function table each time.
 * @param {Emscripten} module
 * @param {Library[]} libraries
 */
export async function linkLibraries(module, libraries) {
  // An engine with WebAssembly GC has taken one slot for a call trampoline.
  if (!module.HEAPU32[trampolineIndex(module)]) module.wasmTable.grow(1);
  for (const { path, code } of libraries) {
    const library = module.newDSO(path, undefined, "loading");
    library.global = false;
    library.exports = await module.loadWebAssemblyModule(code, { loadAsync: true }, path, {});
  }
}

/**
 * Adds a step that the C runtime waits for.
 * @param {Emscripten} settings
 * @param {(module: Emscripten) => Promise<void>} step
 * @returns {Promise<never>} Rejects if the step does.
 */
export function beforeRuntime(settings, step) {
  return new Promise((_, reject) => {
    settings.preRun.push((/** @type {Emscripten} */ module) => {
      module.addRunDependency("snapshot");
      step(module)
        .then(() => module.removeRunDependency("snapshot"))
        .catch(reject);
    });
  });
}

/**
 * A copy of the memory in use, without the stack, which is empty between calls, and without the
 * trampoline's slot, which depends on the engine.
 * @param {Emscripten} module
 */
export function readMemory(module) {
  const [low, high] = stackIndices(module);
  const end = module.HEAPU32[module._emscripten_get_sbrk_ptr() / 4] / 4;
  const words = new Int32Array(low + end - high);
  words.set(module.HEAP32.subarray(0, low));
  words.set(module.HEAP32.subarray(high, end), low);
  words[trampolineIndex(module)] = 0;
  return words;
}

/**
 * @param {Emscripten} module
 * @param {Int32Array} stored What `readMemory` gave.
 */
export function writeMemory(module, stored) {
  const [low, high] = stackIndices(module);
  const size = 4 * (stored.length + high - low);
  if (size > module.HEAPU8.length) module.growMemory(size);
  stored[trampolineIndex(module)] = module.HEAP32[trampolineIndex(module)];
  module.HEAP32.set(stored.subarray(0, low));
  module.HEAP32.set(stored.subarray(low), high);
}

/**
 * Blanks what the WebAssembly files bring with them, so that it is not downloaded twice. Doing it
 * again brings it back.
 * @param {Int32Array} words
 * @param {Int32Array} initial The memory as it was before the C runtime started.
 */
export function toggleInitialData(words, initial) {
  for (let i = 0; i < initial.length; i++) words[i] ^= initial[i];
}

/**
 * @param {Emscripten} module
 * @param {Files} files
 */
export function writeFiles({ FS }, files) {
  for (const [path, content] of files) {
    FS.mkdirTree(path.slice(0, path.lastIndexOf("/")));
    FS.writeFile(path, content);
  }
}

/** @param {Emscripten} module */
function stackIndices(module) {
  return [module.___stack_low / 4, module.___stack_high / 4];
}

/** @param {Emscripten} module */
function trampolineIndex(module) {
  const offset = module.HEAPU32[module.__PyEM_EMSCRIPTEN_TRAMPOLINE_OFFSET / 4];
  return (module.__PyRuntime + offset) / 4;
}
