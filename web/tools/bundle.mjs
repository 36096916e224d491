// Usage: node bundle.mjs TOOLCHAIN JOBS, where JOBS is JSON: [{ entry, out, format, alias }].
// A job for LiteRT.js also names the Emscripten script of its build, as `litertLoader`.
// Each worker becomes one file, so that one hash covers all the code that it runs.
import { readFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [toolchain, jobs] = process.argv.slice(2);
/** @type {typeof import("esbuild")} */
const esbuild = createRequire(join(toolchain, "package.json"))("esbuild");

for (const { entry, out, format, alias, litertLoader } of JSON.parse(jobs)) {
  await esbuild.build({
    absWorkingDir: toolchain,
    entryPoints: [entry],
    outfile: out,
    format,
    alias,
    bundle: true,
    minify: true,
    target: "es2022",
    external: ["node:*", "ws"],
    logLevel: "error",
    ...(litertLoader && withLiteRt(litertLoader)),
  });
}

/**
 * The script is no module and hides its thread pool. Its path for Node needs `require`, so it is
 * kept off that.
 * @param {string} loader
 * @returns {import("esbuild").BuildOptions}
 */
function withLiteRt(loader) {
  const script = readFileSync(loader, "utf8").replace("var PThread =", "$& Module.PThread =");
  const contents = `${script}\nexport default ModuleFactory;`;
  /** @param {import("esbuild").PluginBuild} build */
  function setup(build) {
    build.onResolve({ filter: /^litert-loader$/ }, ({ path }) => ({ path, namespace: "litert" }));
    build.onLoad({ filter: /./, namespace: "litert" }, () => ({ contents }));
  }
  return { plugins: [{ name: "litert", setup }], define: { "globalThis.process": "undefined" } };
}
