// One agent worker and the runtime workers that it asks for. The page owns them all, so that it
// can end any of them when it hangs.
import { Channel } from "../../shared/channel.js";
import { SERVE_IT, TierwiseError, TOO_OLD } from "../../shared/errors.js";
import { fetchPinned } from "../../shared/files.js";
import { scriptUrl } from "../on-demand.js";
import { DownloadOrder } from "./download-order.js";
import { Watchdog } from "./watchdog.js";

/** @import { Handlers } from "../../shared/channel.js" */
/** @import { AgentToPage, AppState, HeadStart, PageToAgent, PinnedFile, Places, RuntimeOrder, Spawn } from "../../shared/messages.js" */
/** @import { Deployment } from "../running-release.js" */
/** @typedef {Handlers<Omit<AgentToPage, "spawn" | "kill" | "step" | "pong">>} GroupHandlers */

// Python numbers the runtime workers that it asks for from 1.
const AGENT_ID = 0;
const HEAD_START_ID = -1;

export class WorkerGroup {
  #deployment;
  #ahead;
  #onProgress;
  #watchdog;
  /** @type {Map<number, () => void>} What ends each worker, by its id. */
  #workers = new Map();
  #downloadOrder = new DownloadOrder();
  #ports = new MessageChannel();
  /** @type {Promise<void> | undefined} */
  #headStartSpawned;
  #hasBooted = false;
  #hasEnded = false;

  /**
   * @param {Deployment} deployment
   * @param {import("./supervisor.js").Owner} owner
   * @param {(step?: string) => void} onDeath Gets the announced step that never ended, if any.
   */
  constructor(deployment, { handlers, ahead }, onDeath) {
    this.#ahead = ahead;
    this.#deployment = deployment;
    this.#onProgress = handlers.progress;
    this.#watchdog = new Watchdog(
      () => this.channel.notify("ping", null),
      (step) => {
        onDeath(step);
        this.end(new TierwiseError("agent_died", "The agent worker stopped answering."));
      },
    );
    /** @type {Channel<PageToAgent, AgentToPage>} */
    this.channel = new Channel(
      this.#ports.port1,
      {
        ...handlers,
        progress: (progress) => {
          this.#downloadOrder.heard(progress);
          handlers.progress(progress);
        },
        spawn: (request) => this.#spawnRuntime(request),
        kill: (id) => this.#kill(id),
        step: (step) => {
          this.#watchdog.step = step;
        },
        pong: () => {}, // any message will do for the watchdog
      },
      "internal",
      () => this.#watchdog.heard(),
    );
  }

  /**
   * Boots Python, and resolves when it serves.
   * @param {() => AppState} readState Called once Python is up.
   * @param {string[]} hungSteps
   * @param {HeadStart} [likely]
   */
  async start(readState, hungSteps, likely) {
    const { base, modelsUrl, release } = this.#deployment;
    const spawned = this.#spawn(AGENT_ID, release.agent.worker, { port: this.#ports.port2 });
    // A compiled model runs in the agent's worker, which therefore downloads it.
    const { load, later = [] } = likely ?? {};
    const files = load?.module ? [load.worker, load.model, load.module, ...later] : [];
    const headStart = load?.module
      ? { id: HEAD_START_ID, load, port: null }
      : likely && this.#beginHeadStart(likely);
    await spawned;
    await this.channel.call("boot", {
      base,
      modelsUrl,
      files: release.agent,
      hungSteps,
      likely: files,
    });
    this.#hasBooted = true;
    this.#downloadOrder.stopWaiting();
    await this.channel.call("start", { ...this.#deployment, ...readState(), hungSteps, headStart });
    this.#watchdog.isServing = true;
  }

  /** @param {Error} cause */
  end(cause) {
    this.#hasEnded = true;
    this.#watchdog.stop();
    this.channel.close(cause);
    for (const id of this.#workers.keys()) this.#kill(id);
  }

  /** @param {HeadStart} headStart */
  #beginHeadStart(headStart) {
    const { load, input, later } = headStart;
    // Counted from now, or the app's progress bar would fall back when this download begins.
    if (load.wasm) this.#onProgress({ stage: "runtime", file: load.wasm, loaded: 0 });
    const { port1, port2 } = new MessageChannel();
    const order = { load, input, later, port: port2 };
    this.#headStartSpawned = this.#downloadOrder
      .runtimesTurn(this.#deployment.release.agent, headStart)
      .then(() => this.#spawn(HEAD_START_ID, load.worker, order));
    this.#headStartSpawned.catch(() => {}); // Python hears of it, if it wants that worker
    return { id: HEAD_START_ID, load, port: port1 };
  }

  /** @param {Spawn} request */
  async #spawnRuntime({ id, load, port }) {
    await (port ? this.#spawn(id, load.worker, { load, port }) : this.#headStartSpawned);
  }

  /**
   * Runs a worker from the very bytes that were checked, which also works across origins.
   * @param {number} id
   * @param {PinnedFile} file
   * @param {{ port: MessagePort } | Omit<RuntimeOrder, keyof Places>} order
   */
  async #spawn(id, file, order) {
    if (this.#hasEnded) return;
    this.#workers.set(id, () => {});
    const { base, modelsUrl } = this.#deployment;
    const source = await (this.#ahead[file.sha256] ?? fetchPinned(file, base));
    if (!this.#workers.has(id)) return; // it was ended during the download
    const isAgent = id === AGENT_ID;
    const url = scriptUrl(source);
    const name = isAgent ? "tierwise-agent" : "tierwise-runtime";
    const worker = startWorker(url, { type: "module", name });
    this.#workers.set(id, () => {
      worker.terminate();
      URL.revokeObjectURL(url);
    });
    // A runtime reports its own errors, and so does an agent that has booted.
    worker.onerror = ({ message }) => {
      if (isAgent && !this.#hasBooted) this.end(neverRan(message));
    };
    worker.onmessage = ({ data }) => this.#onProgress(data);
    worker.postMessage({ ...order, base, modelsUrl }, [order.port]);
  }

  /** @param {number} id */
  #kill(id) {
    this.#workers.get(id)?.();
    this.#workers.delete(id);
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
  if (location.protocol === "file:") {
    return new TierwiseError("unsupported", `The browser refused to start a worker. ${SERVE_IT}`);
  }
  const cure =
    "Add blob: to worker-src in the page's Content-Security-Policy, without Trusted Types.";
  return new TierwiseError("blocked_by_csp", `The browser refused to start a worker. ${cure}`);
}
