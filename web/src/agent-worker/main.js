// The agent worker: downloads and boots Python, then hands its port to it.
import { Channel } from "../shared/channel.js";
import { download, free } from "../shared/download.js";
import { isOurs } from "../shared/errors.js";
import { cachedHashes, written } from "../shared/files.js";
import { CompiledModels } from "./compiled-model.js";
import { openGpuTrial } from "./gpu-trial.js";
import { describePicture, Pixels } from "./pixels.js";
import { bootPython, compilePython, requireWebAssembly, SITE_PACKAGES } from "./pyodide.js";
import { listenForParts, postParts } from "./python-port.js";
import { restorePython, unpackSnapshot } from "./snapshot.js";

/** @import { Bytes } from "../shared/files.js" */
/** @import { AgentToPage, Boot, PageToAgent, PinnedFile } from "../shared/messages.js" */
/** @import { Snapshot } from "./snapshot.js" */

const RESTORE_STEP = { name: "snapshot", timeoutMs: 20_000 };

Object.assign(self, {
  CompiledModels,
  describePicture,
  Pixels,
  openGpuTrial,
  listenForParts,
  postParts,
}); // for Python

self.onmessage = (/** @type {MessageEvent<{ port: MessagePort }>} */ { data: { port } }) => {
  /** @type {Channel<AgentToPage, Pick<PageToAgent, "boot" | "ping">>} */
  const page = new Channel(port, { boot, ping: () => page.notify("pong", null) }, "unsupported");

  /** @param {Boot} request */
  async function boot({ files, hungSteps = [], likely, ...places }) {
    await requireWebAssembly();
    /** @type {(stage: "python" | "model") => (file: PinnedFile) => Promise<Bytes>} */
    const loader = (stage) => (file) =>
      download(file, places, (loaded) => page.notify("progress", { stage, file, loaded }));
    const [load, loadModel] = [loader("python"), loader("model")];
    const binary = load(files.python);
    const python = binary.then(compilePython);
    const snapshot = hungSteps.includes(RESTORE_STEP.name) ? null : files.snapshot;
    const early = new Map(likely.map((file) => [file.sha256, loadModel(file)]));
    for (const bytes of early.values()) bytes.catch(() => {}); // Python hears of it, if it asks
    const pyodide =
      (snapshot && (await restored(python, unpacked(load(snapshot), binary)))) ||
      (await started(python, load(files.stdlib), files.wheels.map(load)));
    const { Visit } = pyodide.pyimport("tierwise.browser.entry");
    await written();
    /** @param {PinnedFile} file */
    const loadAndKeep = (file) => load(file).finally(written);
    /** @param {PinnedFile} file */
    const takeModel = (file) => {
      const bytes = early.get(file.sha256) ?? loadModel(file);
      early.delete(file.sha256);
      return bytes;
    };
    const dropEarly = () => early.clear();
    Visit(port, { load: loadAndKeep, takeModel, dropEarly, cached: await cachedHashes() });
  }

  /**
   * Gives nothing if the snapshot cannot be had or does not restore.
   * @param {Promise<WebAssembly.Module>} python
   * @param {Promise<Snapshot>} unpacking
   */
  async function restored(python, unpacking) {
    try {
      const [, snapshot] = await Promise.all([python, unpacking]);
      // The time-out catches a promise that never settles. Announcing the step lets the page catch
      // a call that blocks this thread.
      page.notify("step", RESTORE_STEP);
      return await restorePython(python, snapshot, RESTORE_STEP.timeoutMs);
    } catch (error) {
      await python; // no start can do without it
      if (isOurs(error) && error.code === "unsupported") throw error;
      console.warn(`Tierwise starts Python without its snapshot, which is slower: ${error}`);
    } finally {
      page.notify("step", null);
    }
  }
};

/**
 * Unpacking blocks this thread, so it waits until Python's binary has been handed to the compiler.
 * @param {Promise<Bytes>} snapshot
 * @param {Promise<Bytes>} binary
 */
async function unpacked(snapshot, binary) {
  const [gzipped] = await Promise.all([snapshot, binary]);
  return unpackSnapshot(gzipped);
}

/**
 * @param {Promise<WebAssembly.Module>} python
 * @param {Promise<Bytes>} stdlib
 * @param {Promise<Bytes>[]} wheels
 */
async function started(python, stdlib, wheels) {
  const booting = Promise.all([python, stdlib]).then(([, zip]) => bootPython(python, zip));
  const [pyodide, archives] = await Promise.all([booting, Promise.all(wheels)]);
  for (const wheel of archives) {
    pyodide.unpackArchive(wheel, "wheel", { extractDir: SITE_PACKAGES });
  }
  free(await stdlib, ...archives);
  return pyodide;
}
