// Runs the release that the config names. A kiosk never reloads, so the config can be polled: a
// new release starts beside the old one, and takes over only once it serves. If its frames then
// fail, it gives way to the last good one.
import { fromPlain, TierwiseError } from "../../shared/errors.js";
import { fetchPinned } from "../../shared/files.js";
import { rawSettings } from "../raw-settings.js";
import { GoodVersion } from "./good-version.js";
import { fromVersion, isOffline, isSame, stampOf, toVersion } from "./locator.js";
import { RunningRelease } from "./running-release.js";
import { blamedFile, newsAtTakeOver, Updater } from "./updates.js";

/** @import { Supervisor } from "../workers/supervisor.js" */
/** @import { Deployment, Locator } from "./locator.js" */
/** @import { Listener } from "./running-release.js" */
/** @import { News } from "./updates.js" */

const POLLS_BEFORE_A_RETRY = 20;

export class Rollout {
  #locator;
  #owner;
  #signal;
  #updater;
  #goodVersion;
  #updating = Promise.resolve();
  /** @type {RunningRelease | undefined} */
  #current;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #pollMs = 0;
  #hasStarted = false;

  /**
   * @param {Locator} locator
   * @param {Listener & { onTakeOver: () => void }} owner Hears only the release that serves.
   * @param {AbortSignal} signal Aborts when the agent stops.
   */
  constructor(locator, owner, signal) {
    this.#locator = locator;
    this.#owner = owner;
    this.#signal = signal;
    this.#updater = new Updater({
      fetchLatest: () => locator.latest(),
      readSetting: ({ release, configFile }, name) =>
        rawSettings([release.config, configFile], owner.appState())(name),
      reconfigure: (latest) => this.#reconfigure(latest),
      replace: (latest) => this.#replace(latest),
      stampOf,
      report: (cause) => this.#reportFailedUpdate(cause),
      nowMs: () => performance.now(),
    });
    this.#goodVersion = new GoodVersion(locator, {
      deviceOf: ({ release, configFile }) =>
        [release.config, configFile, owner.appState().options, owner.appState().changes]
          .map((layer) => Object(layer).camera?.device)
          .findLast((device) => device !== undefined),
      inTurn: (work) => this.#inTurn(work),
      goBack: (failing, good, error) => this.#updater.goBack(failing, good, error),
    });
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  get deployment() {
    return this.#current?.deployment;
  }

  /** The settings, as far as their files could be fetched. */
  get rawSettings() {
    const configFile = this.deployment?.configFile ?? this.#locator.configFile;
    return rawSettings([this.deployment?.release.config, configFile], this.#owner.appState());
  }

  /** The app gets its agent only after `start()`, so whatever it calls finds a release. */
  get #serving() {
    return /** @type {RunningRelease} */ (this.#current);
  }

  /** Starts the latest release. If it or its config fails, the last good pair is used. */
  async start() {
    /** @type {Deployment | undefined} */
    let latest;
    try {
      latest = await this.#locator.latest();
      await this.#begin(latest, this.#locator.isNew(latest));
    } catch (error) {
      await this.#fallBack(latest, error);
    }
    this.#hasStarted = true;
    this.#schedulePoll();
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
        await this.#begin(earlier);
      } catch {
        continue;
      }
      if (!isOffline(error)) this.#updater.noteFailure(error, latest);
      return;
    }
    // With no earlier release to go back to, use the plans whose files could be fetched.
    const wasOnTrial = latest && this.#locator.isNew(latest);
    if (wasOnTrial && blamedFile(Object(error).message)) return this.#begin(latest);
    throw error;
  }

  /** @param {Deployment} deployment */
  async #begin(deployment, isOnTrial = false) {
    const { running, serves } = this.#run(deployment, isOnTrial, (news) => this.#tell(news));
    this.#current = running;
    await serves;
    this.#goodVersion.judge(deployment);
  }

  /**
   * A call that is cut short by a change of release is sent again to the new release.
   * @type {Supervisor["call"]}
   */
  async call(method, makeData) {
    for (;;) {
      const asked = this.#serving;
      try {
        const answer = await asked.supervisor.call(method, makeData);
        if (method === "infer") this.#goodVersion.hearResult(Object(answer));
        return answer;
      } catch (error) {
        if (asked !== this.#current) continue;
        if (method === "infer") this.#goodVersion.hearError(Object(error));
        throw error;
      }
    }
  }

  /** @type {GoodVersion["withCamera"]} */
  withCamera(open) {
    return this.#goodVersion.withCamera(open);
  }

  /** @type {Supervisor["notify"]} */
  notify(method, data) {
    this.#current?.supervisor.notify(method, data);
  }

  /**
   * @param {Deployment} deployment
   * @param {boolean} isOnTrial Until it serves, a missing or wrong file then fails it, where it
   *   would otherwise make do with another plan.
   * @param {(news: News) => void} hear
   * @param {() => boolean} [hasTakenOver] Until then, it gets no frames.
   */
  #run(deployment, isOnTrial, hear, hasTakenOver = () => true) {
    this.#signal.throwIfAborted();
    const { handlers, appState, onDown } = this.#owner;
    const { base, release } = deployment;
    /** @type {Listener} */
    const listener = {
      handlers: {
        ...handlers,
        settings: (settings) => hear(["settings", settings]),
        status: (status) => hear(["status", status]),
        plan: (change) => hear(["plan", change]),
        plan_failed: (failure) => {
          hear(["plan_failed", failure]);
          if (isOnTrial && blamedFile(failure.message)) running.end(fromPlain(failure));
        },
        error: (error) => {
          hear(["error", error]);
          if (hasTakenOver()) this.#goodVersion.hearError(error);
        },
        result: (answer) => {
          if (answer.result) this.#goodVersion.hearResult(answer.result);
          return handlers.result(answer);
        },
      },
      appState: () => (hasTakenOver() ? appState() : { ...appState(), feed: null }),
      onDown,
    };
    const running = new RunningRelease(deployment, listener, this.#signal);
    // A start does not need these scripts, but `watch()` does.
    const scripts = isOnTrial ? Object.values(release.agent.parts) : [];
    const needs = [running.supervisor.ready, ...scripts.map((file) => fetchPinned(file, base))];
    const serves = Promise.all(needs).then(
      () => {
        isOnTrial = false;
      },
      (error) => {
        running.end(error);
        throw error;
      },
    );
    return { running, serves };
  }

  /** @param {News} news */
  #tell([name, detail]) {
    if (name === "settings") {
      // A config that merely lacks the key must not end the polls, or no rollback could follow.
      this.#pollMs = 1000 * (detail.pollS ?? 0) || this.#pollMs;
      this.#schedulePoll();
    }
    const handle = /** @type {(detail: News[1]) => void} */ (this.#owner.handlers[name]);
    handle(detail);
  }

  #schedulePoll() {
    if (!this.#hasStarted || this.#timer || !this.#pollMs || this.#signal.aborted) return;
    this.#timer = setTimeout(async () => {
      await this.#poll();
      this.#timer = undefined;
      this.#schedulePoll();
    }, this.#pollMs);
  }

  async #poll() {
    const changed = Object(this.#owner.appState().changes).config_poll_s;
    if ((changed === undefined ? this.rawSettings("config_poll_s") : changed) === null) return;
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
    await this.call("config_file", () => latest.configFile);
    this.#serving.deployment.configFile = latest.configFile;
    this.#goodVersion.judge(latest);
  }

  /** @param {Deployment} latest */
  async #replace(latest) {
    /** @type {News[]} */
    const held = [];
    let hasTakenOver = false;
    const hear = (/** @type {News} */ news) => (hasTakenOver ? this.#tell(news) : held.push(news));
    const previous = this.#serving;
    const isNew = latest.id !== previous.deployment.id;
    const { running, serves } = this.#run(latest, isNew, hear, () => hasTakenOver);
    await serves;
    this.#current = running;
    hasTakenOver = true;
    previous.end(new TierwiseError("stopped", "Another release took over."));
    for (const news of newsAtTakeOver(held, latest.id)) this.#tell(news);
    this.#owner.onTakeOver();
    this.#goodVersion.judge(latest);
  }

  /** @param {string} cause */
  #reportFailedUpdate(cause) {
    if (this.#signal.aborted) return;
    const message = `The config or release could not be taken up, so the last one stays. ${cause}`;
    this.#owner.handlers.error({ code: "update_failed", message });
  }
}
