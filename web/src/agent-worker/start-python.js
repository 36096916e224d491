// Starts Python from its snapshot, or else in the ordinary way.
import { free } from "../shared/download.js";
import { fromPlain, isOurs } from "../shared/errors.js";
import { bootPython, compileAndFree, compilePython, SITE_PACKAGES } from "./pyodide.js";
import { restorePython } from "./snapshot.js";

/** @import { Bytes } from "../shared/files.js" */
/** @import { Boot, PinnedFile, Step } from "../shared/messages.js" */
/** @typedef {(file: PinnedFile) => Promise<Bytes>} Load */
/** @typedef {(step: Step | null) => void} Announce */

const RESTORE_STEP = { name: "snapshot", timeoutMs: 20_000 };

/**
 * @param {Pick<Boot, "files" | "unpacker">} request
 * @param {Load} load
 * @param {Announce} announce
 */
export async function startPython({ files, unpacker }, load, announce) {
  const python = load(files.python).then(compilePython);
  if (unpacker) {
    try {
      return await restored(python, files.libraries, unpacker, load, announce);
    } catch (error) {
      await python; // no start can do without it
      if (isOurs(error) && error.code === "unsupported") throw error;
      console.warn(`Tierwise starts Python without its snapshot, which is slower: ${error}`);
    }
  }
  return started(python, load(files.stdlib), files.wheels.map(load));
}

/**
 * @param {Promise<WebAssembly.Module>} python
 * @param {Record<string, PinnedFile>} files The libraries, by their paths among the packages.
 * @param {MessagePort} unpacker
 * @param {Load} load
 * @param {Announce} announce
 */
async function restored(python, files, unpacker, load, announce) {
  const arrivals = Object.entries(files).map(async ([name, file]) => ({
    path: `${SITE_PACKAGES}/${name}`,
    compiling: compileAndFree(await load(file)),
  }));
  const libraries = Promise.all(
    arrivals.map((one) =>
      one.then(async ({ path, compiling }) => ({ path, code: await compiling })),
    ),
  );
  libraries.catch(() => {}); // `restorePython` reports it
  /** @type {Promise<import("./unpacker.js").Snapshot>} */
  const snapshot = new Promise((resolve, reject) => {
    unpacker.onmessage = ({ data }) => {
      unpacker.close();
      if (data.code) reject(fromPlain(data));
      else resolve(data);
    };
  });
  // The time-out catches a promise that never settles. Announcing the step lets the page catch a
  // call that blocks this thread, since an idle thread answers its pings.
  /** @type {Promise<never>} */
  const failure = Promise.all([python, snapshot, ...arrivals]).then(
    () => new Promise((_, reject) => setTimeout(reject, RESTORE_STEP.timeoutMs, "it timed out")),
  );
  failure.catch(() => {});
  announce(RESTORE_STEP);
  return restorePython(python, libraries, snapshot, failure).finally(() => announce(null));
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
