// Runs the release that the config names. A kiosk never reloads, so the config can be polled: a
// new release starts beside the old one, and takes over only once it serves.
import { TierwiseError } from "../../shared/errors.js";
import { rawSettings } from "../raw-settings.js";
import { RunningRelease } from "./running-release.js";
import { newsAtTakeOver, Updater } from "./updates.js";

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
  /** @type {RunningRelease | undefined} */
  #current;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #pollMs = 0;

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
      report: (cause) => this.#reportFailedUpdate(cause),
      nowMs: () => performance.now(),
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

  async start() {
    const { deployment, wasRefused } = await this.#locator.latestOrLastGood();
    this.#current = this.#run(deployment, (news) => this.#tell(news));
    await this.#current.supervisor.ready;
    this.#locator.markGood(deployment);
    // Offline is no news, but a host that lacks the named release is. The poll says so.
    if (wasRefused) this.#poll();
  }

  /**
   * A call that a change of release cuts short goes to the new one.
   * @type {Supervisor["call"]}
   */
  async call(method, makeData) {
    for (;;) {
      const asked = this.#serving;
      try {
        return await asked.supervisor.call(method, makeData);
      } catch (error) {
        if (asked === this.#current) throw error;
      }
    }
  }

  /** @type {Supervisor["notify"]} */
  notify(method, data) {
    this.#current?.supervisor.notify(method, data);
  }

  /**
   * @param {Deployment} deployment
   * @param {(news: News) => void} hear
   * @param {() => boolean} [hasTakenOver] Until then, it gets no frames.
   */
  #run(deployment, hear, hasTakenOver = () => true) {
    this.#signal.throwIfAborted();
    const { handlers, appState, onDown } = this.#owner;
    /** @type {Listener} */
    const listener = {
      handlers: {
        ...handlers,
        settings: (settings) => hear(["settings", settings]),
        status: (status) => hear(["status", status]),
        plan: (change) => hear(["plan", change]),
        plan_failed: (failure) => hear(["plan_failed", failure]),
        error: (error) => hear(["error", error]),
      },
      appState: () => (hasTakenOver() ? appState() : { ...appState(), feed: null }),
      onDown,
    };
    return new RunningRelease(deployment, listener, this.#signal);
  }

  /** @param {News} news */
  #tell([name, detail]) {
    if (name === "settings") {
      this.#pollMs = 1000 * (detail.pollS ?? 0);
      this.#schedulePoll();
    }
    const handle = /** @type {(detail: News[1]) => void} */ (this.#owner.handlers[name]);
    handle(detail);
  }

  #schedulePoll() {
    if (this.#timer || !this.#pollMs || this.#signal.aborted) return;
    this.#timer = setTimeout(async () => {
      if (this.#pollMs) await this.#poll();
      this.#timer = undefined;
      this.#schedulePoll();
    }, this.#pollMs);
  }

  #poll() {
    return this.#updater.check(this.#serving.deployment, POLLS_BEFORE_A_RETRY * this.#pollMs);
  }

  /** @param {Deployment} latest */
  async #reconfigure(latest) {
    await this.call("config_file", () => latest.configFile);
    this.#serving.deployment.configFile = latest.configFile;
    this.#locator.markGood(latest);
  }

  /** @param {Deployment} latest */
  async #replace(latest) {
    /** @type {News[]} */
    const held = [];
    let hasTakenOver = false;
    const hear = (/** @type {News} */ news) => (hasTakenOver ? this.#tell(news) : held.push(news));
    const next = this.#run(latest, hear, () => hasTakenOver);
    await next.supervisor.ready.catch((error) => {
      next.end(error);
      throw error;
    });
    const previous = this.#serving;
    this.#current = next;
    hasTakenOver = true;
    previous.end(new TierwiseError("stopped", "Another release took over."));
    for (const news of newsAtTakeOver(held, latest.id)) this.#tell(news);
    this.#owner.onTakeOver();
    this.#locator.markGood(latest);
  }

  /** @param {string} cause */
  #reportFailedUpdate(cause) {
    if (this.#signal.aborted) return;
    const message = `The config could not be taken up, so the last one stays. ${cause}`;
    this.#owner.handlers.error({ code: "update_failed", message });
  }
}
