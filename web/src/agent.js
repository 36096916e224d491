// The object that an app holds. It decides nothing: it carries frames in and results out.
import { TierwiseError } from "./errors.js";
import { Keeper } from "./keeper.js";
import { progressReporter } from "./progress.js";
import { locate } from "./release.js";
import { copyOf, release, snapshot, unreadable } from "./snapshot.js";

const MOST_PENDING_CALLS = 1_000;

/** @typedef {{ url: string, attributes: Record<string, string> }} Tag */
/** @typedef {Record<string, any>} Options */

/**
 * @param {Tag} tag
 * @param {Options} [options]
 */
export async function start({ url, attributes }, { onProgress, ...options } = {}) {
  const named = {
    release: options.release ?? attributes["data-release"],
    config: options.config ?? attributes["data-config"],
  };
  const deployment = await locate(named, url);
  return Agent.start(deployment, { attributes, options }, progressReporter(onProgress));
}

class Agent extends EventTarget {
  /** @type {{ state: string, plan?: object, capabilities?: object }} */
  #status = { state: "recovering" };
  #keeper;
  #lastFrameId = 0;
  #pendingCalls = 0;

  /** @param {ConstructorParameters<typeof Agent>} parameters */
  static async start(...parameters) {
    const agent = new Agent(...parameters);
    await agent.#keeper.ready;
    return agent;
  }

  /**
   * @param {import("./release.js").Deployment} deployment
   * @param {{ attributes: object, options: object }} layers
   * @param {ReturnType<typeof progressReporter>} progress
   */
  constructor(deployment, layers, progress) {
    super();
    this.#keeper = new Keeper(deployment, {
      handlers: { progress, status: (status) => this.#update(status) },
      request: () => layers,
      onDown: (error) => this.#update({ state: error ? "failed" : "recovering" }),
    });
  }

  get state() {
    return this.#status.state;
  }

  get plan() {
    return this.#status.plan;
  }

  get capabilities() {
    return this.#status.capabilities;
  }

  /** @param {unknown} source */
  async infer(source) {
    const frame = { id: ++this.#lastFrameId, timestamp: performance.now() };
    if (this.#pendingCalls === MOST_PENDING_CALLS) {
      const problem = `${MOST_PENDING_CALLS} calls of infer() are waiting. Await some first.`;
      throw new TierwiseError("busy", problem);
    }
    this.#pendingCalls++;
    let picture;
    try {
      const held = (picture = await snapshot(source));
      const result = await this.#keeper.call("infer", () => copyOf(held));
      Object.assign(result.frame, frame);
      return { ...result, latencyMs: performance.now() - frame.timestamp };
    } catch (error) {
      throw error instanceof TierwiseError ? error : unreadable(error);
    } finally {
      this.#pendingCalls--;
      release(picture);
    }
  }

  explain() {
    return this.#keeper.call("explain");
  }

  async stop() {
    this.#keeper.end(new TierwiseError("stopped", "This agent was stopped. Start another."));
    this.#update({ state: "stopped" });
  }

  /** @param {{ state: string }} change */
  #update(change) {
    const before = this.#status;
    this.#status = { ...before, ...change };
    if (change.state !== before.state) {
      this.dispatchEvent(new CustomEvent("state", { detail: { state: change.state } }));
    }
  }
}
