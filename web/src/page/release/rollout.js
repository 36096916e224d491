// Runs the release that the config names. A kiosk never reloads, so the config can be polled: a
// new release starts beside the old one, and takes over only once it serves.
import { TierwiseError } from "../../shared/errors.js";
import { notebook } from "../storage.js";
import { firstGuess, rawSettings } from "../workers/head-start.js";
import { Supervisor } from "../workers/supervisor.js";
import { fetchJson } from "./locator.js";

// A release that failed may have met a bad network, so it gets another try after this many polls.
const POLLS_BEFORE_A_RETRY = 20;

/** @typedef {import("./locator.js").Deployment} Deployment */
/** @typedef {{ deployment: Deployment, supervisor: Supervisor, end: (cause: Error) => void }} Running */

export class Rollout {
  #locator;
  #owner;
  #signal;
  /** @type {Running | undefined} */
  #current;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #pollMs = 0;
  #refused = { state: "", polls: 0 };

  /**
   * @param {ReturnType<typeof import("./locator.js").locator>} locator
   * @param {Omit<import("../workers/supervisor.js").Owner, "headStart"> & { onTakeOver: () => void }} owner
   * @param {AbortSignal} signal
   */
  constructor(locator, owner, signal) {
    this.#locator = locator;
    this.#owner = owner;
    this.#signal = signal;
    signal.addEventListener("abort", () => clearTimeout(this.#timer));
  }

  get deployment() {
    return this.#current?.deployment;
  }

  /** The layers of config that came from files, as far as they were fetched. */
  get configFiles() {
    return [
      this.deployment?.release.config,
      this.deployment?.configFile ?? this.#locator.configFile(),
    ];
  }

  async start() {
    let wasRefused = false;
    const deployment = await this.#locator.latestOrLastGood((e) => (wasRefused = e.isRefusal));
    this.#signal.throwIfAborted();
    this.#current = this.#run(deployment);
    await this.#current.supervisor.ready;
    this.#locator.markGood(deployment);
    // Offline is no news, but a host that lacks the named release is. The poll says so.
    if (wasRefused) this.#poll();
  }

  /** @type {Supervisor["call"]} */
  async call(method, makeData) {
    for (;;) {
      const asked = /** @type {Running} */ (this.#current);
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
   * @param {Map<string, unknown>} [held] Gathers what a release says before it takes over.
   * @returns {Running}
   */
  #run(deployment, held) {
    const life = new AbortController();
    const isCurrent = () => !held || this.#current?.deployment === deployment;
    const { id, release, configFile } = deployment;
    const { attributes, options } = this.#owner.request();
    deployment.modelsUrl = rawSettings([release.config, configFile], { attributes, options })(
      "models_url",
    );
    const notes = notebook(id, JSON.stringify([configFile, attributes, options]), life.signal);
    const guess = firstGuess(
      release.first_guess,
      rawSettings([configFile], { attributes, options }),
    );
    /** @type {import("../../shared/channel.js").Handlers} */
    const handlers = {
      ...notes,
      json: (url) => fetchJson(new URL(url, deployment.base).href, "bad_file"),
    };
    const settings = (/** @type {any} */ values) => this.#takeSettings(values);
    for (const [name, handle] of Object.entries({ ...this.#owner.handlers, settings })) {
      handlers[name] = (data) => (isCurrent() ? handle(data) : held?.set(name, data).size);
    }
    const supervisor = new Supervisor(deployment, {
      handlers,
      request: () => ({ ...this.#owner.request(), ...(isCurrent() ? {} : { feed: null }) }),
      headStart: () => notes.headStart(guess),
      onDown: this.#owner.onDown,
    });
    const end = (/** @type {Error} */ cause) => {
      supervisor.end(cause);
      life.abort();
    };
    this.#signal.addEventListener("abort", () => end(this.#signal.reason), { signal: life.signal });
    return { deployment, supervisor, end };
  }

  /** @param {{ pollS: number | null }} settings */
  #takeSettings(settings) {
    this.#pollMs = 1000 * (settings.pollS ?? 0);
    this.#schedule();
    this.#owner.handlers.settings({ ...settings, release: this.deployment?.id });
  }

  #schedule() {
    if (this.#timer || !this.#pollMs || this.#signal.aborted) return;
    this.#timer = setTimeout(async () => {
      if (this.#pollMs) await this.#poll();
      this.#timer = undefined;
      this.#schedule();
    }, this.#pollMs);
  }

  async #poll() {
    const stateOf = (/** @type {Deployment} */ { id, configFile }) =>
      JSON.stringify([id, configFile]);
    const { deployment } = /** @type {Running} */ (this.#current);
    let state = "";
    try {
      const next = await this.#locator.latest();
      state = stateOf(next);
      if (state === stateOf(deployment) || this.#signal.aborted) return;
      if (state === this.#refused.state && ++this.#refused.polls % POLLS_BEFORE_A_RETRY) return;
      if (next.id !== deployment.id) await this.#moveTo(next);
      else {
        await this.call("config_file", () => next.configFile);
        deployment.configFile = next.configFile;
      }
      this.#locator.markGood(next);
    } catch (/** @type {any} */ error) {
      const isNews = (state || error.message) !== this.#refused.state;
      if (!isNews || this.#signal.aborted) return;
      this.#refused = { state: state || error.message, polls: 0 };
      const message = `The config could not be taken up, so the last one stays. ${error.message}`;
      this.#owner.handlers.error({ code: "update_failed", message });
    }
  }

  /** @param {Deployment} deployment */
  async #moveTo(deployment) {
    const held = new Map();
    const next = this.#run(deployment, held);
    await next.supervisor.ready.catch((error) => {
      next.end(error);
      throw error;
    });
    const previous = this.#current;
    this.#current = next;
    previous?.end(new TierwiseError("stopped", "Another release took over."));
    const detail = `release ${deployment.id.slice(0, 12)} took over`;
    this.#takeSettings(held.get("settings"));
    this.#owner.handlers.status(held.get("status"));
    this.#owner.handlers.plan({ ...held.get("plan"), reason: "release", detail });
    this.#owner.onTakeOver();
  }
}
