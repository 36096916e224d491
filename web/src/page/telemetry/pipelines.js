// Counts each stage of a pipeline, and the frames whose result was carried forward.
// `native/telemetry/pipelines.py` is its twin.

/** @import { Buckets, Histogram } from "./histogram.js" */
/** @typedef {Record<"runs" | "preprocessMs" | "runMs" | "decodeMs", number>} StageTimes */
/** @typedef {{ latencyMs: number, timings: { stages?: Record<string, StageTimes> }, carried?: string[] }} Staged */
/** @typedef {{ times: Histogram, runs: number, carried: number }} Stage */
/** @typedef {{ carried: Histogram, carried_late: number, stages: Map<string, Stage> }} Pipeline */

export class Pipelines {
  /** @type {Map<string, Pipeline>} */
  #byPlan = new Map();
  #buckets;

  /** @param {Buckets} buckets */
  constructor(buckets) {
    this.#buckets = buckets;
  }

  /**
   * @param {string} planKey
   * @param {Staged} result
   * @param {boolean} isLate
   */
  count(planKey, { latencyMs, timings, carried = [] }, isLate) {
    if (!timings.stages && !carried.length) return;
    const pipeline = this.#byPlan.get(planKey) ?? {
      carried: {},
      carried_late: 0,
      stages: new Map(),
    };
    this.#byPlan.set(planKey, pipeline);
    for (const [name, times] of Object.entries(timings.stages ?? {})) {
      const stage = stageOf(pipeline, name);
      stage.runs += times.runs;
      this.#buckets.add(stage.times, times.preprocessMs + times.runMs + times.decodeMs);
    }
    for (const name of carried) stageOf(pipeline, name).carried++;
    if (!carried.length) return;
    this.#buckets.add(pipeline.carried, latencyMs);
    if (isLate) pipeline.carried_late++;
  }

  toPlain() {
    return [...this.#byPlan].map(([planKey, pipeline]) => ({
      plan: JSON.parse(planKey),
      ...pipeline,
      stages: Object.fromEntries(pipeline.stages),
    }));
  }
}

/**
 * @param {Pipeline} pipeline
 * @param {string} name
 */
function stageOf({ stages }, name) {
  const stage = stages.get(name) ?? { times: {}, runs: 0, carried: 0 };
  stages.set(name, stage);
  return stage;
}
