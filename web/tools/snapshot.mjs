// Usage: node snapshot.mjs TOOLCHAIN SCRIPT PYODIDE STDLIB PACKAGES OUT LIBRARY..., where PYODIDE and
// PACKAGES are folders, and a LIBRARY is a compiled module among the packages that is to be linked.
// Saves the memory of a Python that has imported the agent. `agent-worker/snapshot.js` restores it.
import crypto from "node:crypto";
import { readdirSync, readFileSync, statSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join, sep } from "node:path";
import { pathToFileURL } from "node:url";
import { toColumns } from "../src/agent-worker/heap-columns.mjs";
import { enterSymbolsLazily } from "../src/agent-worker/lazy-symbols.mjs";
import {
  beforeRuntime,
  linkLibraries,
  readMemory,
  toggleInitialData,
  writeFiles,
} from "../src/agent-worker/memory-image.mjs";
import "./plain-errors.mjs";

/** @import { Emscripten, Files } from "../src/agent-worker/memory-image.mjs" */

const RAW_DOMAIN = 0;
const ENVIRONMENT = { PYTHONHASHSEED: "0", LANG: "C.UTF-8" };

const [toolchain, script, build, stdlib, packages, out, ...linked] = process.argv.slice(2);
const require = createRequire(join(toolchain, "package.json"));
/** @type {typeof import("pyodide")} */
const { loadPyodide } = require("pyodide");
const emscripten = await import(pathToFileURL(join(build, "pyodide.asm.mjs")).href);

// The same inputs must give the same bytes.
process.env.TZ = "UTC";
Date.now = () => Date.UTC(2020, 0);
performance.now = () => 0;
Object.assign(crypto, { randomFillSync: (/** @type {Uint8Array} */ view) => view.fill(0) });

/** @type {Emscripten} */
let module;
/** @type {Files} */
const libraries = [];
/** @type {Files} */
const files = [];
let initial = new Int32Array();
let tableLength = 0;

const pyodide = await loadPyodide({
  indexURL: build,
  lockFileURL: require.resolve("pyodide/pyodide-lock.json"),
  stdLibURL: stdlib,
  env: ENVIRONMENT,
  enableRunUntilComplete: false,
  _makeSnapshot: true,
  _sysExecutable: "python",
  createPyodideModule(settings) {
    Object.assign(settings, { onRuntimeInitialized: zeroNewMemory });
    enterSymbolsLazily(settings);
    return Promise.race([beforeRuntime(settings, prepare), emscripten.default(settings)]);
  },
});
// JavaScript writes the files, because unzipping in Python would leave traces in the memory.
writeFiles(module, files);
// The libraries' files stay empty, or `dlopen` would keep a second copy of code that is linked.
for (const [path] of libraries) module.FS.writeFile(path, "");
const tools = pyodide.toPy({});
pyodide.runPython(readFileSync(script, "utf8"), { globals: tools });
tools.get("import_agent")();
if (module.wasmTable.length - module.freeTableIndexes.length !== tableLength) {
  throw new Error("An import has linked code that a restored Python would lack.");
}
zeroFreeMemory();

const memory = readMemory(module);
toggleInitialData(memory, initial);
const words = new Uint32Array(memory.buffer);
// The heap follows the initial data, and its first block's size is its second word.
const [columns, kinds] = toColumns(words, initial.length + 1, module.___stack_low);
// Pyodide's own snapshot is a header, which lists its JavaScript values, and then all the memory.
const header = pyodide.makeMemorySnapshot().slice(0, -module.HEAPU8.length);
const handles = Object.entries(module.LDSO.loadedLibsByHandle).map(([at, { name }]) => [at, name]);
const contents = JSON.stringify({ tableLength, handles, columns });
const packed = tools.get("pack")(contents, new Uint8Array(memory.buffer), kinds, header);
writeFileSync(out, packed.toJs());

/** @param {Emscripten} starting */
async function prepare(starting) {
  module = starting;
  for (const name of readdirSync(packages, { recursive: true, encoding: "utf8" }).sort()) {
    if (!statSync(join(packages, name)).isFile()) continue;
    const within = name.replaceAll(sep, "/");
    const list = linked.includes(within) ? libraries : files;
    list.push([`${module.API.sitePackages}/${within}`, readFileSync(join(packages, name))]);
  }
  const { Module } = WebAssembly;
  await linkLibraries(
    module,
    libraries.map(([path, bytes]) => ({ path, code: new Module(bytes) })),
  );
  initial = readMemory(module);
  tableLength = module.wasmTable.length;
}

// Makes Python's allocator zero each new block, because old bytes in a block's unused end compress
// badly. The allocator is swapped in the function table, which the snapshot does not include.
function zeroNewMemory() {
  const allocate = (/** @type {number} */ size) => {
    const block = module._malloc(size || 1);
    module.HEAPU8.fill(0, block, block + module._malloc_usable_size(block));
    return block;
  };
  const reallocate = (/** @type {number} */ old, /** @type {number} */ size) => {
    const block = allocate(size);
    module.HEAPU8.copyWithin(block, old, old + Math.min(size, module._malloc_usable_size(old)));
    module._free(old);
    return block;
  };
  /** @type {(slot: number, signature: string, call: (...values: number[]) => number) => void} */
  const replace = (slot, signature, call) =>
    module.wasmTable.set(slot, module.convertJsFunctionToWasm(call, signature));
  const allocator = allocate(20);
  module._PyMem_GetAllocator(RAW_DOMAIN, allocator);
  const [, malloc, , realloc] = module.HEAPU32.subarray(allocator / 4);
  replace(malloc, "iii", (_, size) => allocate(size));
  replace(realloc, "iiii", (_, old, size) => reallocate(old, size));
}

// Zeroes freed memory, because its old bytes would add to the download. To reach that memory, this
// allocates every free block, largest first.
function zeroFreeMemory() {
  const blocks = [];
  const end = () => module.HEAPU32[module._emscripten_get_sbrk_ptr() / 4];
  module._malloc_trim(0);
  const limit = end();
  for (let size = 2 ** 20; size >= 8; size -= size > 512 ? size / 2 : 8) {
    while (true) {
      const block = module._malloc(size);
      if (block + size > limit) {
        module._free(block);
        break;
      }
      module.HEAPU8.fill(0, block, block + module._malloc_usable_size(block));
      blocks.push(block);
    }
  }
  for (const block of blocks.sort((a, b) => a - b)) module._free(block);
  module._malloc_trim(0);
}
