// Usage: node slim.mjs TOOLCHAIN PACKAGES OUT SCRIPT..., where PACKAGES and OUT are folders.
// Pyodide offers 10,000 symbols to whatever library may be linked later, and every start pays for
// each. This keeps those that the libraries in PACKAGES import, or that a SCRIPT names.
import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";
import "./plain-errors.mjs";
import { pruned } from "./prune.mjs";

// The statements of Emscripten's script that only offer a symbol.
const BINDS_EXPORT =
  /([\w$]+)=Module\["\1"\]=wasmExports\["([\w$]+)"\](?:\.value>>>0)?(?:;|(?=}))/g;
const DECLARES_EXPORTS = /var [\w$,]+;(?=function assignWasmExports)/;
const OFFERS_FUNCTION = /Module\["([\w$]+)"\]=\1;/g;
const OFFERS_IMPORTS = /var wasmImports={(.*?)};/;
const SIGNS_FUNCTION = /(?<=[;}])([\w$]+)\.sig="\w+";/g;

const [toolchain, packages, out, ...scripts] = process.argv.slice(2);
const require = createRequire(join(toolchain, "package.json"));
const binary = readFileSync(require.resolve("pyodide/pyodide.asm.wasm"));
const script = readFileSync(require.resolve("pyodide/pyodide.asm.mjs"), "utf8");

const libraries = readdirSync(packages, { recursive: true, encoding: "utf8" })
  .filter((name) => name.endsWith(".so"))
  .map((name) => readFileSync(join(packages, name)));
const imported = new Set(
  [binary, ...libraries]
    .flatMap((one) => WebAssembly.Module.imports(new WebAssembly.Module(one)))
    .map(({ name }) => name),
);
const rest = [BINDS_EXPORT, DECLARES_EXPORTS, OFFERS_FUNCTION, OFFERS_IMPORTS].reduce(
  (text, statement) => text.replace(statement, ""),
  script,
);
const users = [require.resolve("pyodide/pyodide.mjs"), ...scripts].map((at) => readFileSync(at));
const text = [rest, ...users].join();
const [words, members] = [/[\w$]+/g, /(?<=[."])[\w$]+/g].map((word) => new Set(text.match(word)));

const signed = new Set();
const slim = script
  .replace(BINDS_EXPORT, (binding, variable) => (words.has(variable) ? binding : ""))
  .replace(OFFERS_FUNCTION, (offer, name) => (members.has(name) ? offer : ""))
  .replace(OFFERS_IMPORTS, (_, table) => `var wasmImports={${offeredImports(table)}};`)
  .replace(SIGNS_FUNCTION, (signing, variable) => (signed.has(variable) ? signing : ""))
  // Only libraries with JavaScript of their own need it, and it keeps every variable alive.
  .replaceAll(/\beval\(/g, "abort(");
const { code } = await require("terser").minify(slim, { module: true, ecma: 2022, mangle: false });
writeFileSync(join(out, "pyodide.asm.mjs"), code);
const bound = new Set(code.match(/(?<=wasmExports\.|")[\w$]+/g));
const isWanted = (/** @type {string} */ name) => imported.has(name) || bound.has(name);
writeFileSync(join(out, "pyodide.asm.wasm"), pruned(binary, isWanted));

/** @param {string} table Emscripten's `name:variable` for each function that it can lend. */
function offeredImports(table) {
  return table.split(",").flatMap((entry) => {
    const [name, variable = name] = entry.split(":");
    if (!imported.has(name)) return [];
    // Python takes the addresses of OpenGL's functions, for libraries that ask for them by name.
    const lent = name.startsWith("emscripten_gl") ? "__abort_js" : variable;
    signed.add(lent);
    return `${name}:${lent}`;
  });
}
