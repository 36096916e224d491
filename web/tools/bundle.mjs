// Usage: node bundle.mjs TOOLCHAIN JOBS, where JOBS is JSON: [{ entry, out, format, alias }].
// Each worker becomes one file, so that one hash covers all the code that it runs.
import { createRequire } from "node:module";
import { join } from "node:path";

const [toolchain, jobs] = process.argv.slice(2);
/** @type {typeof import("esbuild")} */
const esbuild = createRequire(join(toolchain, "package.json"))("esbuild");

for (const { entry, out, format, alias } of JSON.parse(jobs)) {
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
  });
}
