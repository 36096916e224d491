// What to do about a config that has been read again. It does no I/O of its own, and
// `native/service/updates.py` is its twin: tests/cases/ holds the two to the same behaviour.

/** @import { Deployment } from "../contract.js" */

/** A running agent cannot take these up, so a change of one starts another agent. */
const READ_AT_THE_START = ["models_url", "baseline", "remember_days"];

/**
 * @typedef {object} Actions
 * @property {() => Promise<Deployment>} fetchLatest
 * @property {(deployment: Deployment, name: string) => unknown} readSetting
 * @property {(latest: Deployment) => Promise<void>} reconfigure The running agent.
 * @property {(latest: Deployment) => Promise<void>} replace The running agent, by a new one.
 * @property {(url: string) => Promise<string | undefined>} stampOf A file, if its host has it.
 * @property {(cause: string) => void} report
 * @property {() => number} nowMs
 */

/**
 * A version that was read but failed, the file to blame, and its stamp before that try.
 * @typedef {{ version: string, atMs: number, file?: string, stamp?: string }} Refusal
 */

export class Updater {
  #actions;
  /** @type {string | undefined} Why the config cannot be read, for as long as that lasts. */
  #outage;
  /** @type {Refusal | undefined} */
  #refused;
  /** @type {Refusal | undefined} The last version that started well, but failed on its frames. */
  #givenUp;

  /** @param {Actions} actions */
  constructor(actions) {
    this.#actions = actions;
  }

  /**
   * Reports each outage, and each version that fails, only once. If a version failed because of a
   * file, it is tried again as soon as the host has a different file. Finding that out needs no
   * download.
   * @param {Deployment} running
   * @param {number} retryAfterMs A version that failed may only have met a bad network.
   */
  async check(running, retryAfterMs) {
    const latest = await this.#fetchLatest();
    if (!latest) return;
    const version = versionOf(latest);
    const refused = this.#refused?.version === version ? this.#refused : undefined;
    const stamp = refused?.file && (await this.#actions.stampOf(refused.file));
    const mayBeRepaired = stamp && stamp !== refused?.stamp;
    if (refused && !mayBeRepaired && this.#actions.nowMs() - refused.atMs < retryAfterMs) return;
    try {
      if (version !== versionOf(running)) await this.#takeUp(latest, running);
      this.#refused = undefined;
    } catch (error) {
      this.noteFailure(error, latest, stamp);
    }
  }

  /**
   * @param {unknown} error
   * @param {Deployment} [failed] Without it, the config or its release could not be read.
   * @param {string} [stamp] Of the file that was to blame the last time.
   */
  noteFailure(error, failed, stamp) {
    const { message: cause, url: file } = Object(error);
    const version = failed && versionOf(failed);
    const last = this.#refused;
    if (version ? version !== last?.version : cause !== this.#outage) this.#actions.report(cause);
    if (version) {
      const atMs = this.#actions.nowMs();
      this.#refused = { version, atMs, file, stamp: file === last?.file ? stamp : undefined };
    } else this.#outage = cause;
  }

  /**
   * Leaves a version whose frames fail for the last good one. If that one does not start either,
   * the failing one stays.
   * @param {Deployment} failing
   * @param {Deployment} good
   * @param {unknown} error
   */
  async goBack(failing, good, error) {
    try {
      await this.#takeUp(good, failing);
    } catch {
      return;
    }
    this.#refused = this.#givenUp; // so that a second try is not reported again
    this.noteFailure(error, failing);
    this.#givenUp = this.#refused;
  }

  async #fetchLatest() {
    try {
      const latest = await this.#actions.fetchLatest();
      this.#outage = undefined;
      return latest;
    } catch (error) {
      this.noteFailure(error);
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

/** @typedef {[name: keyof import("../../index.js").Details, detail: any]} News */

/**
 * Picks the events to pass on when a release takes over, from all that it sent while it started.
 * @param {News[]} held
 * @param {string} releaseId
 * @returns {News[]}
 */
export function newsAtTakeOver(held, releaseId) {
  const [, plan] = held.findLast(([name]) => name === "plan") ?? [];
  const detail = `release ${releaseId.slice(0, 12)} took over`;
  const errors = held.filter(([name]) => name === "error");
  return [...errors, ["plan", { ...plan, reason: "release", detail }]];
}
