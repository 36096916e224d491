// Counts one visit's frames and incidents: timings, counts and codes, and never pixels,
// predictions or messages. `native/telemetry/visit.py` is its twin.
import { hex } from "../../shared/files.js";
import { Buckets, bucketOf, increment } from "./histogram.js";
import { Pipelines } from "./pipelines.js";

/** @import { PlanName, Timings } from "../../shared/messages.js" */
/** @import { Histogram } from "./histogram.js" */
/** @import { Staged } from "./pipelines.js" */
/** @typedef {Staged & { plan: PlanName, timings: Timings, frame: { dropped?: number } }} Served */
/**
 * @typedef {object} Frames Those of one plan, under one budget.
 * @property {Partial<PlanName>} plan
 * @property {number} budget_ms
 * @property {Record<string, Histogram>} stages The steps of a frame, which format 1 calls stages.
 * @property {number} late
 * @property {number} dropped
 */
/** @typedef {{ kind: string, reason: string, plan: Partial<PlanName>, count: number }} Incident */

const STEPS = /** @type {const} */ (["preprocess", "run", "decode", "decide"]);
// These keep a batch under the 64 KiB that beacons share, and within the collector's limits.
const PLANS_OF_A_FULL_BATCH = 4;
const MOST_PLANS = 32;
const MOST_INCIDENTS = 32;
const MOST_FRAMES = 20_000;
const MOST_OF_A_COUNT = 100_000;
export const LONGEST_LABEL = 64;

export class Visit {
  hasFailed = false;
  #id = hex(crypto.getRandomValues(new Uint8Array(16)));
  #sequence = 0;

  // The whole visit so far.
  #frameCount = 0;
  #lateCount = 0;
  /** @type {Histogram} */
  #latencies = {};
  /** @type {Record<string, number>} */
  #framesByPlan = {};
  /** @type {Set<string>} */
  #plansGivenUp = new Set();

  // What the next batch will hold.
  /** @type {number | undefined} */
  #startupBucket;
  #unsentFrameCount = 0;
  /** @type {Map<string, Frames>} */
  #frames = new Map();
  /** @type {Map<string, Incident>} */
  #incidents = new Map();
  #buckets = new Buckets();
  #pipelines = new Pipelines(this.#buckets);

  /** A full visit goes on counting only as far as one batch can hold. */
  get isFull() {
    return (
      this.#frames.size >= PLANS_OF_A_FULL_BATCH ||
      this.#incidents.size >= MOST_INCIDENTS ||
      this.#unsentFrameCount >= MOST_FRAMES ||
      this.#buckets.areFull
    );
  }

  /** @param {number} ms */
  countStartup(ms) {
    this.#startupBucket = bucketOf(ms);
  }

  /**
   * @param {Served} result
   * @param {number} budgetMs
   */
  countFrame(result, budgetMs) {
    const { plan, latencyMs, timings, frame, carried } = result;
    const key = keyOf(plan);
    const framesKey = key + budgetMs;
    const hasRoom = this.#frames.has(framesKey) || this.#frames.size < MOST_PLANS;
    if (!hasRoom || this.#unsentFrameCount >= MOST_FRAMES || this.#buckets.areFull) return;
    const frames = this.#frames.get(framesKey) ?? noFrames(key, budgetMs);
    this.#frames.set(framesKey, frames);
    const late = latencyMs > budgetMs ? 1 : 0;
    frames.dropped = Math.min(frames.dropped + (frame.dropped ?? 0), MOST_OF_A_COUNT);
    increment(this.#framesByPlan, key);
    this.#unsentFrameCount++;
    this.#pipelines.count(key, result, late > 0);
    if (carried?.length) return; // it skipped work, so it would flatter the p95
    frames.late += late;
    this.#buckets.add(frames.stages.total, latencyMs);
    for (const step of STEPS) this.#buckets.add(frames.stages[step], timings[`${step}Ms`]);
    increment(this.#latencies, bucketOf(latencyMs));
    this.#lateCount += late;
    this.#frameCount++;
  }

  /**
   * @param {string} kind
   * @param {unknown} code
   * @param {PlanName | null} [plan]
   */
  countIncident(kind, code, plan) {
    const reason = typeof code === "string" && /^[a-z_]{1,32}$/.test(code) ? code : "internal";
    const key = `${kind} ${reason} ${keyOf(plan)}`;
    if (!this.#incidents.has(key) && this.#incidents.size >= MOST_INCIDENTS) return;
    const count = Math.min((this.#incidents.get(key)?.count ?? 0) + 1, MOST_OF_A_COUNT);
    this.#incidents.set(key, { kind, reason, plan: JSON.parse(keyOf(plan)), count });
  }

  /**
   * Returns whether this is the first time that the visit gives the plan up.
   * @param {PlanName | null} plan
   */
  giveUp(plan) {
    const isFirst = !this.#plansGivenUp.has(keyOf(plan));
    this.#plansGivenUp.add(keyOf(plan));
    return isFirst;
  }

  /** What has happened since the last call, if anything has. */
  takeCounts() {
    if (!this.#frames.size && !this.#incidents.size && this.#startupBucket === undefined) return;
    const counts = {
      visit: this.#id,
      sequence: this.#sequence++,
      startup_bucket: this.#startupBucket,
      summary: this.#summary(),
      frames: [...this.#frames.values()],
      incidents: [...this.#incidents.values()],
      pipelines: this.#pipelines.toPlain(),
    };
    this.#startupBucket = undefined;
    this.#unsentFrameCount = 0;
    this.#frames.clear();
    this.#incidents.clear();
    this.#buckets = new Buckets();
    this.#pipelines = new Pipelines(this.#buckets);
    return counts;
  }

  #summary() {
    const byUse = Object.entries(this.#framesByPlan).sort(([, a], [, b]) => b - a);
    const mainPlan = byUse[0]?.[0] ?? keyOf(null);
    return {
      plan: JSON.parse(mainPlan),
      p95_bucket: this.#p95Bucket(),
      within_budget: 100 * this.#lateCount <= 5 * this.#frameCount,
      gave_up: this.#plansGivenUp.has(mainPlan),
      failed: this.hasFailed,
    };
  }

  #p95Bucket() {
    const buckets = Object.keys(this.#latencies).map(Number);
    let framesSoFar = 0;
    for (const bucket of buckets.sort((a, b) => a - b)) {
      framesSoFar += this.#latencies[bucket];
      if (100 * framesSoFar >= 95 * this.#frameCount) return bucket;
    }
  }
}

/** @param {PlanName | null} [plan] */
function keyOf(plan) {
  const named = plan ? { ...plan, variant: plan.variant.slice(0, LONGEST_LABEL) } : {};
  return JSON.stringify(named, ["variant", "backend", "threads"]);
}

/**
 * @param {string} planKey
 * @param {number} budgetMs
 * @returns {Frames}
 */
function noFrames(planKey, budgetMs) {
  const stages = Object.fromEntries(["total", ...STEPS].map((step) => [step, {}]));
  return { plan: JSON.parse(planKey), budget_ms: budgetMs, stages, late: 0, dropped: 0 };
}
