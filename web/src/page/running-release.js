// A release's workers, and what it remembers between visits.
import { fromPlain } from "../shared/errors.js";
import { fetchPinned } from "../shared/files.js";
import { fetchJson } from "../shared/json.js";
import { rawSettings } from "./raw-settings.js";
import { firstGuess } from "./workers/head-start.js";
import { ReleaseMemory } from "./workers/memory.js";
import { Supervisor } from "./workers/supervisor.js";

/** @import * as Contract from "../loader/contract.js" */
/** @import { Handlers } from "../shared/channel.js" */
/** @import { AgentFiles, AgentToPage, AppState } from "../shared/messages.js" */

/**
 * @typedef {object} Release What the page reads of one.
 * @property {AgentFiles} agent
 * @property {Record<string, { output: { layout?: string | null } }>} models
 * @property {unknown} config
 * @property {import("./workers/head-start.js").Guess[]} guesses
 * @property {unknown} [script]
 * @property {Record<string, { skeleton: import("../index.js").Skeleton }>} [anatomy]
 */
/** @typedef {Contract.Deployment & { release: Release, modelsUrl?: string }} Deployment */
/** @typedef {"settings" | "status" | "plan" | "plan_failed" | "error" | "progress"} News */
/**
 * @typedef {object} Listener
 * @property {Handlers<Pick<AgentToPage, News | "next_frame" | "result" | "keep">>} handlers
 * @property {() => AppState} appState
 * @property {(error?: Error) => void} onDown With an error, the restart has failed too.
 */

export class RunningRelease {
  #supervisor;

  /**
   * @param {Contract.Deployment} given
   * @param {Contract.Order} order
   * @param {Listener} listener
   * @param {AbortSignal} signal Aborts when the release stops.
   */
  constructor(given, { ahead, isOnTrial }, { handlers, appState, onDown }, signal) {
    const deployment = /** @type {Deployment} */ (given);
    const { id, base, release, configFile } = deployment;
    const { attributes, options } = appState();
    const layers = { attributes, options };
    const modelsUrl = rawSettings([release.config, configFile], layers)("models_url");
    /** @type {Deployment} */
    this.deployment = { ...deployment, modelsUrl: modelsUrl ? `${modelsUrl}` : undefined };
    const configText = JSON.stringify([configFile, attributes, options]);
    const memory = new ReleaseMemory(id, configText, signal);
    const guess = firstGuess(release.guesses, rawSettings([configFile], layers));
    this.#supervisor = new Supervisor(this.deployment, {
      handlers: {
        ...handlers,
        plan_failed: (failure) => {
          handlers.plan_failed(failure);
          if (isOnTrial && failure.url) this.#supervisor.end(fromPlain(failure));
        },
        recall: () => memory.recall(),
        remember: (findings) => memory.remember(findings),
        attempt: (plan) => memory.markAttempt(plan),
        serving: (plan) => memory.markServing(plan),
        json: (url) => fetchJson(new URL(url, base).href, "bad_file"),
      },
      headStart: () => memory.beginHeadStart(guess),
      appState,
      onDown,
      ahead,
    });
    signal.addEventListener("abort", () => this.#supervisor.end(signal.reason));
    // A start does not need these scripts, but the app may.
    const parts = isOnTrial ? Object.values(release.agent.parts) : [];
    const needs = [this.#supervisor.ready, ...parts.map((file) => fetchPinned(file, base))];
    this.ready = Promise.all(needs).then(() => (isOnTrial = false));
  }

  /** @type {Supervisor["call"]} */
  call(method, makeData) {
    return this.#supervisor.call(method, makeData);
  }

  /** @type {Supervisor["notify"]} */
  notify(method, data) {
    return this.#supervisor.notify(method, data);
  }
}
