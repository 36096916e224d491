// The object that an app holds. It outlasts each release, and remembers what the app has asked for,
// so that the next release can carry on.
import { abortable, aborted, TierwiseError } from "../shared/errors.js";
import { Rollout } from "./release/rollout.js";

/** @import * as Api from "../index.js" */
/** @import { Order, PageCode, Running, Watchable, WatchOptions } from "./contract.js" */
/** @import { Locator } from "./release/locator.js" */
/** @typedef {Pick<Order, "attributes" | "options" | "preview" | "onProgress" | "onTelemetry">} Given */

/**
 * The page code of the release that serves. It is not a method, so that apps cannot rely on it.
 * @type {(agent: Agent) => PageCode}
 */
export let pageCodeOf;

export class Agent extends EventTarget {
  /** @type {Api.State} */
  #state = "recovering";
  #life = new AbortController();
  #rollout;
  /** @type {Api.Config} */
  #changes = {};
  #isPaused = false;
  /** Aborts when the present watch is replaced or ended, even if it is still opening. */
  #watchLife = new AbortController();
  /** @type {[Watchable, WatchOptions] | undefined} */
  #watched;
  /** Rises with each call that replaces or ends the watch. */
  #watchCalls = 0;
  #lastFrameId = 0;
  /** @type {Error | undefined} An `update_failed` from the start, when the app could not listen. */
  #unheard;
  #hasStarted = false;

  static {
    pageCodeOf = (agent) => agent.#rollout.code;
  }

  /**
   * Resolves when a verified plan is serving.
   * @param {Locator} locator
   * @param {Given} given
   * @param {AbortSignal} [signal]
   */
  static async start(locator, given, signal) {
    const agent = new Agent(locator, given);
    signal?.addEventListener("abort", () => agent.stop(), { signal: agent.#life.signal });
    try {
      await abortable(signal, () => agent.#rollout.start());
    } catch (error) {
      agent.stop();
      throw signal?.aborted ? aborted(signal) : error;
    }
    agent.#hasStarted = true;
    return agent;
  }

  /**
   * @param {Locator} locator
   * @param {Given} given
   */
  constructor(locator, given) {
    super();
    this.#rollout = new Rollout(locator, {
      order: () => ({ ...given, changes: this.#changes, isPaused: this.#isPaused }),
      hear: (name, detail) => this.#hear(name, detail),
      report: (error) => this.#report(error),
      carryOn: (running, changes) => this.#carryOn(running, changes),
      signal: this.#life.signal,
    });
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
    return this.#state;
  }

  get plan() {
    return this.#rollout.running.plan;
  }

  get skeletons() {
    return this.#rollout.running.skeletons ?? {};
  }

  get capabilities() {
    return this.#rollout.running.capabilities;
  }

  /** @type {Api.Agent["infer"]} */
  async infer(source, options) {
    return this.#numbered(await this.#rollout.infer(source, options));
  }

  /** @type {Api.Agent["watch"]} */
  async watch(source, options = {}) {
    this.#rollout.running.checkWatch?.(source, options);
    this.unwatch();
    const life = (this.#watchLife = new AbortController());
    try {
      const watched = source === undefined ? await this.#openCamera(life.signal) : source;
      const answer = await this.#rollout.tell((running) => {
        life.signal.throwIfAborted();
        return running.watch(watched, options);
      });
      life.signal.throwIfAborted();
      this.#watched = [watched, options];
      return answer;
    } catch (error) {
      life.abort();
      throw error;
    }
  }

  /** @type {Api.Agent["background"]} */
  async background(track, options) {
    // The present watch goes on until this call's arguments have been checked.
    const call = ++this.#watchCalls;
    return this.#rollout.running.background(track, options, {
      agent: /** @type {Api.Agent} */ (this),
      report: (error) => this.#report(error),
      watch: async (stream, own) => {
        if (call !== this.#watchCalls) throw cutShort();
        const watching = this.watch(stream, own);
        const { signal } = this.#watchLife;
        await watching;
        return { signal, end: () => signal.aborted || this.#endWatch() };
      },
    });
  }

  unwatch() {
    this.#watchCalls++;
    this.#endWatch();
  }

  pause() {
    return this.#setPaused(true);
  }

  resume() {
    return this.#setPaused(false);
  }

  /** @param {Api.Config} change */
  async configure(change) {
    this.#changes = await this.#rollout.tell((running) => running.configure(change));
  }

  explain() {
    return this.#rollout.tell(async (running, { id }) => ({
      ...(await running.explain()),
      release: id,
    }));
  }

  async stop() {
    this.unwatch();
    this.#life.abort(new TierwiseError("stopped", "This agent was stopped. Start another."));
    this.#setState("stopped");
  }

  /** @param {AbortSignal} signal Closes the camera. */
  async #openCamera(signal) {
    const stream = await this.#rollout.openCamera();
    const close = () => {
      for (const track of stream.getTracks()) track.stop();
    };
    if (signal.aborted) close();
    signal.addEventListener("abort", close);
    return stream;
  }

  #endWatch() {
    this.#watched = undefined;
    this.#rollout.running?.unwatch();
    this.#watchLife.abort(cutShort());
  }

  /**
   * The app may have changed anything while this release was starting.
   * @param {Running} running
   * @param {Api.Config} changes Those that it started with.
   */
  #carryOn(running, changes) {
    this.#unheard = undefined;
    this.#setState(running.state);
    if (changes !== this.#changes) {
      running.configure(this.#changes).catch((error) => this.#report(error));
    }
    this.#setPaused(this.#isPaused);
    if (!this.#watched) return;
    running.watch(...this.#watched).catch((error) => {
      if (error.code === "stopped") return;
      this.#report(error);
      this.#hear("end", { error });
    });
  }

  /** @param {boolean} isPaused */
  async #setPaused(isPaused) {
    this.#isPaused = isPaused;
    await this.#rollout.running[isPaused ? "pause" : "resume"]();
  }

  /**
   * @param {keyof Api.Details} name
   * @param {any} detail
   */
  #hear(name, detail) {
    if (name === "state") return this.#setState(detail.state);
    if (name === "end") this.#endWatch();
    this.#dispatch(name, name === "result" ? this.#numbered(detail) : detail);
  }

  /** @param {Api.Result} result */
  #numbered(result) {
    result.frame.id = ++this.#lastFrameId;
    return result;
  }

  /** @param {Api.State} state */
  #setState(state) {
    const previous = this.#state;
    this.#state = state;
    if (state !== previous) this.#dispatch("state", { state, previous });
  }

  /** @param {Api.TierwiseError} error One that the release has not heard of. */
  #report(error) {
    this.#rollout.running.countError(error);
    if (!this.#hasStarted) this.#unheard = error;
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

function cutShort() {
  return new TierwiseError("stopped", "The watch ended before it had begun.");
}
