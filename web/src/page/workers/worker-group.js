// One agent worker and the runtime workers that it asks for. The page owns them all, so that it
// can end any of them when it hangs.
import { Channel } from "../../shared/channel.js";
import { SERVE_IT, TierwiseError, TOO_OLD, toPlain } from "../../shared/errors.js";
import { fetchPinned } from "../../shared/files.js";
import { scriptUrl } from "../on-demand.js";
import { Watchdog } from "./watchdog.js";

/** @import { Handlers } from "../../shared/channel.js" */
/** @import { AgentToPage, AppState, HeadStart, PageToAgent, PinnedFile, Places, RuntimeOrder, Spawn } from "../../shared/messages.js" */
/** @import { Deployment } from "../running-release.js" */
/** @typedef {Handlers<Omit<AgentToPage, "spawn" | "kill" | "step" | "pong">>} GroupHandlers */

// Python numbers the runtime workers that it asks for from 1.
const AGENT_ID = 0;
const HEAD_START_ID = -1;
const UNPACKER_ID = -2;
/** @type {Record<number, string>} */
const KINDS = { [AGENT_ID]: "agent", [UNPACKER_ID]: "unpacker" };
// A download that waits for Python's begins a little early, so that the network is never idle.
const NEARLY_ALL = 0.9;

export class WorkerGroup {
  #deployment;
  #ahead;
  #onProgress;
  #watchdog;
  /** @type {Map<number, () => void>} What ends each worker, by its id. */
  #workers = new Map();
  #onPythonArriving = () => {};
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
          const { file, loaded = 0 } = progress;
          const { sha256, size } = deployment.release.agent.python;
          if (file?.sha256 === sha256 && loaded >= NEARLY_ALL * size) this.#onPythonArriving();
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
    const files = this.#deployment.release.agent;
    const unpacker = hungSteps.includes("snapshot") ? null : this.#beginUnpacking();
    const spawned = this.#spawn(AGENT_ID, files.worker, { port: this.#ports.port2 });
    const headStart = likely ? this.#beginHeadStart(likely) : null;
    await Promise.all([spawned, this.channel.call("boot", { files, unpacker, hungSteps })]);
    this.#hasBooted = true;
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

  #beginUnpacking() {
    const { unpacker, snapshot } = this.#deployment.release.agent;
    const { port1, port2 } = new MessageChannel();
    this.#spawn(UNPACKER_ID, unpacker, { file: snapshot, port: port2 }).catch((error) =>
      port2.postMessage(toPlain(error, "internal")),
    );
    return port1;
  }

  /** @param {HeadStart} headStart */
  #beginHeadStart({ load, files, waitsForPython, warmUp }) {
    // Counted from now, or the app's progress bar would fall back when these downloads begin.
    for (const file of load.wasm ? [load.wasm, ...files] : files) {
      this.#onProgress({ stage: "python", file, loaded: 0 });
    }
    /** @type {Promise<void>} */
    const turn = new Promise((resolve) => {
      if (waitsForPython) this.#onPythonArriving = resolve;
      else resolve();
    });
    if (!warmUp) {
      turn.then(() => this.channel.notify("fetch", files));
      return { id: HEAD_START_ID, load, port: null };
    }
    const { port1, port2 } = new MessageChannel();
    const order = { load, warmUp, files, port: port2 };
    this.#headStartSpawned = turn.then(() => this.#spawn(HEAD_START_ID, load.worker, order));
    this.#headStartSpawned.catch(() => {}); // Python hears of it, if it wants that worker
    return { id: HEAD_START_ID, load, port: port1 };
  }

  /** @param {Spawn} request */
  async #spawnRuntime({ id, load, port }) {
    if (!port) return this.#headStartSpawned;
    await this.#spawn(id, load.worker, { load, warmUp: null, files: [], port });
  }

  /**
   * Runs a worker from the very bytes that were checked, which also works across origins.
   * @param {number} id
   * @param {PinnedFile} file
   * @param {{ port: MessagePort, file?: PinnedFile } | Omit<RuntimeOrder, keyof Places>} order
   */
  async #spawn(id, file, order) {
    if (this.#hasEnded) return;
    this.#workers.set(id, () => {});
    const { base, modelsUrl } = this.#deployment;
    const source = await (this.#ahead[file.sha256] ?? fetchPinned(file, base));
    if (!this.#workers.has(id)) return; // it was ended during the download
    const url = scriptUrl(source);
    const name = `tierwise-${KINDS[id] ?? "runtime"}`;
    const worker = startWorker(url, { type: "module", name });
    this.#workers.set(id, () => {
      worker.terminate();
      URL.revokeObjectURL(url);
    });
    // A runtime reports its own errors, and so does an agent that has booted.
    worker.onerror = ({ message }) => {
      if (KINDS[id] && !this.#hasBooted) this.end(neverRan(message));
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
