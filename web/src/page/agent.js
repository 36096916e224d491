// The object that an app holds. It decides nothing: it carries frames in and results out.
import { abortable, aborted, fromPlain, TierwiseError, TOO_OLD } from "../shared/errors.js";
import { loadOnDemand } from "./on-demand.js";
import { progressReporter } from "./progress.js";
import { locator } from "./release/locator.js";
import { Rollout } from "./release/rollout.js";
import { followSignals } from "./signals.js";
import { copyOf, release, snapshot, unreadable } from "./snapshot.js";
import { earlySettings, Telemetry } from "./telemetry/telemetry.js";
import { rawSettings } from "./workers/head-start.js";

const MOST_PENDING_CALLS = 1_000;
const NEEDED = ["document", "WebAssembly", "Worker", "OffscreenCanvas", "BroadcastChannel"];

/** @typedef {{ url: string, attributes: Record<string, string> }} Tag */
/** @typedef {Record<string, any>} Options */

/** @type {(agent: Agent, name: string) => Promise<any>} */
export let onDemand;

/**
 * @param {Tag} tag
 * @param {Options} [options]
 */
export async function start(
  { url, attributes },
  { dist, signal, onProgress, onTelemetry, ...options } = {},
) {
  const scope = /** @type {any} */ (globalThis);
  const lacking = NEEDED.find((name) => !scope[name]);
  if (lacking || !AbortSignal.timeout) {
    throw new TierwiseError(
      "unsupported",
      `There is no ${lacking ?? "AbortSignal.timeout"} here. ${TOO_OLD}`,
    );
  }
  const named = {
    release: options.release ?? attributes["data-release"],
    config: options.config ?? attributes["data-config"],
  };
  const base = new URL(".", new URL(dist ? `${dist}`.replace(/\/?$/, "/") : url, document.baseURI))
    .href;
  return Agent.start(
    signal,
    locator(named, base),
    { attributes, options },
    onProgress,
    onTelemetry,
  );
}

class Agent extends EventTarget {
  /** @type {{ state: string, plan?: object, capabilities?: object }} */
  #status = { state: "recovering" };
  #life = new AbortController();
  #rollout;
  #telemetry;
  #readSignals;
  /** @type {import("./watch/feed.js").Feed | undefined} */
  #feed;
  /** @type {typeof import("./watch/watch.js") | undefined} */
  #watchPart;
  #watchCalls = 0;
  #paused = false;
  #changes = {};
  #lastFrameId = 0;
  #lastCallId = 0;
  #pendingCalls = 0;

