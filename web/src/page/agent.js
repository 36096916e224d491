// The object that an app holds. It decides nothing: it carries frames in and results out.
import { abortable, aborted, fromPlain, TierwiseError } from "../shared/errors.js";
import { InferCalls } from "./infer.js";
import { loadOnDemand } from "./on-demand.js";
import { progressReporter } from "./progress.js";
import { Rollout } from "./release/rollout.js";
import { followSignals } from "./signals.js";
import { Telemetry } from "./telemetry/telemetry.js";

/** @import * as Api from "../index.js" */
/** @import { AppState, FeedResult, Plan } from "../shared/messages.js" */
/** @import { Scripts } from "./on-demand.js" */
/** @import { PageLayers } from "./raw-settings.js" */
/** @import { Deployment, Locator } from "./release/locator.js" */
/** @import { Listener } from "./release/running-release.js" */
/** @import { Feed, TimedResult } from "./watch/feed.js" */
/** @typedef {Pick<Api.StartOptions, "signal" | "onProgress" | "onTelemetry">} Callbacks */
/** @typedef {{ state: Api.State, plan?: Plan | null, capabilities?: Api.Descriptor }} Status */

/**
 * Loads a script of an agent's release. It is not a method, so that apps cannot rely on it.
 * @type {<Name extends keyof Scripts>(agent: Agent, name: Name) => Promise<Scripts[Name]>}
 */
export let loadScriptOf;

export class Agent extends EventTarget {
  /** @type {Status} */
  #status = { state: "recovering" };
  #life = new AbortController();
  #layers;
  #rollout;
  #telemetry;
  #inferCalls;
  #readSignals;
  /** @type {Feed | undefined} */
  #feed;
  /** @type {{ script: Scripts["watch"], release?: string } | undefined} */
  #watchPart;
  /** Rises whenever a watch is replaced or ended, so that one that is still opening gives way. */
  #watchId = 0;
  #continuesHidden = false;
  #isPaused = false;
  /** @type {AppState["changes"]} All that `configure()` has changed, as Python sums it up. */
  #changes = {};
  #lastFrameId = 0;
  /** @type {Error | undefined} An `update_failed` from the start, when the app could not listen. */
  #unheard;
  #hasStarted = false;

