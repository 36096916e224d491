// Keeps an agent worker alive: when one dies, another takes over, unanswered calls included.
import { WorkerGroup } from "./worker-group.js";

const MOST_RETRIES_OF_A_CALL = 2;
const FIRST_PAUSE_MS = 1_000;
const LONGEST_PAUSE_MS = 30_000;

/**
 * @typedef {object} Owner
 * @property {import("../../shared/channel.js").Handlers} handlers
 * @property {() => any} request What a new worker needs to carry on.
 * @property {() => import("./head-start.js").HeadStart | undefined} headStart
 * @property {(error?: Error) => void} onDown With an error, the restart has failed too.
 */

export class Supervisor {
  #deployment;
  #owner;
  /** @type {WorkerGroup | undefined} */
  #workers;
  /** @type {string[]} */
  #hungSteps = [];
  /** @type {Error | undefined} */
  #endedBy;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;

  /**
   * @param {import("../release/locator.js").Deployment} deployment
   * @param {Owner} owner
   */
  constructor(deployment, owner) {
    this.#deployment = deployment;
    this.#owner = owner;
    this.ready = this.#launch();
  }

  /**
   * @param {string} method
   * @param {() => unknown} [makeData] Called for each try, since sending can use the data up.
   */
  async call(method, makeData) {
    for (let retries = 0; ; retries++) {
      const workers = await this.ready;
      try {
        return await workers.channel.call(method, await makeData?.());
      } catch (error) {
        if (!died(error) || retries === MOST_RETRIES_OF_A_CALL) throw error;
      }
    }
  }

  /**
   * @param {string} method
   * @param {unknown} [data]
   */
  notify(method, data) {
    this.ready.then(({ channel }) => channel.notify(method, data)).catch(() => {});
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
    let serving = false;
    const hungBefore = this.#hungSteps.length;
    const workers = new WorkerGroup(this.#deployment, this.#owner.handlers, (step) => {
      if (step && !this.#hungSteps.includes(step)) this.#hungSteps.push(step);
      if (serving) this.#restart(FIRST_PAUSE_MS);
    });
    this.#workers = workers;
    try {
      await workers.start(
        () => ({ ...this.#owner.request(), hungSteps: this.#hungSteps }),
        this.#owner.headStart(),
      );
      serving = true;
      return workers;
    } catch (error) {
      workers.end(/** @type {Error} */ (error));
      // The next worker will leave out the step that hung this one.
      if (this.#hungSteps.length > hungBefore && !this.#endedBy) return this.#launch();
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

/** @param {any} error */
function died(error) {
  return error?.code === "agent_died";
}