  static {
    onDemand = (agent, name) => loadOnDemand(/** @type {any} */ (agent.#rollout.deployment), name);
  }

  /**
   * @param {AbortSignal | undefined} signal
   * @param {ConstructorParameters<typeof Agent>} parameters
   */
  static async start(signal, ...parameters) {
    const startedAt = performance.now();
    const agent = new Agent(...parameters);
    signal?.addEventListener("abort", () => agent.stop(), { signal: agent.#life.signal });
    await abortable(signal, () => agent.#rollout.start()).catch((error) => {
      const early = earlySettings(rawSettings(agent.#rollout.configFiles, parameters[1]));
      if (signal?.aborted) error = aborted(signal);
      else
        agent.#telemetry.failedToStart(error, { ...early, release: agent.#rollout.deployment?.id });
      agent.stop();
      throw error;
    });
    agent.#telemetry.started(performance.now() - startedAt);
    agent.#sendSignals();
    return agent;
  }

  /**
   * @param {ReturnType<typeof locator>} releases
   * @param {{ attributes: Record<string, string>, options: object }} layers
   * @param {Parameters<typeof progressReporter>[0]} onProgress
   * @param {(batch: object) => unknown} [onTelemetry]
   */
  constructor(releases, layers, onProgress, onTelemetry) {
    super();
    this.#telemetry = new Telemetry(onTelemetry, this.#life.signal);
    const progress = progressReporter(onProgress);
    this.#readSignals = followSignals(() => this.#sendSignals(), this.#life.signal);
    /** @type {ConstructorParameters<typeof Rollout>[1]} */
    const owner = {
      handlers: {
        progress: (report) => this.plan || progress(report),
        status: (status) => this.#update(status),
        settings: (settings) => this.#telemetry.learn(settings),
        plan_failed: ({ plan, code }) => this.#telemetry.incident("plan_failed", code, plan),
        plan: (change) => {
          this.#telemetry.planChanged(change);
          this.#dispatch("plan", change);
        },
        error: (error) => this.#dispatch("error", fromPlain(error)),
        frame: (id) => (this.#feed?.id === id ? this.#feed?.next() : "end"),
        result: (answer) => this.#feed?.id === answer.feed && this.#deliver(answer),
      },
      request: () => ({
        ...layers,
        changes: this.#changes,
        signals: this.#readSignals(),
        paused: this.#paused,
        feed: this.#describeFeed(),
      }),
      onDown: (error) => {
        this.#update({ state: error ? "failed" : "recovering" });
        if (error) this.#dispatch("error", error);
      },
      // The app may have changed any of these while the new release was starting.
      onTakeOver: () => {
        this.#rollout.call("changes", () => this.#changes).catch((e) => this.#dispatch("error", e));
        this.#sendSignals();
        this.#setPaused(this.#paused);
        this.#rollout.notify("watch", this.#describeFeed());
      },
    };
    this.#rollout = new Rollout(releases, owner, this.#life.signal);
  }

  get state() {
    return this.#status.state;
  }

  get plan() {
    return this.#status.plan;
  }

  get capabilities() {
    return this.#status.capabilities;
  }

  /**
   * @param {unknown} source
   * @param {{ signal?: AbortSignal }} [options]
   */
  infer(source, { signal } = {}) {
    const id = ++this.#lastCallId;
    return abortable(
      signal,
      () => this.#infer(source, id, signal),
      () => this.#rollout.notify("abort", id),
    );
  }

  /**
   * @param {unknown} source
   * @param {number} id
   * @param {AbortSignal} [signal]
   */
  async #infer(source, id, signal) {
    const timestamp = performance.now();
    if (this.#pendingCalls === MOST_PENDING_CALLS) {
      const problem = `${MOST_PENDING_CALLS} calls of infer() are waiting. Await some first.`;
      throw new TierwiseError("busy", problem);
    }
    this.#pendingCalls++;
    try {
      const ask = (asFrame = false) =>
        this.#ask(source, { id, timestamp, mustBeOpaque: asFrame }, signal);
      // Chromium darkens the translucent pixels of a bitmap that is wrapped in a VideoFrame. Python
      // refuses those, but a user's script could come upon them too late for that.
      const mayWrap = source instanceof ImageBitmap && !this.#rollout.deployment?.release.script;
      const result = await ask(mayWrap).catch((error) => {
        if (error.code !== "translucent") throw error;
        return ask();
      });
      result.frame.timestamp = timestamp;
      return this.#finish(result, timestamp);
    } catch (error) {
      throw unreadable(error);
    } finally {
      this.#pendingCalls--;
    }
  }

  /**
   * @param {any} source
   * @param {{ id: number, timestamp: number, mustBeOpaque: boolean }} call
   * @param {AbortSignal} [signal]
   */
  async #ask(source, call, signal) {
    // Two snapshots of a canvas share its pixels, where a copy of one would not.
    const wanted = source?.getContext ? [source, source] : [source];
    const [held, ...spares] = await Promise.all(
      wanted.map((one) => snapshot(one, call.mustBeOpaque)),
    );
    const request = async () => {
      signal?.throwIfAborted();
      return { ...call, source: spares.pop() ?? (await copyOf(held)) };
    };
    return this.#rollout.call("infer", request).finally(() => [held, ...spares].map(release));
  }

  /**
   * @param {HTMLVideoElement | MediaStream} [source] Without one, the camera of the config.
   * @param {import("./watch/feed.js").WatchOptions} [options]
   */
  async watch(source, options = {}) {
    this.unwatch();
    const call = this.#watchCalls;
    this.#life.signal.throwIfAborted();
    const feed = await (this.#watchPart ??= await onDemand(this, "watch")).openFeed(
      source,
      options,
      {
        agent: this,
        camera: () => this.#rollout.call("camera"),
        part: (/** @type {string} */ name) => onDemand(this, name),
        id: call,
        isWanted: () => call === this.#watchCalls,
        onEnd: (/** @type {Error=} */ error) => {
          this.#feed = undefined;
          if (error) this.#dispatch("error", error);
          this.#dispatch("end", { error });
        },
      },
    );
    this.#feed = feed;
    this.#rollout.notify("watch", this.#describeFeed());
    return { stream: feed.stream };
  }

  unwatch() {
    this.#watchCalls++;
    this.#feed?.close();
    this.#feed = undefined;
  }

  pause() {
    return this.#setPaused(true);
  }

  resume() {
    return this.#setPaused(false);
  }

  /** @param {Options} change */
  async configure(change) {
    this.#changes = await this.#rollout.call("configure", () => change);
  }

  async explain() {
    return { ...(await this.#rollout.call("explain")), release: this.#rollout.deployment?.id };
  }

  async stop() {
    const cause = new TierwiseError("stopped", "This agent was stopped. Start another.");
    this.unwatch();
    this.#telemetry.flush(true);
    this.#life.abort(cause);
    this.#update({ state: "stopped" });
  }

  /** @param {boolean} paused */
  async #setPaused(paused) {
    this.#paused = paused;
    await this.#rollout.call("pause", () => this.#paused).catch(() => {}); // a new worker is told
  }

  #sendSignals() {
    this.#rollout.notify("signal", this.#readSignals());
  }

  #describeFeed() {
    return this.#feed ? { id: this.#feed.id, isLive: this.#feed.isLive } : null;
  }

  /** @param {any} answer */
  #deliver(answer) {
    this.#feed?.deliver(answer, (placed, arrivedAt) => {
      this.#dispatch("result", this.#finish(placed, arrivedAt));
    });
  }

  /**
   * @param {any} result
   * @param {number} arrivedAt
   */
  #finish(result, arrivedAt) {
    result.frame.id = ++this.#lastFrameId;
    result.latencyMs = performance.now() - arrivedAt;
    this.#telemetry.frame(result);
    for (const event of result.events) this.#dispatch("event", event);
    return result;
  }

  /** @param {{ state: string }} change */
  #update(change) {
    const before = this.state;
    this.#status = { ...this.#status, ...change };
    if (this.state !== before) this.#dispatch("state", { state: this.state, previous: before });
  }

  /**
   * @param {string} name
   * @param {any} detail
   */
  #dispatch(name, detail) {
    if (name === "error") this.#telemetry.incident("error", detail.code, this.plan);
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}
