// Counts what the app saw. It lives in the page because the last seconds must leave while the
// page closes, and because a start that fails before Python must be heard of too. It holds
// timings, counts and codes: never pixels, predictions or messages.
import { hex } from "../../shared/files.js";
import { Outbox } from "./outbox.js";

const STAGES = ["preprocess", "run", "decode", "decide"];
// These keep a batch under the 64 KiB that beacons share, and within the collector's limits.
const MOST_PLANS = 4;
const MOST_INCIDENTS = 32;
const MOST_FRAMES = 20_000;
// A kiosk never leaves, and each day's report should have it.
const LONGEST_VISIT_MS = 86_400_000;

/** @typedef {Record<number, number>} Histogram */
/** @typedef {{ variant?: string, backend?: string, threads?: number }} Plan */

/** The buckets of `core/histogram.py`. */
const bucketOf = (/** @type {number} */ ms) =>
  Math.min(Math.max(Math.ceil(32 * Math.log2(Math.max(ms, 0))), -128), 704);
const label = (/** @type {unknown} */ text) =>
  [...String(text ?? "").replace(/\p{C}/gu, "")].slice(0, 64).join("");
/** @param {Plan} [plan] */
const keyOf = (plan) => JSON.stringify(plan ?? {}, ["variant", "backend", "threads"]);

/**
 * @param {Record<string | number, number>} counts
 * @param {string | number} key
 */
function count(counts, key) {
  counts[key] = (counts[key] ?? 0) + 1;
}

export class Telemetry {
  /** @type {any} The config's telemetry settings, and what is known of the visit. */
  #facts = {};
  #veto;
  #lot = Math.random();
  /** @type {Outbox | undefined} */
  #outbox;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #visit = newVisit();
  #unsent = newBatch();

