// One release at work, behind the app's agent. It decides nothing: it carries frames in and results
// out.
import { aborted, fromPlain, TierwiseError } from "../shared/errors.js";
import { InferCalls } from "./infer.js";
import { loadOnDemand } from "./on-demand.js";
import { progressReporter } from "./progress.js";
import { RunningRelease } from "./running-release.js";
import { followSignals } from "./signals.js";
import { Telemetry } from "./telemetry/telemetry.js";
import { openCamera } from "./watch/camera.js";
import { Preview } from "./watch/preview.js";
import { checkWatch, openFeed } from "./watch/watch.js";

/** @import * as Api from "../index.js" */
/** @import * as Contract from "../loader/contract.js" */
/** @import { AppState, FeedResult, Plan } from "../shared/messages.js" */
/** @import { Listener } from "./running-release.js" */
/** @import { Feed, TimedResult } from "./watch/feed.js" */
/** @typedef {{ state: Api.State, plan?: Plan | null, capabilities?: Api.Descriptor }} Status */

export class Agent extends EventTarget {
  /** @type {number | null | undefined} */
  pollS;
  checkWatch = checkWatch;
  /** @type {Status} */
  #status = { state: "recovering" };
  #life = new AbortController();
  #layers;
  #release;
  #telemetry;
  #inferCalls;
  #readSignals;
  /** @type {Feed | undefined} */
  #feed;
  /** Rises whenever a watch is replaced or ended, so that one that is still opening gives way. */
  #watchId = 0;
  /** @type {Preview | undefined} */
  #preview;
  #hidesRoom = false;
  #isPaused;
  /** All that `configure()` has changed, as Python sums it up. */
  #changes;
  /** @type {AppState["kept"]} What rules and hooks remember, for the next worker. */
  #kept = {};

  /**
   * @param {Contract.Deployment} deployment
   * @param {Contract.Order} order
   */
  constructor(deployment, order) {
    super();
    const { signal } = this.#life;
    this.#layers = { attributes: order.attributes, options: order.options };
    this.#changes = order.changes;
    this.#isPaused = order.isPaused;
    this.#telemetry = new Telemetry(order.onTelemetry, signal, order.isReplacing);
    this.#readSignals = followSignals(() => this.#sendSignals(), signal);
    const listener = {
      handlers: this.#handlers(progressReporter(order.onProgress)),
      appState: () => this.#appState(),
      onDown: (/** @type {Error=} */ error) => this.#workerWentDown(error),
    };
    this.#release = new RunningRelease(deployment, order, listener, signal);
    this.#inferCalls = new InferCalls(this.#release, (result, at) => this.#finish(result, at));
    this.ready = this.#release.ready;
    if (order.preview && !order.isReplacing) {
      const { release, configFile } = this.#release.deployment;
      const layers = [release, configFile, order.options].map((layer) => Object(layer).camera);
      this.#preview = new Preview(order.preview, Object.assign({}, ...layers));
    }
  }

  /** @param {number} [startupMs] */
  serve(startupMs) {
    this.#telemetry.serve(startupMs);
    this.#sendSignals();
  }

  /** @param {{ code?: string }} error */
  countError({ code }) {
    this.#telemetry.record((recorder) => recorder.incident("error", code, this.plan));
  }

  /** @param {Api.TierwiseError} error */
  countFailedStart(error) {
    return this.#telemetry.failedToStart(error);
  }

  get state() {
    return this.#status.state;
  }

  get plan() {
    return this.#status.plan;
  }

