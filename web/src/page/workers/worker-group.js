// One agent worker and the runtime workers that it asks for. The page owns them all, so that it
// can end any of them when it hangs.
import { Channel } from "../../shared/channel.js";
import { TierwiseError, TOO_OLD } from "../../shared/errors.js";
import { fetchPinned } from "../../shared/files.js";
import { scriptUrl } from "../on-demand.js";

const TICK_MS = 250;
const BOOT_SILENCE_MS = 60_000;
const SILENCE_MS = 5_000;
const HEAD_START_ID = -1;

/** @typedef {import("../../shared/files.js").PinnedFile} PinnedFile */

export class WorkerGroup {
  #deployment;
  #handlers;
  #onDeath;
  /** @type {Map<number, () => void>} Ends a worker, by id. The agent's is 0. */
  #workers = new Map();
  #ports = new MessageChannel();
  /** @type {Promise<void> | undefined} */
  #earlySpawn;
  #ended = false;
  #silentMs = 0;
  #hasBooted = false;
  /** @type {{ name: string, timeoutMs: number } | null} */
  #step = null;
  #watchdog = setInterval(() => this.#tick(), TICK_MS);

  /**
   * @param {import("../release/locator.js").Deployment} deployment
   * @param {import("../../shared/channel.js").Handlers} handlers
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
        spawn: ({ id, load, port }) =>
          port ? this.#spawn(id, load.worker, { load, port }) : this.#earlySpawn,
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
   * @param {import("./head-start.js").HeadStart} [early]
   */
  async start(request, early) {
    const { base, modelsUrl, release } = this.#deployment;
    const spawned = this.#spawn(0, release.agent.worker, { port: this.#ports.port2 });
    const { port1, port2 } = new MessageChannel();
    if (early)
      this.#earlySpawn = this.#spawn(HEAD_START_ID, early.load.worker, { ...early, port: port2 });
    this.#earlySpawn?.catch(() => {}); // Python hears of it, if it wants that worker
    await spawned;
    await this.channel.call("boot", { base, modelsUrl, files: release.agent });
    this.#hasBooted = true;
    const headStart = early && { id: HEAD_START_ID, load: early.load, port: port1 };
    await this.channel.call("start", { ...this.#deployment, ...request(), headStart });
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
   * @param {{ port: MessagePort, load?: object }} order
   */
  async #spawn(id, file, order) {
    if (this.#ended) return;
    this.#workers.set(id, () => {});
    const { base, modelsUrl } = this.#deployment;
    const source = await fetchPinned(file, base);
    if (!this.#workers.has(id)) return;
    const url = scriptUrl(source);
    const worker = startWorker(url, {
      type: "module",
      name: `tierwise-${id ? "runtime" : "agent"}`,
    });
    this.#workers.set(id, () => {
      worker.terminate();
      URL.revokeObjectURL(url);
    });
    // A runtime reports its own errors, and so does an agent that has booted.
    worker.onerror = (event) => id || this.#hasBooted || this.end(neverRan(event.message));
    worker.onmessage = ({ data }) => this.#handlers.progress(data);
    worker.postMessage({ ...order, base, modelsUrl }, [order.port]);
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

/** @param {ConstructorParameters<typeof Worker>} parameters */
function startWorker(...parameters) {
  try {
    return new Worker(...parameters);
  } catch {
    throw neverRan();
  }
}

/** @param {string} [message] */
function neverRan(message) {
  if (message) return new TierwiseError("unsupported", `${message}. ${TOO_OLD}`);
  const cure =
    "Add blob: to worker-src in the page's Content-Security-Policy, without Trusted Types.";
  return new TierwiseError("blocked_by_csp", `The browser refused to start a worker. ${cure}`);
}
