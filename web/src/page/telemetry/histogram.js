// The buckets of `formats/histogram.py`.
const BUCKETS_PER_DOUBLING = 32;
const LOWEST_BUCKET = -128;
const HIGHEST_BUCKET = 704;

/** @typedef {Record<number, number>} Histogram */

/** @param {number} ms */
export function bucketOf(ms) {
  const bucket = Math.ceil(BUCKETS_PER_DOUBLING * Math.log2(Math.max(ms, 0)));
  return Math.min(Math.max(bucket, LOWEST_BUCKET), HIGHEST_BUCKET);
}

// With the names, this keeps a batch within the collector's limit.
const MOST_BUCKETS = 2_000;

/** Fills the histograms of one batch, and knows how much room they take. */
export class Buckets {
  #count = 0;

  get areFull() {
    return this.#count >= MOST_BUCKETS;
  }

  /**
   * @param {Histogram} histogram
   * @param {number} ms
   */
  add(histogram, ms) {
    if (increment(histogram, bucketOf(ms)) === 1) this.#count++;
  }
}

/**
 * Returns the new count.
 * @param {Record<string | number, number>} counts
 * @param {string | number} key
 */
export function increment(counts, key) {
  counts[key] = (counts[key] ?? 0) + 1;
  return counts[key];
}