  get skeletons() {
    const stages = Object.entries(this.#release.deployment.release.anatomy ?? {});
    const drawn = stages.filter(([, { skeleton }]) => Object.keys(skeleton).length);
    return Object.fromEntries(drawn.map(([stage, { skeleton }]) => [stage, skeleton]));
  }

  get capabilities() {
    return this.#status.capabilities;
  }

  /** @type {Api.Agent["infer"]} */
  async infer(source, { signal, overlay: canvas } = {}) {
    if (!canvas) return this.#inferCalls.infer(source, signal);
    if (canvas.localName !== "canvas") {
      const cure = "Pass a <canvas> that lies over the picture.";
      throw new TierwiseError("bad_config", `infer() cannot draw on this overlay. ${cure}`);
    }
    const [result, overlay] = await Promise.all([
      this.#inferCalls.infer(source, signal),
      loadOnDemand(this.#release.deployment, "overlay"),
    ]);
    if (signal?.aborted) throw aborted(signal);
    overlay.drawOn(canvas, result, this.skeletons);
    return result;
  }

  async openCamera() {
    const settings = await this.#release.call("camera", () => null);
    return (await this.#preview?.take(settings)) ?? openCamera(settings);
  }

  /** @type {Contract.Running["watch"]} */
  async watch(source, options) {
    this.unwatch();
    if (!this.#preview?.isShownBy(source)) this.#preview?.close();
    const id = this.#watchId;
    const feed = await openFeed(source, options, {
      id,
      agent: /** @type {Pick<Api.Agent, "addEventListener" | "skeletons">} */ (this),
      loadOverlay: () => loadOnDemand(this.#release.deployment, "overlay"),
      isWanted: () => id === this.#watchId,
      onEnd: (error) => {
        this.#feed = undefined;
        if (error) this.#dispatchError(error);
        this.#dispatch("end", { error });
      },
    });
    if (id !== this.#watchId) feed.close();
    else this.#feed = feed;
    this.#hidesRoom = !!options.onAnswer;
    this.#release.notify("watch", this.#describeFeed());
    return { stream: feed.stream };
  }

  /** @type {Contract.Running["background"]} */
  async background(track, options, owner) {
    this.#life.signal.throwIfAborted();
    const { deployment } = this.#release;
    const { openBackground } = await loadOnDemand(deployment, "background");
    return openBackground(track, options, { ...owner, release: deployment.release });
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
    this.#changes = await this.#release.call("configure", () => change);
    return this.#changes;
  }

  /** @param {unknown} configFile */
  async reconfigure(configFile) {
    await this.#release.call("config_file", () => configFile);
    this.#release.deployment.configFile = configFile;
  }

  explain() {
    return this.#release.call("explain", () => null);
  }

  async stop() {
    this.unwatch();
    this.#preview?.close();
    this.#telemetry.leave();
    this.#life.abort(new TierwiseError("stopped", "This agent was stopped. Start another."));
  }

  /**
   * What the page does with each message from the agent worker.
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
      settings: (settings) => {
        this.pollS = settings.pollS;
        telemetry.learn({ ...settings, release: this.#release.deployment.id });
      },
      plan: (change) => {
        telemetry.record((recorder) => recorder.planChanged(change));
        this.#dispatch("plan", change);
      },
      plan_failed: ({ plan, code }) =>
        telemetry.record((recorder) => recorder.incident("plan_failed", code, plan)),
      error: (error) => this.#dispatchError(fromPlain(error)),
      next_frame: (feedId) => this.#sendFrame(feedId),
      result: (answer) => this.#deliver(answer),
      keep: (parts) => {
        Object.assign(this.#kept, parts);
      },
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
      kept: this.#kept,
    };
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
    await this.#release.call("pause", () => this.#isPaused).catch(() => {});
  }

  #sendSignals() {
    this.#release.notify("signal", this.#readSignals());
  }

  #describeFeed() {
    if (!this.#feed) return null;
    const { id, isLive } = this.#feed;
    return { id, isLive, hidesRoom: this.#hidesRoom };
  }

  /** @param {FeedResult} answer */
  #deliver(answer) {
    const feed = this.#feed?.id === answer.feed ? this.#feed : undefined;
    try {
      feed?.deliver(answer, (result, arrivedAt) => {
        this.#dispatch("result", this.#finish(result, arrivedAt));
      });
    } finally {
      if (answer.goesOn && !feed?.awaitsAnswer) this.#sendFrame(answer.feed);
    }
  }

  /** @param {number} feed */
  #sendFrame(feed) {
    if (this.#feed?.id === feed)
      this.#feed.sendNext((frame) => this.#release.notify("frame", frame));
    else this.#release.notify("frame", { feed, image: null, timestamp: 0, jumps: 0 });
  }

  /**
   * Adds what only the page knows to a result, and counts it.
   * @param {TimedResult} answer
   * @param {number} arrivedAt
   */
  #finish(answer, arrivedAt) {
    const frame = { ...answer.frame, id: 0 }; // the loader numbers the frames
    const result = { ...answer, frame, latencyMs: performance.now() - arrivedAt };
    this.#release.notify("delivered", { timestamp: frame.timestamp, latencyMs: result.latencyMs });
    this.#telemetry.record((recorder) => recorder.frame(result));
    for (const event of result.events) this.#dispatch("event", event);
    return /** @type {Api.Result} */ (result);
  }

  /** @param {Status} change */
  #updateStatus(change) {
    const previous = this.state;
    this.#status = { ...this.#status, ...change };
    if (this.state !== previous) this.#dispatch("state", { state: this.state, previous });
  }

  /** @param {Error & { code?: string }} error */
  #dispatchError(error) {
    this.countError(error);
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
