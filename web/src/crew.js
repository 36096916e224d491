// One agent worker and the runtime workers that it asks for. The page owns them all, so that it
// can end any of them when it hangs.
import { Channel } from "./channel.js";
import { TierwiseError } from "./errors.js";
import { fetchPinned } from "./files.js";

const TICK_MS = 250;
const BOOT_SILENCE_MS = 60_000;
const SILENCE_MS = 5_000;

/** @typedef {import("./files.js").PinnedFile} PinnedFile */

export class Crew {
  #deployment;
  #handlers;
  #onDeath;
  /** @type {Map<number, () => void>} Ends a worker, by id. The agent's is 0. */
  #workers = new Map();
  #ports = new MessageChannel();
  #ended = false;
  #silentMs = 0;
  #hasBooted = false;
  /** @type {{ name: string, timeoutMs: number } | null} */
  #step = null;
  #watchdog = setInterval(() => this.#tick(), TICK_MS);

  /**
   * @param {import("./release.js").Deployment} deployment
   * @param {import("./channel.js").Handlers} handlers
   * @param {(step?: string) => void} onDeath Gets the announced step that never ended, if any.
   */
  constructor(deployment, handlers, onDeath) {
    this.#deployment = deployment;
    this.#handlers = handlers;
    this.#onDeath = onDeath;
    this.channel = new Channel(
      this.#ports.port1,
      {
        ...handlers,
        spawn: ({ id, file, port }) => this.#spawn(id, file, "runtime", port),
        kill: (id) => this.#kill(id),
        step: (step) => (this.#step = step),
      },
      "internal",
      () => (this.#silentMs = 0),
    );
  }

  /**
   * Boots Python, and resolves when it serves.
   * @param {() => object} request
   */
  async start(request) {
    const { base, release } = this.#deployment;
    await this.#spawn(0, release.agent.worker, "python", this.#ports.port2);
    await this.channel.call("boot", { base, files: release.agent });
    this.#hasBooted = true;
    await this.channel.call("start", { ...this.#deployment, ...request() });
  }

  /** @param {Error} cause */
  end(cause) {
    this.#ended = true;
    clearInterval(this.#watchdog);
    this.channel.close(cause);
    for (const id of this.#workers.keys()) this.#kill(id);
  }

  /**
   * Runs a worker from the very bytes that were checked, which also works across origins.
   * @param {number} id
   * @param {PinnedFile} file
   * @param {string} stage
   * @param {MessagePort} port
   */
  async #spawn(id, file, stage, port) {
    if (this.#ended) return;
    this.#workers.set(id, () => {});
    const source = await fetchPinned(file, this.#deployment.base, (loaded) => {
      this.#silentMs = 0;
      this.#handlers.progress({ stage, file, loaded });
    });
    if (!this.#workers.has(id)) return;
    const url = URL.createObjectURL(new Blob([source], { type: "text/javascript" }));
    const worker = new Worker(url, {
      type: "module",
      name: `tierwise-${id ? "runtime" : "agent"}`,
    });
    this.#workers.set(id, () => {
      worker.terminate();
      URL.revokeObjectURL(url);
    });
    // A runtime reports its own errors, and so does an agent that has booted.
    worker.onerror = (event) => id || this.#hasBooted || this.end(neverRan(event.message));
    worker.postMessage(port, [port]);
  }

  /** @param {number} id */
  #kill(id) {
    this.#workers.get(id)?.();
    this.#workers.delete(id);
  }

  // Counting ticks, not reading a clock: a frozen tab or a sleeping laptop is no hang.
  #tick() {
    this.#silentMs += TICK_MS;
    const usualMs = this.#hasBooted ? SILENCE_MS : BOOT_SILENCE_MS;
    if (this.#silentMs > (this.#step?.timeoutMs ?? usualMs) + TICK_MS) {
      this.#onDeath(this.#step?.name);
      this.end(new TierwiseError("agent_died", "The agent worker stopped answering."));
    } else if (this.#silentMs === 2 * TICK_MS) this.channel.notify("ping");
  }
}

/** @param {string} [message] */
function neverRan(message) {
  if (message) return new TierwiseError("unsupported", `The agent cannot run here: ${message}`);
  const cure = "Add blob: to worker-src in the page's Content-Security-Policy.";
  return new TierwiseError("blocked_by_csp", `The browser refused to start a worker. ${cure}`);
}
