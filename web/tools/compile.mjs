// Usage: node compile.mjs TOOLCHAIN SCRIPT [SOURCE.zip TARGET.zip]...
// Bytecode belongs to one Python version, so the browser's own Python has to write it.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [toolchain, script, ...paths] = process.argv.slice(2);
/** @type {typeof import("pyodide")} */
const { loadPyodide } = createRequire(join(toolchain, "package.json"))("pyodide");
const pyodide = await loadPyodide({ env: { PYTHONHASHSEED: "0" } });
pyodide.runPython(readFileSync(script, "utf8"));

for (let i = 0; i < paths.length; i += 2) {
  pyodide.FS.writeFile("/source.zip", readFileSync(paths[i]));
  pyodide.globals.get("compile_archive")("/source.zip", "/target.zip");
  writeFileSync(paths[i + 1], pyodide.FS.readFile("/target.zip"));
}
