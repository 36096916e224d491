// Usage: node bundle.mjs TOOLCHAIN JOBS, where JOBS is JSON: [{ entry, out, format, alias }].
// Each worker becomes one file, so that one hash covers all the code that it runs.
import { readFileSync, writeFileSync } from "node:fs";
import { createRequire } from "node:module";
import { join } from "node:path";

const [toolchain, jobs] = process.argv.slice(2);
// Members that only the loader's own code reads: none is in the contract, the API or the storage.
const LOADERS_OWN = `atMs batches calls carryOn characters configUrl deployment deviceOf fallbacks
  fetchLatest goBack goodBefore hasOpened hear hearError hearResult inTurn isEmpty isNew isOpen judge
  lastGood latest markGood markStarted named noteFailure nowMs pageUrl probation readSetting running
  stamp stampOf tell veto withCamera`.split(/\s+/);
const fromToolchain = createRequire(join(toolchain, "package.json"));
/** @type {typeof import("esbuild")} */
const esbuild = fromToolchain("esbuild");

for (const { entry, out, format, alias } of JSON.parse(jobs)) {
  await esbuild.build({
    absWorkingDir: toolchain,
    entryPoints: [entry],
    outfile: out,
    format,
    alias,
    loader: { ".wasm": "base64" },
    bundle: true,
    minify: true,
    target: "es2022",
    external: ["node:*", "ws"],
    logLevel: "error",
  });
  if (format === "iife") await squeeze(out);
}

/**
 * Minifies tierwise.js, which blocks the page while it loads and has a size limit. Terser saves
 * another 6% of its gzipped size.
 * @param {string} file
 */
async function squeeze(file) {
  const options = {
    ecma: 2022,
    compress: { passes: 2, hoist_funs: true, lhs_constants: false },
    mangle: { properties: { regex: new RegExp(`^(${LOADERS_OWN.join("|")})$`) } },
    format: { ascii_only: true },
  };
  const { code } = await fromToolchain("terser").minify(readFileSync(file, "utf8"), options);
  writeFileSync(file, code);
}
