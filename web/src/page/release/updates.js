// What to do about a config that has been read again. It does no I/O of its own, and
// `native/service/updates.py` is its twin: tests/cases/ holds the two to the same behaviour.

/** @import { AgentToPage } from "../../shared/messages.js" */
/** @import { Deployment } from "./locator.js" */

/** A running agent cannot take these up, so a change of one starts another agent. */
const READ_AT_THE_START = ["models_url", "baseline", "remember_days"];

/**
 * @typedef {object} Actions
 * @property {() => Promise<Deployment>} fetchLatest
 * @property {(deployment: Deployment, name: string) => unknown} readSetting
 * @property {(latest: Deployment) => Promise<void>} reconfigure The running agent.
 * @property {(latest: Deployment) => Promise<void>} replace The running agent, by a new one.
 * @property {(cause: string) => void} report
 * @property {() => number} nowMs
 */

export class Updater {
  #actions;
  /** @type {string | undefined} Why the config cannot be read, for as long as that lasts. */
  #outage;
  /** @type {{ version: string, atMs: number } | undefined} The last that was read but failed. */
  #refused;

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /**
   * Each outage and each version that fails is reported once.
   * @param {Deployment} running
   * @param {number} retryAfterMs A version that failed may only have met a bad network.
   */
  async check(running, retryAfterMs) {
    const latest = await this.#fetchLatest();
    if (!latest) return;
    const version = versionOf(latest);
    const refused = this.#refused?.version === version ? this.#refused : undefined;
    if (refused && this.#actions.nowMs() - refused.atMs < retryAfterMs) return;
    try {
      if (version !== versionOf(running)) await this.#takeUp(latest, running);
      this.#refused = undefined;
    } catch (error) {
      this.#refused = { version, atMs: this.#actions.nowMs() };
      if (!refused) this.#actions.report(/** @type {Error} */ (error).message);
    }
  }

  async #fetchLatest() {
    try {
      const latest = await this.#actions.fetchLatest();
      this.#outage = undefined;
      return latest;
    } catch (error) {
      const cause = /** @type {Error} */ (error).message;
      if (cause !== this.#outage) this.#actions.report(cause);
      this.#outage = cause;
    }
  }

  /**
   * @param {Deployment} latest
   * @param {Deployment} running
   */
  #takeUp(latest, running) {
    const { readSetting, reconfigure, replace } = this.#actions;
    const startsAlike = READ_AT_THE_START.every(
      (name) => readSetting(latest, name) === readSetting(running, name),
    );
    return latest.id === running.id && startsAlike ? reconfigure(latest) : replace(latest);
  }
}

/** @param {Deployment} deployment */
function versionOf({ id, configFile }) {
  return JSON.stringify([id, configFile]);
}

/** @typedef {"settings" | "status" | "plan" | "plan_failed" | "error"} NewsName */
/** @typedef {{ [Name in NewsName]: [Name, AgentToPage[Name]["request"]] }[NewsName]} News */

/**
 * What is told when a new agent takes over, of all that it said while it was starting. Its
 * settings come first, because they begin the visit that the rest is counted in.
 * @param {News[]} held
 * @param {string} releaseId
 * @returns {News[]}
 */
export function newsAtTakeOver(held, releaseId) {
  /** @param {NewsName} wanted */
  const last = (wanted) => held.filter(([name]) => name === wanted).slice(-1);
  const failures = held.filter(([name]) => name === "plan_failed" || name === "error");
  const detail = `release ${releaseId.slice(0, 12)} took over`;
  return [...last("settings"), ...failures, ...last("status"), ...last("plan")].map((news) =>
    news[0] === "plan" ? ["plan", { ...news[1], reason: "release", detail }] : news,
  );
}
