// The agent worker: downloads and boots Python, then hands its port to it.
import { Channel } from "../shared/channel.js";
import { EarlyFiles } from "../shared/download.js";
import { cachedHashes, written } from "../shared/files.js";
import { CompiledModels } from "./compiled-model.js";
import { askForAdapter, triedAdapter } from "./gpu-adapter.js";
import { openGpuTrial } from "./gpu-trial.js";
import { describePicture, Pixels } from "./pixels.js";
import { requireWebAssembly } from "./pyodide.js";
import { listenForParts, postParts } from "./python-port.js";
import { startPython } from "./start-python.js";

/** @import { AgentToPage, Boot, PageToAgent, PinnedFile, Places, Step } from "../shared/messages.js" */

Object.assign(self, {
  CompiledModels,
  describePicture,
  Pixels,
  openGpuTrial,
  listenForParts,
  postParts,
  triedAdapter,
}); // for Python

self.onmessage = (/** @type {MessageEvent<Places & { port: MessagePort }>} */ { data }) => {
  const { port, ...places } = data;
  const files = new EarlyFiles(places, (progress) => page.notify("progress", progress));
  /** @type {Channel<AgentToPage, Pick<PageToAgent, "boot" | "fetch" | "ping">>} */
  const page = new Channel(
    port,
    { boot, fetch: (likely) => files.begin(likely), ping: () => page.notify("pong", null) },
    "unsupported",
  );

  /** @param {Boot} request */
  async function boot(request) {
    await requireWebAssembly();
    const announce = (/** @type {Step | null} */ step) => page.notify("step", step);
    const load = (/** @type {PinnedFile} */ file) => files.take(file, "python");
    const cached = cachedHashes();
    askForAdapter(announce, request.hungSteps);
    const pyodide = await startPython(request, load, announce);
    const { Visit } = pyodide.pyimport("tierwise.browser.entry");
    Visit(port, { load: files.take, dropEarly: files.drop, written, cached: await cached });
  }
};