  static {
    loadScriptOf = (agent, name) =>
      loadOnDemand(/** @type {Deployment} */ (agent.#rollout.deployment), name);
  }

  /**
   * Resolves when a verified plan is serving.
   * @param {Locator} locator
   * @param {PageLayers} layers
   * @param {Callbacks} callbacks
   */
  static async start(locator, layers, callbacks) {
    const startedAt = performance.now();
    const agent = new Agent(locator, layers, callbacks);
    const { signal } = callbacks;
    const rollout = agent.#rollout;
    signal?.addEventListener("abort", () => agent.stop(), { signal: agent.#life.signal });
    try {
      await abortable(signal, () => rollout.start());
    } catch (error) {
      if (!signal?.aborted) {
        agent.#telemetry.failedToStart(error, rollout.rawSettings, rollout.deployment?.id);
      }
      agent.stop();
      throw signal?.aborted ? aborted(signal) : error;
    }
    agent.#telemetry.record((recorder) => recorder.started(performance.now() - startedAt));
    agent.#hasStarted = true;
    agent.#sendSignals();
    return agent;
  }

  /**
   * @param {Locator} locator
   * @param {PageLayers} layers
   * @param {Callbacks} callbacks
   */
  constructor(locator, layers, { onProgress, onTelemetry }) {
    super();
    const { signal } = this.#life;
    this.#layers = layers;
    this.#telemetry = new Telemetry(onTelemetry, signal);
    this.#readSignals = followSignals(() => this.#sendSignals(), signal);
    const owner = {
      handlers: this.#handlers(progressReporter(onProgress)),
      appState: () => this.#appState(),
      onDown: (/** @type {Error=} */ error) => this.#workerWentDown(error),
      onTakeOver: () => {
        this.#unheard = undefined;
        this.#resendAppState();
      },
    };
    this.#rollout = new Rollout(locator, owner, signal);
    this.#inferCalls = new InferCalls(this.#rollout, (result, at) => this.#finish(result, at));
  }

  /** @param {Parameters<EventTarget["addEventListener"]>} parameters */
  addEventListener(...parameters) {
    super.addEventListener(...parameters);
    if (parameters[0] !== "error") return;
    queueMicrotask(() => {
      const error = this.#unheard;
      this.#unheard = undefined;
      if (error) this.#dispatch("error", error);
    });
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
   * @param {Api.Source} source
   * @param {{ signal?: AbortSignal }} [options]
   */
  infer(source, { signal } = {}) {
    return this.#inferCalls.infer(source, signal);
  }

  /**
   * @param {HTMLVideoElement | MediaStream} [source] Without one, the camera of the config.
   * @param {Api.WatchOptions} [options]
   */
  async watch(source, options = {}) {
    return { stream: (await this.#watch(source, options, false)).stream };
  }

  /**
   * @param {MediaStreamTrack} track
   * @param {Api.BackgroundOptions} [options]
   */
  async background(track, options) {
    // The present watch goes on until this call's arguments have been checked.
    const id = ++this.#watchId;
    this.#life.signal.throwIfAborted();
    const { openBackground } = await loadScriptOf(this, "background");
    return openBackground(track, options, {
      agent: /** @type {Api.Agent} */ (this),
      release: /** @type {Deployment} */ (this.#rollout.deployment).release,
      report: (error) => this.#dispatchError(error),
      watch: async (stream, own = {}) => {
        if (id !== this.#watchId) {
          throw new TierwiseError("stopped", "The background ended before it had begun.");
        }
        const feed = await this.#watch(stream, own, true);
        const end = () => {
          feed.close();
          if (this.#feed === feed) this.#feed = undefined;
        };
        return { signal: feed.signal, end };
      },
    });
  }

  /**
   * @param {HTMLVideoElement | MediaStream | undefined} source
   * @param {Api.WatchOptions} options
   * @param {boolean} continuesHidden
   */
  async #watch(source, options, continuesHidden) {
    this.unwatch();
    const id = this.#watchId;
    this.#life.signal.throwIfAborted();
    // The script of `background()` needs the watch of its own release.
    const release = this.#rollout.deployment?.id;
    if (!this.#watchPart || this.#watchPart.release !== release) {
      this.#watchPart = { script: await loadScriptOf(this, "watch"), release };
    }
    const { openFeed } = this.#watchPart.script;
    /** @type {typeof openFeed} */
    const open = (...all) =>
      source === undefined ? this.#rollout.withCamera(() => openFeed(...all)) : openFeed(...all);
    const feed = await open(source, options, {
      id,
      agent: /** @type {Pick<Api.Agent, "addEventListener">} */ (this),
      camera: () => this.#rollout.call("camera", () => null),
      part: (name) => loadScriptOf(this, name),
      isWanted: () => id === this.#watchId,
      onEnd: (error) => {
        this.#feed = undefined;
        if (error) this.#dispatchError(error);
        this.#dispatch("end", { error });
      },
    });
    this.#feed = feed;
    this.#continuesHidden = continuesHidden;
    this.#rollout.notify("watch", this.#describeFeed());
    return feed;
  }

  unwatch() {
    this.#watchId++;
    this.#feed?.close();
    this.#feed = undefined;
  }

  pause() {
    return this.#setPaused(true);
  }

  resume() {
    return this.#setPaused(false);
  }

  /** @param {Api.Config} change */
  async configure(change) {
    this.#changes = await this.#rollout.call("configure", () => change);
  }

  async explain() {
    const explanation = await this.#rollout.call("explain", () => null);
    return { ...explanation, release: this.#rollout.deployment?.id };
  }

  async stop() {
    this.unwatch();
    this.#telemetry.leave();
    this.#life.abort(new TierwiseError("stopped", "This agent was stopped. Start another."));
    this.#updateStatus({ state: "stopped" });
  }

  /**
   * What the page does with each message from the release that serves.
   * @param {ReturnType<typeof progressReporter>} reportProgress
   * @returns {Listener["handlers"]}
   */
  #handlers(reportProgress) {
    const telemetry = this.#telemetry;
    return {
      progress: (progress) => {
        if (!this.plan) reportProgress(progress);
      },
      status: (status) => this.#updateStatus(status),
      settings: (settings) =>
        telemetry.learn({ ...settings, release: this.#rollout.deployment?.id }),
      plan: (change) => {
        telemetry.record((recorder) => recorder.planChanged(change));
        this.#dispatch("plan", change);
      },
      plan_failed: ({ plan, code }) =>
        telemetry.record((recorder) => recorder.incident("plan_failed", code, plan)),
      error: (error) => this.#dispatchError(fromPlain(error)),
      frame: (feedId) => (this.#feed?.id === feedId ? this.#feed.next() : "end"),
      result: (answer) => this.#deliver(answer),
    };
  }

  /** @returns {AppState} */
  #appState() {
    return {
      ...this.#layers,
      changes: this.#changes,
      signals: this.#readSignals(),
      paused: this.#isPaused,
      feed: this.#describeFeed(),
    };
  }

  /** The app may have changed any of it while a new release was starting. */
  #resendAppState() {
    this.#rollout.call("changes", () => this.#changes).catch((error) => this.#dispatchError(error));
    this.#sendSignals();
    this.#setPaused(this.#isPaused);
    this.#rollout.notify("watch", this.#describeFeed());
  }

  /** @param {Error} [error] Why its replacement did not start. */
  #workerWentDown(error) {
    this.#updateStatus({ state: error ? "failed" : "recovering" });
    if (error) this.#dispatchError(error);
  }

  /** @param {boolean} isPaused */
  async #setPaused(isPaused) {
    this.#isPaused = isPaused;
    // If the worker is down, the next one finds it in the app's state.
    await this.#rollout.call("pause", () => this.#isPaused).catch(() => {});
  }

  #sendSignals() {
    this.#rollout.notify("signal", this.#readSignals());
  }

  #describeFeed() {
    if (!this.#feed) return null;
    const { id, isLive } = this.#feed;
    return { id, isLive, continuesHidden: this.#continuesHidden };
  }

  /** @param {FeedResult} answer */
  #deliver(answer) {
    if (this.#feed?.id !== answer.feed) return;
    this.#feed.deliver(answer, (result, arrivedAt) => {
      this.#dispatch("result", this.#finish(result, arrivedAt));
    });
  }

  /**
   * Adds what only the page knows to a result, and counts it.
   * @param {TimedResult} answer
   * @param {number} arrivedAt
   */
  #finish(answer, arrivedAt) {
    const frame = { ...answer.frame, id: ++this.#lastFrameId };
    const result = { ...answer, frame, latencyMs: performance.now() - arrivedAt };
    this.#rollout.notify("delivered", { timestamp: frame.timestamp, latencyMs: result.latencyMs });
    this.#telemetry.record((recorder) => recorder.frame(result));
    for (const event of result.events) this.#dispatch("event", event);
    return result;
  }

  /** @param {Status} change */
  #updateStatus(change) {
    const previous = this.state;
    this.#status = { ...this.#status, ...change };
    if (this.state !== previous) this.#dispatch("state", { state: this.state, previous });
  }

  /** @param {Error & { code?: string }} error */
  #dispatchError(error) {
    this.#telemetry.record((recorder) => recorder.incident("error", error.code, this.plan));
    if (!this.#hasStarted && error.code === "update_failed") this.#unheard = error;
    this.#dispatch("error", error);
  }

  /**
   * @param {keyof Api.Details} name
   * @param {object} detail
   */
  #dispatch(name, detail) {
    this.dispatchEvent(new CustomEvent(name, { detail }));
  }
}
