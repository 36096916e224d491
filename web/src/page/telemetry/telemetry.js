// Joins the recorder to the page: its timers, its closing, and the app's veto. Telemetry lives in
// the page because the last seconds must leave while the page closes.
import { Recorder } from "./recorder.js";
import { Sender } from "./sender.js";

/** @import { StartOptions } from "../../index.js" */
/** @import { Batch, Facts } from "./recorder.js" */

const USUAL_INTERVAL_S = 30;

export class Telemetry {
  #veto;
  #isMuted;
  #recorder = new Recorder(
    Math.random(),
    () => Date.now(),
    (batch) => this.#queue(batch, false),
  );
  /** @type {Sender | undefined} */
  #sender;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;

  /**
   * @param {StartOptions["onTelemetry"]} veto
   * @param {AbortSignal} signal Aborts when the agent stops.
   * @param {boolean} [isMuted] Until `serve()`.
   */
  constructor(veto, signal, isMuted) {
    this.#isMuted = isMuted;
    this.#veto = veto;
    addEventListener("pagehide", () => this.leave(), { signal });
    document.addEventListener("visibilitychange", () => document.hidden && this.leave(), {
      signal,
    });
    addEventListener("online", () => this.#sender?.sendNow(), { signal });
  }

  /** @param {Facts} facts */
  learn(facts) {
    const lastCollector = this.#recorder.facts?.collector;
    this.#recorder.learn(facts); // first, since a visit that it ends belongs to the last collector
    if (facts.collector !== lastCollector) {
      if (this.#sender) this.#sender.outbox.isOpen = false;
      this.#sender = facts.collector ? new Sender(facts.collector, this.#veto) : undefined;
    }
    if (!this.#sender) return;
    this.#sender.outbox.isOpen = this.#recorder.maySend;
    this.#sender.sendNow();
    this.#scheduleFlush();
  }

  /** @param {(recorder: Recorder) => void} add Whatever it counts leaves with the next batch. */
  record(add) {
    add(this.#recorder);
    this.#scheduleFlush();
  }

  /** @param {number} [startupMs] Without it, the release has taken over from another. */
  serve(startupMs) {
    this.#isMuted = false;
    if (startupMs) this.record((recorder) => recorder.started(startupMs));
    else this.record((recorder) => recorder.incident("plan_change", "release"));
  }

  /** @param {{ code: string }} error */
  failedToStart({ code }) {
    if (!this.#recorder.facts) return false;
    this.#recorder.failedToStart(code);
    this.leave();
    return true;
  }

  /** Sends what there is in a way that outlives the page. */
  leave() {
    this.#flush(true);
  }

  /** @param {boolean} isLeaving */
  #flush(isLeaving) {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    this.#recorder.flush((batch) => this.#queue(batch, isLeaving));
  }

  #scheduleFlush() {
    if (!this.#sender) return;
    const intervalS = this.#recorder.facts?.intervalS ?? USUAL_INTERVAL_S;
    this.#timer ??= setTimeout(() => this.#flush(false), 1000 * intervalS);
  }

  /**
   * @param {Batch} batch
   * @param {boolean} isLeaving
   */
  #queue(batch, isLeaving) {
    if (!this.#isMuted) this.#sender?.add(batch, isLeaving);
  }
}
