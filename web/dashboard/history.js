// The figures of every release that the collector still has, whatever the period. They can be slow
// to sum, so they are fetched apart from the rest, and less often the longer they take.
import { chosen } from "./choices.js";
import { report } from "./reports.js";

// A start can fail before it has a tier, so the tier filter would hide such failures.
export const RELEASE_FILTERS = ["cohort", "browser"];
const ALL_HOURS = "999999";
const TIMEOUT_MS = 300_000;
const REST_PER_WORK = 10;

/** @typedef {{ rows?: any[], problem?: string }} History Rows by release and tier, oldest first. */

/** @type {History & { selection?: string, nextAt?: number, loading?: AbortController }} */
let current = {};

/**
 * Gives what is known for the present filters, and calls `onNews` when there is more.
 * @param {() => void} onNews
 * @returns {History}
 */
export function releaseHistory(onNews) {
  const selection = JSON.stringify(RELEASE_FILTERS.map(chosen));
  if (current.selection !== selection) {
    current.loading?.abort();
    current = { selection };
  }
  if (!current.loading && performance.now() >= (current.nextAt ?? 0)) load(current, onNews);
  return current;
}

/**
 * @param {typeof current} own
 * @param {() => void} onNews
 */
async function load(own, onNews) {
  const startedAt = performance.now();
  own.loading = new AbortController();
  const signal = AbortSignal.any([own.loading.signal, AbortSignal.timeout(TIMEOUT_MS)]);
  try {
    own.rows = await report("release,tier", RELEASE_FILTERS, signal, ALL_HOURS);
    own.problem = undefined;
  } catch (error) {
    own.problem = /** @type {Error} */ (error).message;
  }
  own.nextAt = performance.now() + REST_PER_WORK * (performance.now() - startedAt);
  if (own === current) onNews();
  own.loading = undefined;
}
