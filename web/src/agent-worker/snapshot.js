// Starts Python from a memory snapshot, which `web/tools/snapshot.mjs` has made.
import { free } from "../shared/download.js";
import { enterSymbolsLazily } from "./lazy-symbols.mjs";
import {
  beforeRuntime,
  linkLibraries,
  readMemory,
  toggleInitialData,
  writeFiles,
  writeMemory,
} from "./memory-image.mjs";
import { bootPython, createPyodideModule } from "./pyodide.js";

/** @import { Emscripten, Library } from "./memory-image.mjs" */
/** @import { Snapshot } from "./unpacker.js" */

/**
 * Python is instantiated and linked while the snapshot arrives.
 * @param {Promise<WebAssembly.Module>} python
 * @param {Promise<Library[]>} libraries
 * @param {Promise<Snapshot>} arriving It is used up.
 * @param {Promise<never>} failure Ends the wait by rejecting.
 */
export function restorePython(python, libraries, arriving, failure) {
  /** @param {Emscripten} settings */
  async function create(settings) {
    let initial = new Int32Array();
    let tableLength = 0;
    /** @param {Emscripten} module */
    const link = async (module) => {
      await linkLibraries(module, await libraries);
      [initial, tableLength] = [readMemory(module), module.wasmTable.length];
    };
    enterSymbolsLazily(settings);
    const module = await Promise.race([
      beforeRuntime(settings, link),
      createPyodideModule(settings),
    ]);
    const snapshot = await arriving;
    try {
      if (tableLength !== snapshot.tableLength) {
        throw new Error("this browser lays out the function table in another way");
      }
      toggleInitialData(snapshot.memory, initial);
      restore(module, snapshot);
    } finally {
      free(snapshot.memory, initial, ...snapshot.files.map(([, content]) => content));
      // Pyodide keeps this function alive, and Chromium keeps a buffer that it has handled for as
      // long as a view of it exists.
      Object.assign(snapshot, { memory: null, files: [] });
    }
    return module;
  }

  // Pyodide waits for its standard library and its own snapshot, so it is given empty ones.
  const config = { createPyodideModule: create, _loadSnapshot: new Uint8Array() };
  return bootPython(python, new Uint8Array(), config, failure);
}

/**
 * @param {Emscripten} module
 * @param {Snapshot} snapshot
 */
function restore(module, { memory, files, handles, header }) {
  writeMemory(module, memory);
  writeFiles(module, files);
  const { loadedLibsByHandle, loadedLibsByName } = module.LDSO;
  for (const [at, name] of handles) loadedLibsByHandle[at] = loadedLibsByName[name];
  // The C library reads the time zone only once, and that was at build time.
  const [standard, summer] = module.HEAPU32.subarray(module._tzname / 4);
  module.__tzset_js(module._timezone, module._daylight, standard, summer);
  module.API.restoreSnapshot = module.API.restoreSnapshot.bind(null, header);
  // Pyodide would wake Python's parser, only to import a module that is there already.
  module.API.rawRun = () => [0, ""];
}
