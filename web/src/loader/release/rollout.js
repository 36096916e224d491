// Runs the release that the config names. A kiosk never reloads, so the config can be polled: a
// new release starts beside the old one, and takes over only once it serves. If its frames then
// fail, it gives way to the last good one.
import { rawSettings } from "../../page/raw-settings.js";
import { TierwiseError } from "../../shared/errors.js";
import { reportFailedStart } from "../failed-start.js";
import { GoodVersion } from "./good-version.js";
import { fromVersion, isOffline, isSame, stampOf, toVersion } from "./locator.js";
import { loadPageCode } from "./page-code.js";
import { newsAtTakeOver, Updater } from "./updates.js";

/** @import * as Api from "../../index.js" */
/** @import { Deployment, Order, PageCode, Running } from "../contract.js" */
/** @import { Locator } from "./locator.js" */
/** @import { News } from "./updates.js" */

const POLLS_BEFORE_A_RETRY = 20;
const EVENTS = /** @type {const} */ (["result", "event", "plan", "state", "end", "error"]);

/**
 * @typedef {object} Owner
 * @property {() => Omit<Order, "ahead" | "isOnTrial" | "isReplacing">} order
 * @property {(...news: News) => void} hear An event of the release that serves.
 * @property {(error: Api.TierwiseError) => void} report
 * @property {(running: Running, changes: Api.Config) => void} carryOn At a take-over.
 * @property {AbortSignal} signal Aborts when the agent stops.
 */
/**
 * @typedef {object} Started
 * @property {Deployment} deployment
 * @property {PageCode} code
 * @property {Running} running
 * @property {Set<Promise<unknown>>} calls Those that it has yet to answer.
 * @property {() => void} stop
 */

export class Rollout {
  #locator;
  #owner;
  #updater;
  #goodVersion;
  #updating = Promise.resolve();
  /** @type {Started | undefined} */
  #current;
  /** @type {Partial<Started>} The last release that was tried, as far as it came. */
  #tried = {};
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #pollMs = 0;
  #startedAt = performance.now();

