// Decides where visits begin and end, and which counts become a batch. It does no I/O, and
// `native/telemetry/recorder.py` is its twin: tests/cases/ holds the two to the same behaviour.
import { LONGEST_LABEL, Visit } from "./visit.js";

/** @import { PlanChange, PlanName, Settings } from "../../shared/messages.js" */
/** @typedef {Partial<Settings> & { release?: string }} Facts A failed start knows only some. */
/** @typedef {{ visit: string, sequence: number } & Record<string, unknown>} Batch */

// A kiosk never leaves the page, but should still appear in each day's report.
const LONGEST_VISIT_MS = 86_400_000;

export class Recorder {
  #lot;
  #nowMs;
  #onBatch;
  /** @type {Facts | undefined} */
  #facts;
  #visit = new Visit();
  #visitBeganAtMs;
  /** @type {string | undefined} Reports go by the tier that the visit began with. */
  #visitTier;

  /**
   * @param {number} lot Between 0 and 1. It is sampled if this is under `telemetry_sample`.
   * @param {() => number} nowMs
   * @param {(batch: Batch) => void} onBatch
   */
  constructor(lot, nowMs, onBatch) {
    this.#lot = lot;
    this.#nowMs = nowMs;
    this.#onBatch = onBatch;
    this.#visitBeganAtMs = nowMs();
  }

  get facts() {
    return this.#facts;
  }

  /** Whether telemetry may be sent. While it may not, the counts stay in memory. */
  get maySend() {
    return this.#allows(this.#facts);
  }

  /** @param {Facts} facts */
  learn(facts) {
    const before = this.#facts;
    if (before && endsVisit(before, facts)) {
      const isAllowedNow = before.collector === facts.collector && this.#allows(facts);
      if (this.maySend || isAllowedNow) this.#makeBatch(this.#onBatch);
      this.#beginVisit(facts.tier);
    }
    this.#facts = facts;
    this.#visitTier ??= facts.tier;
  }

  /** @param {number} ms */
  started(ms) {
    this.#count((visit) => visit.countStartup(ms));
  }

  /** @param {unknown} code */
  failedToStart(code) {
    this.#visit.hasFailed = true;
    this.incident("error", code);
  }

  /** @param {import("./visit.js").Served} result */
  frame(result) {
    const { collector, budgetMs } = this.#facts ?? {};
    if (collector && budgetMs) this.#count((visit) => visit.countFrame(result, budgetMs));
  }

  /**
   * @param {string} kind
   * @param {unknown} code
   * @param {PlanName | null} [plan]
   */
  incident(kind, code, plan) {
    this.#count((visit) => visit.countIncident(kind, code, plan));
  }

  /** @param {Pick<PlanChange, "reason" | "previous">} change */
  planChanged({ reason, previous }) {
    if (reason !== "start") this.incident("plan_change", reason, previous);
    if (reason === "overrun" && this.#visit.giveUp(previous)) {
      this.incident("gave_up", reason, previous);
    }
  }

  /** @param {(batch: Batch) => void} [onBatch] In place of the usual one. */
  flush(onBatch = this.#onBatch) {
    if (this.maySend) this.#makeBatch(onBatch);
  }

  /** @param {(visit: Visit) => void} add */
  #count(add) {
    if (this.#nowMs() - this.#visitBeganAtMs > LONGEST_VISIT_MS) {
      this.flush();
      this.#beginVisit(this.#facts?.tier);
    }
    add(this.#visit);
    if (this.#visit.isFull) this.flush();
  }

  /** @param {string} [tier] */
  #beginVisit(tier) {
    this.#visit = new Visit();
    this.#visitBeganAtMs = this.#nowMs();
    this.#visitTier = tier;
  }

  /** @param {Facts} [facts] */
  #allows({ collector, consent, sample = 1 } = {}) {
    return Boolean(collector && consent) && this.#lot < sample;
  }

  /** @param {(batch: Batch) => void} onBatch */
  #makeBatch(onBatch) {
    const { release = "", cohort, browser, deviceId, device } = this.#facts ?? {};
    const labels = {
      release,
      tier: label(this.#visitTier ?? "unknown"),
      cohort: label(cohort),
      browser: label(browser ?? "unknown"),
      device_id: label(deviceId),
      device,
    };
    const counts = this.#visit.takeCounts();
    if (counts) onBatch({ format: 2, ...labels, ...counts });
  }
}

/**
 * A visit belongs to one release, one cohort and one collector.
 * @param {Facts} before
 * @param {Facts} after
 */
function endsVisit(before, after) {
  /** @param {"release" | "cohort" | "collector"} key */
  const changes = (key) => (before[key] ?? "") !== (after[key] ?? "");
  return changes("release") || changes("cohort") || (!!before.collector && changes("collector"));
}

/**
 * The collector refuses a whole batch for one label that is long or has control characters.
 * @param {unknown} text
 */
function label(text) {
  const characters = [...String(text ?? "").replace(/\p{C}/gu, "")];
  return characters.slice(0, LONGEST_LABEL).join("");
}
