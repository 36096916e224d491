// Keeps an agent worker alive: when one dies, another takes over, unanswered calls included.
import { isOurs } from "../../shared/errors.js";
import { WorkerGroup } from "./worker-group.js";

/** @import { CallOf, ReplyOf, RequestOf } from "../../shared/channel.js" */
/** @import { AppState, HeadStart, PageToAgent } from "../../shared/messages.js" */
/** @import { Deployment } from "../running-release.js" */

const MOST_RETRIES_OF_A_CALL = 2;
// After such a death, Python announces even its quick runs, so that a second one names its cause.
const UNANNOUNCED = "unannounced";
const FIRST_PAUSE_MS = 1_000;
const LONGEST_PAUSE_MS = 30_000;

/**
 * @typedef {object} Owner
 * @property {import("./worker-group.js").GroupHandlers} handlers
 * @property {() => AppState} appState What a new worker needs to carry on.
 * @property {import("../../loader/contract.js").Order["ahead"]} ahead
 * @property {() => HeadStart | undefined} headStart
 * @property {(error?: Error) => void} onDown With an error, the restart has failed too.
 */
/**
 * @template {keyof PageToAgent} Method
 * @typedef {RequestOf<PageToAgent[Method]>} Request
 */

export class Supervisor {
  #deployment;
  #owner;
  /** @type {WorkerGroup | undefined} */
  #workers;
  /** @type {string[]} A new worker leaves out the steps that hung the earlier ones. */
  #hungSteps = [];
  /** @type {Error | undefined} */
  #endedBy;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;

  /**
   * @param {Deployment} deployment
   * @param {Owner} owner
   */
  constructor(deployment, owner) {
    this.#deployment = deployment;
    this.#owner = owner;
    this.ready = this.#launch();
  }

  /**
   * @template {CallOf<PageToAgent>} Method
   * @param {Method} method
   * @param {() => Request<Method> | Promise<Request<Method>>} makeData Called for each try, since
   *   sending can use the data up.
   * @returns {Promise<ReplyOf<PageToAgent[Method]>>}
   */
  async call(method, makeData) {
    for (let retries = 0; ; retries++) {
      const { channel } = await this.ready;
      try {
        return await channel.call(method, await makeData());
      } catch (error) {
        const hasDied = isOurs(error) && error.code === "agent_died";
        if (!hasDied || retries === MOST_RETRIES_OF_A_CALL) throw error;
      }
    }
  }

  /**
   * It rejects only if the data cannot be sent.
   * @template {keyof PageToAgent} Method
   * @param {Method} method
   * @param {Request<Method>} data
   */
  notify(method, data) {
    return this.ready.then(
      ({ channel }) => channel.notify(method, data),
      () => {},
    );
  }

  /** @param {Error} cause */
  end(cause) {
    this.#endedBy = cause;
    clearTimeout(this.#retry);
    this.#workers?.end(cause);
    this.ready = Promise.reject(cause);
    this.ready.catch(() => {});
  }

  /** @returns {Promise<WorkerGroup>} */
  async #launch() {
    let isServing = false;
    const hungBefore = this.#hungSteps.length;
    const workers = new WorkerGroup(this.#deployment, this.#owner, (step) => {
      if (isServing) step ??= UNANNOUNCED;
      if (step && !this.#hungSteps.includes(step)) this.#hungSteps.push(step);
      if (isServing) this.#restart(FIRST_PAUSE_MS);
    });
    this.#workers = workers;
    try {
      await workers.start(() => this.#owner.appState(), this.#hungSteps, this.#owner.headStart());
      isServing = true;
      return workers;
    } catch (error) {
      workers.end(/** @type {Error} */ (error));
      const hasLearned = this.#hungSteps.length > hungBefore;
      if (hasLearned && !this.#endedBy) return this.#launch();
      throw this.#endedBy ?? error;
    }
  }

  /** @param {number} pauseMs Before the next try, should this one fail. */
  #restart(pauseMs) {
    this.ready = this.#launch();
    this.ready.catch((error) => {
      if (this.#endedBy) return;
      const longer = Math.min(2 * pauseMs, LONGEST_PAUSE_MS);
      this.#retry = setTimeout(() => this.#restart(longer), pauseMs);
      this.#owner.onDown(error);
    });
    this.#owner.onDown();
  }
}
