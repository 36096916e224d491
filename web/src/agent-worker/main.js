// The agent worker: boots Pyodide from checked bytes, then hands its port to Python.
import { loadPyodide } from "pyodide";
// @ts-expect-error Pyodide ships no types for its Emscripten module.
import createPyodideModule from "pyodide/pyodide.asm.mjs";
import { info } from "pyodide/pyodide-lock.json";
import { Channel } from "../shared/channel.js";
import { download } from "../shared/download.js";
import { TierwiseError, TOO_OLD } from "../shared/errors.js";
import { cachedHashes, written } from "../shared/files.js";

/** @typedef {import("../shared/download.js").SizedFile} PinnedFile */
/** @typedef {{ python: PinnedFile, stdlib: PinnedFile, wheels: PinnedFile[], parts: Record<string, PinnedFile> }} Files */

const EMPTY_MODULE = new Uint8Array([0, 97, 115, 109, 1, 0, 0, 0]);
const HOME = "https://pyodide.invalid/";
const SITE_PACKAGES = `/lib/python${info.python.replace(/\.\d+$/, "")}/site-packages`;

self.onmessage = (/** @type {MessageEvent<{ port: MessagePort }>} */ { data: { port } }) => {
  /** @type {Channel} */
  const page = new Channel(port, { boot, ping: () => page.notify("pong") }, "unsupported");

  /** @param {import("../shared/download.js").Places & { files: Files }} request */
  async function boot({ files, ...places }) {
    await requireWebAssembly();
    /** @param {PinnedFile} file */
    const load = (file) =>
      download(file, places, (loaded) =>
        page.notify("progress", { stage: "python", file, loaded }),
      );
    // Cached now, so that watch() needs no network later.
    const watchPart = load(files.parts.watch).catch(() => {});
    const [pyodide, ...wheels] = await Promise.all([
      Promise.all([load(files.python), load(files.stdlib)]).then(bootPython),
      ...files.wheels.map(load),
    ]);
    for (const wheel of wheels)
      pyodide.unpackArchive(wheel, "wheel", { extractDir: SITE_PACKAGES });
    const { Visit } = pyodide.pyimport("tierwise.browser.entry");
    await watchPart.then(written);
    const loadAndKeep = (/** @type {PinnedFile} */ file) => load(file).finally(written);
    Visit(port, { load: loadAndKeep, cached: await cachedHashes() });
  }
};

// Under a policy that forbids WebAssembly, `loadPyodide` would hang instead of rejecting.
async function requireWebAssembly() {
  await WebAssembly.compile(EMPTY_MODULE).catch(() => {
    const cure = "Add 'wasm-unsafe-eval' to script-src in the page's Content-Security-Policy.";
    throw new TierwiseError(
      "blocked_by_csp",
      `The browser refused to compile WebAssembly. ${cure}`,
    );
  });
}

/**
 * Where the browser lacks a WebAssembly feature, `loadPyodide` only warns, and never settles.
 * @returns {Promise<never>}
 */
function refusalToCompile() {
  const { instantiateStreaming } = WebAssembly;
  return new Promise((_, reject) => {
    WebAssembly.instantiateStreaming = (...parameters) =>
      instantiateStreaming(...parameters).catch((error) => {
        reject(new TierwiseError("unsupported", `Python cannot start (${error}). ${TOO_OLD}`));
        throw error;
      });
  });
}

/** @param {import("../shared/files.js").Bytes[]} files */
async function bootPython([python, stdlib]) {
  // Pyodide takes these two only by URL, so its fetches are answered with the checked bytes.
  const realFetch = self.fetch;
  /** @type {Record<string, BodyInit>} */
  const bodies = { [`${HOME}pyodide.asm.wasm`]: python, [`${HOME}python_stdlib.zip`]: stdlib };
  const headers = { "Content-Type": "application/wasm" };
  self.fetch = async (url, init) =>
    `${url}` in bodies ? new Response(bodies[`${url}`], { headers }) : realFetch(url, init);
  try {
    const booting = loadPyodide({
      indexURL: HOME,
      createPyodideModule,
      lockFileContents: /** @type {any} */ ({ info, packages: {} }),
      enableRunUntilComplete: false,
    });
    return await Promise.race([refusalToCompile(), booting]);
  } finally {
    self.fetch = realFetch;
  }
}