  /**
   * @param {((batch: object) => unknown) | undefined} veto
   * @param {AbortSignal} signal
   */
  constructor(veto, signal) {
    this.#veto = veto;
    const leave = () => this.flush(true);
    addEventListener("pagehide", leave, { signal });
    document.addEventListener("visibilitychange", () => document.hidden && leave(), { signal });
    addEventListener("online", () => this.#outbox?.send(), { signal });
  }

  /** @param {any} facts */
  learn(facts) {
    const before = this.#facts;
    const changes = (/** @type {string} */ key) =>
      key in facts && (facts[key] ?? "") !== (before[key] ?? "");
    // A visit belongs to one release and one cohort.
    if (before.tier && (changes("release") || changes("cohort"))) {
      this.flush();
      this.#visit = newVisit();
    }
    // Reports go by the tier that the visit began with.
    const {
      collector,
      sample = 1,
      consent = true,
    } = (this.#facts = { ...before, ...facts, tier: before.tier ?? facts.tier });
    if (this.#outbox && collector !== before.collector) this.#outbox.isOpen = false;
    if (collector !== before.collector)
      this.#outbox = collector ? new Outbox(String(collector)) : undefined;
    if (!this.#outbox) return;
    this.#outbox.isOpen = consent === true && this.#lot < sample;
    this.#outbox.send();
    this.#schedule();
  }

  /** @param {number} ms */
  started(ms) {
    this.#unsent.startup = bucketOf(ms);
    this.#schedule();
  }

  /**
   * @param {{ code?: string }} error
   * @param {object} early Settings to use if Python never got to read them.
   */
  failedToStart(error, early) {
    if (!this.#facts.tier) this.learn(early);
    this.#visit.failed = true;
    this.incident("error", error.code);
  }

  /** @param {any} result */
  frame({ plan, latencyMs, timings, frame }) {
    if (!this.#outbox) return;
    const { budgetMs } = this.#facts;
    const key = keyOf(plan);
    const isLate = latencyMs > budgetMs;
    if (!(key in this.#unsent.frames) && Object.keys(this.#unsent.frames).length >= MOST_PLANS)
      this.flush();
    const part = (this.#unsent.frames[key] ??= {
      plan: JSON.parse(key),
      stages: {},
      late: 0,
      dropped: 0,
    });
    if (this.#unsent.count >= MOST_FRAMES) return; // only while consent is awaited
    part.budget_ms = budgetMs;
    part.late += +isLate;
    part.dropped = Math.min(part.dropped + (frame.dropped ?? 0), 100_000);
    count((part.stages.total ??= {}), bucketOf(latencyMs));
    for (const stage of STAGES) count((part.stages[stage] ??= {}), bucketOf(timings[`${stage}Ms`]));
    count(this.#visit.latencies, bucketOf(latencyMs));
    count(this.#visit.framesByPlan, key);
    this.#visit.frames++;
    this.#visit.late += +isLate;
    if (++this.#unsent.count === MOST_FRAMES) this.flush();
    this.#schedule();
  }

  /**
   * @param {string} kind
   * @param {any} code
   * @param {Plan} [plan]
   */
  incident(kind, code, plan) {
    const reason = /^[a-z_]{1,32}$/.test(code ?? "") ? code : "internal";
    const key = JSON.stringify({ kind, reason, plan: JSON.parse(keyOf(plan)) });
    if (Object.keys(this.#unsent.incidents).length >= MOST_INCIDENTS) this.flush();
    if (Object.keys(this.#unsent.incidents).length < MOST_INCIDENTS)
      count(this.#unsent.incidents, key);
    this.#schedule();
  }

  /** @param {{ reason: string, previous?: Plan }} change */
  planChanged({ reason, previous }) {
    if (reason !== "start") this.incident("plan_change", reason, previous);
    if (reason !== "overrun" || this.#visit.gaveUp.has(keyOf(previous))) return;
    this.#visit.gaveUp.add(keyOf(previous));
    this.incident("gave_up", reason, previous);
  }

  flush(isLeaving = false) {
    clearTimeout(this.#timer);
    this.#timer = undefined;
    const { frames, incidents, startup, count: served } = this.#unsent;
    const isNews = served || startup !== undefined || Object.keys(incidents).length;
    if (!this.#outbox?.isOpen || !isNews) return;
    this.#unsent = newBatch();
    const { release = "", tier, cohort, browser, deviceId, device } = this.#facts;
    const batch = {
      format: 1,
      visit: this.#visit.id,
      sequence: this.#visit.sequence++,
      release,
      tier: label(tier ?? "unknown"),
      cohort: label(cohort),
      browser: label(
        browser ?? /(Edg|Firefox|Chrome|Safari)\//.exec(navigator.userAgent)?.[1] ?? "unknown",
      ),
      device_id: label(deviceId),
      device,
      startup_bucket: startup,
      summary: this.#summary(),
      frames: Object.values(frames)
        .filter((part) => part.budget_ms)
        .slice(0, 32),
      incidents: Object.entries(incidents).map(([key, n]) => ({
        ...JSON.parse(key),
        count: Math.min(n, 100_000),
      })),
      lost_batches: this.#outbox.takeLost(),
    };
    if (Date.now() > this.#visit.endsAt) this.#visit = newVisit();
    try {
      if (this.#veto?.(structuredClone(batch)) !== false) this.#outbox.add(batch, isLeaving);
    } catch (error) {
      reportError(error); // an app's veto that throws counts as a veto
    }
  }

  #schedule() {
    if (this.#outbox)
      this.#timer ??= setTimeout(() => this.flush(), 1000 * (this.#facts.intervalS ?? 30));
  }

  #summary() {
    const { latencies, framesByPlan, frames, late, failed } = this.#visit;
    const [mainPlan = "{}"] = Object.keys(framesByPlan).sort(
      (a, b) => framesByPlan[b] - framesByPlan[a],
    );
    let below = 0;
    const buckets = Object.keys(latencies)
      .map(Number)
      .sort((a, b) => a - b);
    const p95 = buckets.find((bucket) => (below += latencies[bucket]) >= 0.95 * frames);
    return {
      plan: JSON.parse(mainPlan),
      p95_bucket: p95,
      within_budget: late <= 0.05 * frames,
      gave_up: this.#visit.gaveUp.has(mainPlan),
      failed,
    };
  }
}

function newVisit() {
  return {
    id: hex(crypto.getRandomValues(new Uint8Array(16))),
    sequence: 0,
    endsAt: Date.now() + LONGEST_VISIT_MS,
    frames: 0,
    late: 0,
    failed: false,
    latencies: /** @type {Histogram} */ ({}),
    framesByPlan: /** @type {Record<string, number>} */ ({}),
    gaveUp: new Set(),
  };
}

function newBatch() {
  return {
    count: 0,
    startup: /** @type {number | undefined} */ (undefined),
    frames: /** @type {Record<string, any>} */ ({}),
    incidents: /** @type {Record<string, number>} */ ({}),
  };
}

/**
 * The telemetry settings for a start that fails before Python has read them.
 * @param {import("../workers/head-start.js").Setting} setting
 */
export function earlySettings(setting) {
  return {
    collector: setting("collector"),
    cohort: setting("cohort"),
    deviceId: setting("device_id"),
    sample: Number(setting("telemetry_sample") ?? 1),
    consent: [true, "true", ""].includes(setting("telemetry_consent") ?? true),
  };
}
