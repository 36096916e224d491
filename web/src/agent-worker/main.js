// The agent worker: downloads and boots Python, then hands its port to it.
import { Channel } from "../shared/channel.js";
import { download } from "../shared/download.js";
import { cachedHashes, written } from "../shared/files.js";
import { FramePixels } from "./frame-pixels.js";
import { keypointRows } from "./keypoint-rows.js";
import { bootPython, requireWebAssembly, SITE_PACKAGES } from "./pyodide.js";

/** @import { AgentToPage, Boot, PageToAgent, PinnedFile } from "../shared/messages.js" */

Object.assign(self, { FramePixels, keypointRows }); // for Python

self.onmessage = (/** @type {MessageEvent<{ port: MessagePort }>} */ { data: { port } }) => {
  /** @type {Channel<AgentToPage, Pick<PageToAgent, "boot" | "ping">>} */
  const page = new Channel(port, { boot, ping: () => page.notify("pong", null) }, "unsupported");

  /** @param {Boot} request */
  async function boot({ files, ...places }) {
    await requireWebAssembly();
    /** @param {PinnedFile} file */
    const load = (file) =>
      download(file, places, (loaded) =>
        page.notify("progress", { stage: "python", file, loaded }),
      );
    // Cached now, so that watch() needs no network later.
    const watchScript = load(files.parts.watch).catch(() => {});
    const booting = Promise.all([load(files.python), load(files.stdlib)]).then((bytes) =>
      bootPython(...bytes),
    );
    const [pyodide, wheels] = await Promise.all([booting, Promise.all(files.wheels.map(load))]);
    for (const wheel of wheels) {
      pyodide.unpackArchive(wheel, "wheel", { extractDir: SITE_PACKAGES });
    }
    const { Visit } = pyodide.pyimport("tierwise.browser.entry");
    await watchScript;
    await written();
    /** @param {PinnedFile} file */
    const loadAndKeep = (file) => load(file).finally(written);
    Visit(port, { load: loadAndKeep, cached: await cachedHashes() });
  }
};
