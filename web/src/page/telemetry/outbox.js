// Batches wait in storage until the collector has acknowledged them, and any tab or later visit
// may send them. Sending one twice is harmless. `native/telemetry/outbox.py` is its twin.
import { read, remove, storedKeys, write } from "../storage.js";

// The collector recognises a repeated batch for eight days, so no batch is kept for that long.
const LIFE_MS = 7 * 86_400_000;
const LIMITS = { batches: 200, characters: 500_000 };
const MOST_OF_A_COUNT = 100_000;
const FIRST_PAUSE_MS = 1_000;
const LONGEST_PAUSE_MS = 120_000;
const TIMEOUT_MS = 20_000;
const NOTABLE_AGE_S = 60;
const ACCEPTED = 204;
const REFUSED_FOR_GOOD = [400, 413, 422];

/** @typedef {import("../../index.js").StartOptions["onTelemetry"]} Veto */
/** @typedef {{ visit: string, sequence: number } & Record<string, unknown>} Batch */
/**
 * @typedef {object} Entry
 * @property {string} key
 * @property {number} queued_ms
 * @property {string} body
 * @property {boolean} [is_beaconed] A beacon took it, with no sign that the collector was away.
 */
/** @typedef {(url: string, body: string) => Promise<number | undefined>} Post Gives the status. */

export class Outbox {
  /** While it is closed, nothing is sent. */
  isOpen = true;
  #prefix;
  #lostKey;
  #veto;
  #post;
  #nowMs;
  #limits;
  /** @type {Map<string, Entry>} What storage would not take. */
  #unsaved = new Map();
  #unsavedLost = 0;
  #isFailing = false;

  /**
   * @param {string} collector
   * @param {{ veto?: Veto, post?: Post, nowMs?: () => number, limits?: typeof LIMITS }} [surroundings]
   */
  constructor(
    collector,
    { veto, post = postBatch, nowMs = () => Date.now(), limits = LIMITS } = {},
  ) {
    this.url = `${collector.replace(/\/+$/, "")}/v1/batches`;
    this.#prefix = `tierwise:batch:${this.url}:`;
    this.#lostKey = `tierwise:lost:${this.url}`;
    this.#veto = veto;
    this.#post = post;
    this.#nowMs = nowMs;
    this.#limits = limits;
  }

  get isEmpty() {
    return !this.#entries().length;
  }

  /** The number of dropped batches that no batch has told of yet. */
  get lost() {
    /** @type {{ count: number } | undefined} */
    const stored = read(this.#lostKey);
    return Math.min((stored?.count ?? 0) + this.#unsavedLost, MOST_OF_A_COUNT);
  }

  /**
   * @param {Batch} batch
   * @param {boolean} [isLeaving] A beacon outlives the page, but gets no answer, so the batch stays.
   */
  add(batch, isLeaving) {
    const key = `${this.#prefix}${batch.visit}:${batch.sequence}`;
    const body = JSON.stringify({ ...batch, lost_batches: this.lost });
    try {
      if (this.#veto?.(JSON.parse(body)) === false) return;
    } catch (error) {
      return reportError(error); // an app's veto that throws counts as a veto
    }
    const hasLeft = isLeaving && navigator.sendBeacon(this.url, body);
    const is_beaconed = Boolean(hasLeft) && !this.#isFailing && navigator.onLine !== false;
    this.#setLost(0);
    this.#store({ key, queued_ms: this.#nowMs(), body, is_beaconed });
    this.#trim();
  }

  /** Sends the oldest first, and returns whether it met no trouble. */
  async send() {
    while (this.isOpen) {
      const [entry] = this.#entries();
      if (!entry) break;
      if (this.#isExpired(entry)) {
        this.#drop(entry);
        continue;
      }
      const status = await this.#post(this.#urlFor(entry), entry.body);
      this.#isFailing = status !== ACCEPTED;
      if (status === ACCEPTED) this.#remove(entry);
      else if (status && REFUSED_FOR_GOOD.includes(status))
        this.#drop({ ...entry, is_beaconed: false });
      else {
        // Silence says nothing of a beacon, since a closing page ends its other requests.
        if (status) this.#doubtRecentBeacons();
        return false; // even a 200, which is a captive portal's
      }
    }
    return true;
  }

  /**
   * A batch that has waited says for how long, so that it counts in the right hour.
   * @param {Entry} entry
   */
  #urlFor(entry) {
    const ageS = this.#ageS(entry);
    return ageS >= NOTABLE_AGE_S ? `${this.url}?age_s=${ageS}` : this.url;
  }

  /** @param {Entry} entry */
  #ageS(entry) {
    return Math.floor((this.#nowMs() - entry.queued_ms) / 1000);
  }

  #doubtRecentBeacons() {
    for (const entry of this.#entries()) {
      if (entry.is_beaconed && this.#ageS(entry) < NOTABLE_AGE_S)
        this.#store({ ...entry, is_beaconed: false });
    }
  }

  /** @param {Entry} entry */
  #store({ key, ...stored }) {
    this.#remove({ key });
    if (!write(key, stored)) this.#unsaved.set(key, { key, ...stored });
  }

  #trim() {
    const newestFirst = this.#entries().reverse();
    let characters = 0;
    for (const [index, entry] of newestFirst.entries()) {
      characters += entry.body.length;
      const isOverLimit = index >= this.#limits.batches || characters > this.#limits.characters;
      if (isOverLimit || this.#isExpired(entry)) this.#drop(entry);
    }
  }

  /** @returns {Entry[]} Oldest first. */
  #entries() {
    /** @type {Entry[]} */
    const stored = storedKeys(this.#prefix).map((key) => ({ ...Object(read(key)), key }));
    const whole = [...stored, ...this.#unsaved.values()].filter(({ body }) => body);
    return whole.sort((a, b) => a.queued_ms - b.queued_ms);
  }

  /** @param {Entry} entry */
  #isExpired(entry) {
    return this.#nowMs() - entry.queued_ms > LIFE_MS;
  }

  /**
   * Drops a batch. Unless a beacon delivered it, it is lost, and its count of earlier dropped
   * batches is kept for a later batch to report.
   * @param {Entry} entry
   */
  #drop(entry) {
    this.#remove(entry);
    if (entry.is_beaconed) return;
    // Not parsed, because a damaged body must be dropped too.
    const carried = Number(/"lost_batches":(\d+)/.exec(entry.body)?.[1] ?? 0);
    this.#setLost(this.lost + carried + 1);
  }

  /** @param {{ key: string }} entry */
  #remove({ key }) {
    remove(key);
    this.#unsaved.delete(key);
  }

  /** @param {number} count */
  #setLost(count) {
    remove(this.#lostKey);
    const isSaved = count > 0 && write(this.#lostKey, { format: 1, count });
    this.#unsavedLost = isSaved ? 0 : count;
  }
}

/**
 * How long to wait after a failure to send.
 * @param {number} lastPauseMs 0 if the try before it worked.
 */
export function nextPauseMs(lastPauseMs) {
  return Math.min(Math.max(2 * lastPauseMs, FIRST_PAUSE_MS), LONGEST_PAUSE_MS);
}

/** @type {Post} */
async function postBatch(url, body) {
  const request = { method: "POST", body, signal: AbortSignal.timeout(TIMEOUT_MS) };
  const response = await fetch(url, request).catch(() => undefined);
  return response?.status;
}