  /**
   * @param {Locator} locator
   * @param {Owner} owner
   */
  constructor(locator, owner) {
    this.#locator = locator;
    this.#owner = owner;
    this.#updater = new Updater({
      fetchLatest: () => locator.latest(),
      readSetting: (deployment, name) => this.#settingsOf(deployment)(name),
      reconfigure: (latest) => this.#reconfigure(latest),
      replace: (latest) => this.#start(latest, latest.id !== this.#serving.deployment.id),
      stampOf,
      report: (cause) => this.#reportFailedUpdate(cause),
      nowMs: () => performance.now(),
    });
    this.#goodVersion = new GoodVersion(locator, {
      deviceOf: ({ release, configFile }) =>
        [release.config, configFile, owner.order().options, owner.order().changes]
          .map((layer) => Object(layer).camera?.device)
          .findLast((device) => device !== undefined),
      inTurn: (work) => this.#inTurn(work),
      goBack: (failing, good, error) => this.#updater.goBack(failing, good, error),
    });
    owner.signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  /** The app gets its agent only after `start()`, so whatever it calls finds a release. */
  get #serving() {
    return /** @type {Started} */ (this.#current);
  }

  get running() {
    return this.#serving?.running;
  }

  get code() {
    return this.#serving.code;
  }

  /** Starts the latest release. If it or its config fails, the last good pair is used. */
  async start() {
    /** @type {Deployment | undefined} */
    let latest;
    try {
      latest = await this.#locator.latest();
      await this.#start(latest, this.#locator.isNew(latest));
    } catch (error) {
      await this.#fallBack(latest, error).catch((failure) => this.#giveUp(failure));
    }
  }

  /** @type {Api.Agent["infer"]} */
  async infer(source, options) {
    const asked = this.#current;
    try {
      const result = await this.#ask((running) => running.infer(source, options));
      if (asked === this.#current) this.#goodVersion.hearResult(result);
      return result;
    } catch (error) {
      if (asked === this.#current) this.#goodVersion.hearError(Object(error));
      throw error;
    }
  }

  openCamera() {
    return this.#goodVersion.withCamera(() => this.#ask((running) => running.openCamera()));
  }

  /**
   * Makes a call again if another release has taken over meanwhile.
   * @template T
   * @param {(running: Running, deployment: Deployment) => Promise<T>} call
   */
  async tell(call) {
    for (;;) {
      const asked = this.#current;
      const answer = this.#ask(call);
      await answer.catch(() => {});
      this.#schedulePoll(); // the call may have changed the interval
      if (asked === this.#current) return answer;
    }
  }

  /**
   * @template T
   * @param {(running: Running, deployment: Deployment) => Promise<T>} call
   */
  async #ask(call) {
    this.#owner.signal.throwIfAborted();
    const { running, deployment, calls } = this.#serving;
    const answer = call(running, deployment);
    calls.add(answer);
    return answer.finally(() => calls.delete(answer));
  }

  /**
   * @param {Deployment | undefined} latest
   * @param {unknown} error Why the latest does not serve.
   */
  async #fallBack(latest, error) {
    for (const version of this.#locator.fallbacks) {
      const earlier = !isSame(version, latest && toVersion(latest)) && (await fromVersion(version));
      if (!earlier) continue;
      try {
        await this.#start(earlier, false);
      } catch {
        continue;
      }
      if (!isOffline(error)) this.#updater.noteFailure(error, latest);
      return;
    }
    // With no earlier release to go back to, use the plans whose files could be fetched.
    const wasOnTrial = latest && this.#locator.isNew(latest);
    if (wasOnTrial && Object(error).url) return this.#start(latest, false);
    throw error;
  }

  /** @param {Api.TierwiseError} error */
  #giveUp(error) {
    const { deployment, running } = this.#tried;
    if (!this.#owner.signal.aborted && !running?.countFailedStart(error)) {
      const { onTelemetry } = this.#owner.order();
      reportFailedStart(error, this.#settingsOf(deployment), deployment?.id, onTelemetry);
    }
    throw error;
  }

  /**
   * Starts a release, beside the one that serves if there is one, and has it take over.
   * @param {Deployment} deployment
   * @param {boolean} isOnTrial
   */
  async #start(deployment, isOnTrial) {
    const { signal } = this.#owner;
    signal.throwIfAborted();
    this.#tried = { deployment };
    const { code, ahead } = await loadPageCode(deployment);
    signal.throwIfAborted();
    const previous = this.#current;
    const order = { ...this.#owner.order(), ahead, isOnTrial, isReplacing: !!previous };
    if (previous) order.onProgress = undefined;
    const running = code.run(deployment, order);
    const stop = () => {
      signal.removeEventListener("abort", stop);
      running.stop();
    };
    signal.addEventListener("abort", stop);
    /** @type {Started} */
    const started = { deployment, code, running, calls: new Set(), stop };
    /** @type {News[]} */
    const held = [];
    this.#tried = started;
    for (const name of EVENTS) {
      running.addEventListener(name, ({ detail }) => {
        const isOfACall = name === "event" && started.calls.size;
        if (started === this.#current || isOfACall) this.#hear(name, detail);
        else if (started === this.#tried) held.push([name, detail]);
      });
    }
    try {
      await running.ready;
      signal.throwIfAborted();
    } catch (error) {
      stop();
      throw error;
    }

    this.#current = started;
    this.#tried = {};
    running.serve(previous ? undefined : performance.now() - this.#startedAt);
    if (previous) {
      previous.running.unwatch();
      // A picture may have changed since `infer()` was called, so the call cannot be made again.
      Promise.allSettled(previous.calls).then(previous.stop);
    }
    this.#owner.carryOn(running, order.changes);
    for (const news of newsAtTakeOver(held, deployment.id)) this.#owner.hear(...news);
    this.#goodVersion.judge(deployment);
    this.#schedulePoll();
  }

  /** @type {Owner["hear"]} */
  #hear(name, detail) {
    if (this.#owner.signal.aborted) return;
    if (name === "result") this.#goodVersion.hearResult(detail);
    this.#owner.hear(name, detail);
    if (name === "error" && !this.#owner.signal.aborted) this.#goodVersion.hearError(detail);
  }

  /**
   * The settings, as far as their files could be fetched.
   * @param {Deployment} [deployment]
   */
  #settingsOf(deployment) {
    const configFile = deployment?.configFile ?? this.#locator.configFile;
    return rawSettings([deployment?.release.config, configFile], this.#owner.order());
  }

  #schedulePoll() {
    // A config that merely lacks the key must not end the polls, or no rollback could follow.
    this.#pollMs = 1000 * (this.running.pollS ?? 0) || this.#pollMs;
    if (this.#timer || !this.#pollMs || this.#owner.signal.aborted) return;
    this.#timer = setTimeout(async () => {
      await this.#poll();
      this.#timer = undefined;
      this.#schedulePoll();
    }, this.#pollMs);
  }

  async #poll() {
    const changed = this.#owner.order().changes.configPollS;
    const setting = this.#settingsOf(this.#serving.deployment);
    if ((changed === undefined ? setting("config_poll_s") : changed) === null) return;
    const retryAfterMs = POLLS_BEFORE_A_RETRY * this.#pollMs;
    await this.#inTurn(() => this.#updater.check(this.#serving.deployment, retryAfterMs));
  }

  /** @param {() => Promise<void>} update */
  #inTurn(update) {
    this.#updating = this.#updating.then(update, update);
    return this.#updating;
  }

  /** @param {Deployment} latest */
  async #reconfigure(latest) {
    if (!this.running.reconfigure) return this.#start(latest, false);
    await this.running.reconfigure(latest.configFile);
    this.#serving.deployment = latest;
    this.#goodVersion.judge(latest);
  }

  /** @param {string} cause */
  #reportFailedUpdate(cause) {
    if (this.#owner.signal.aborted) return;
    const message = `The config or release could not be taken up, so the last one stays. ${cause}`;
    this.#owner.report(new TierwiseError("update_failed", message));
  }
}
