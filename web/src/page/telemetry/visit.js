// Counts one visit's frames and incidents: timings, counts and codes, and never pixels,
// predictions or messages. `native/telemetry/visit.py` is its twin.
import { hex } from "../../shared/files.js";

/** @import { PlanName, Timings } from "../../shared/messages.js" */
/** @typedef {Record<number, number>} Histogram */
/** @typedef {{ plan: PlanName, latencyMs: number, timings: Timings, frame: { dropped?: number } }} Served */
/**
 * @typedef {object} Frames Those of one plan.
 * @property {Partial<PlanName>} plan
 * @property {number} budget_ms
 * @property {Record<string, Histogram>} stages
 * @property {number} late
 * @property {number} dropped
 */
/** @typedef {{ kind: string, reason: string, plan: Partial<PlanName>, count: number }} Incident */

const STAGES = /** @type {const} */ (["preprocess", "run", "decode", "decide"]);
// The buckets of `formats/histogram.py`.
const BUCKETS_PER_DOUBLING = 32;
const LOWEST_BUCKET = -128;
const HIGHEST_BUCKET = 704;
// These keep a batch under the 64 KiB that beacons share, and within the collector's limits.
const PLANS_OF_A_FULL_BATCH = 4;
const MOST_PLANS = 32;
const MOST_INCIDENTS = 32;
const MOST_FRAMES = 20_000;
export const MOST_OF_A_COUNT = 100_000;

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

  /** A full visit goes on counting only as far as one batch can hold. */
  get isFull() {
    return (
      this.#frames.size >= PLANS_OF_A_FULL_BATCH ||
      this.#incidents.size >= MOST_INCIDENTS ||
      this.#unsentFrameCount >= MOST_FRAMES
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
  countFrame({ plan, latencyMs, timings, frame }, budgetMs) {
    const key = keyOf(plan);
    const hasRoom = this.#frames.has(key) || this.#frames.size < MOST_PLANS;
    if (!hasRoom || this.#unsentFrameCount >= MOST_FRAMES) return;
    const frames = this.#frames.get(key) ?? noFrames(key);
    this.#frames.set(key, frames);
    const late = latencyMs > budgetMs ? 1 : 0;
    frames.budget_ms = budgetMs;
    frames.late += late;
    frames.dropped = Math.min(frames.dropped + (frame.dropped ?? 0), MOST_OF_A_COUNT);
    increment(frames.stages.total, bucketOf(latencyMs));
    for (const stage of STAGES) increment(frames.stages[stage], bucketOf(timings[`${stage}Ms`]));
    increment(this.#latencies, bucketOf(latencyMs));
    increment(this.#framesByPlan, key);
    this.#lateCount += late;
    this.#frameCount++;
    this.#unsentFrameCount++;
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

  /** What has happened since the last batch, if anything has. */
  takeCounts() {
    if (!this.#frames.size && !this.#incidents.size && this.#startupBucket === undefined) return;
    const counts = {
      visit: this.#id,
      sequence: this.#sequence++,
      startup_bucket: this.#startupBucket,
      summary: this.#summary(),
      frames: [...this.#frames.values()],
      incidents: [...this.#incidents.values()],
    };
    this.#startupBucket = undefined;
    this.#unsentFrameCount = 0;
    this.#frames.clear();
    this.#incidents.clear();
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

/** @param {number} ms */
function bucketOf(ms) {
  const bucket = Math.ceil(BUCKETS_PER_DOUBLING * Math.log2(Math.max(ms, 0)));
  return Math.min(Math.max(bucket, LOWEST_BUCKET), HIGHEST_BUCKET);
}

/** @param {PlanName | null} [plan] */
function keyOf(plan) {
  return JSON.stringify(plan ?? {}, ["variant", "backend", "threads"]);
}

/**
 * @param {string} planKey
 * @returns {Frames}
 */
function noFrames(planKey) {
  const stages = Object.fromEntries(["total", ...STAGES].map((stage) => [stage, {}]));
  return { plan: JSON.parse(planKey), budget_ms: 0, stages, late: 0, dropped: 0 };
}

/**
 * @param {Record<string | number, number>} counts
 * @param {string | number} key
 */
function increment(counts, key) {
  counts[key] = (counts[key] ?? 0) + 1;
}
