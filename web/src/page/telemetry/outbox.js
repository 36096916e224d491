// Batches wait here until the collector has acknowledged them. Sending one twice is harmless.
import { read, storedKeys, write } from "../storage.js";

const MOST_BATCHES = 200;
const MOST_CHARACTERS = 500_000;
const LIFE_MS = 7 * 86_400_000;
const FIRST_PAUSE_MS = 1_000;
const LONGEST_PAUSE_MS = 120_000;
const TIMEOUT_MS = 20_000;

/** @typedef {{ queued_ms: number, body: string }} Entry */

export class Outbox {
  #url;
  #prefix;
  #lostKey;
  /** @type {Map<string, Entry>} What storage would not take. */
  #unsaved = new Map();
  #unsavedLost = 0;
  #isSending = false;
  #pauseMs = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;
  isOpen = true;

  /** @param {string} collector */
  constructor(collector) {
    this.#url = `${collector.replace(/\/$/, "")}/v1/batches`;
    this.#prefix = `tierwise:batch:${this.#url}:`;
    this.#lostKey = `tierwise:lost:${this.#url}`;
  }

  /** The number of batches dropped since the last call. */
  takeLost() {
    const lost = (read(this.#lostKey)?.count ?? 0) + this.#unsavedLost;
    write(this.#lostKey);
    this.#unsavedLost = 0;
    return Math.min(lost, 100_000);
  }

  /**
   * @param {{ visit: string, sequence: number }} batch
   * @param {boolean} isLeaving A beacon outlives the page, but gets no answer, so the batch stays.
   */
  add(batch, isLeaving) {
    const key = `${this.#prefix}${batch.visit}:${batch.sequence}`;
    const entry = { queued_ms: Date.now(), body: JSON.stringify(batch) };
    if (!write(key, entry)) this.#unsaved.set(key, entry);
    let characters = 0;
    for (const [age, [key, { queued_ms, body }]] of this.#entries().reverse().entries()) {
      characters += body.length;
      const isOld = Date.now() - queued_ms > LIFE_MS;
      if (isOld || age >= MOST_BATCHES || characters > MOST_CHARACTERS) this.#drop(key, body);
    }
    if (isLeaving) navigator.sendBeacon(this.#url, entry.body);
    if (!this.#pauseMs) this.send();
  }

  async send() {
    if (this.#isSending) return;
    this.#isSending = true;
    clearTimeout(this.#retry);
    try {
      for (let next; this.isOpen && ([next] = this.#entries()) && next; ) {
        const [key, { queued_ms, body }] = next;
        const request = { method: "POST", body, signal: AbortSignal.timeout(TIMEOUT_MS) };
        const isOld = Date.now() - queued_ms > LIFE_MS;
        const { status } = isOld ? { status: 400 } : await fetch(this.#url, request);
        if (status === 204) this.#remove(key);
        else if ([400, 413, 422].includes(status)) this.#drop(key, body);
        else throw status;
      }
      this.#pauseMs = 0;
    } catch {
      this.#pauseMs = Math.min(2 * this.#pauseMs || FIRST_PAUSE_MS, LONGEST_PAUSE_MS);
      // Spread out, so that a fleet does not return all at once.
      this.#retry = setTimeout(() => this.send(), this.#pauseMs * (0.5 + Math.random() / 2));
    }
    this.#isSending = false;
  }

  /** @returns {[string, Entry][]} Oldest first, including what other tabs and visits left. */
  #entries() {
    /** @type {[string, Entry][]} */
    const stored = storedKeys(this.#prefix).map((key) => [key, read(key)]);
    const whole = [...stored, ...this.#unsaved].filter(([, entry]) => entry?.body);
    return whole.sort(([, a], [, b]) => a.queued_ms - b.queued_ms);
  }

  /**
   * @param {string} key
   * @param {string} body
   */
  #drop(key, body) {
    this.#remove(key);
    const count = this.takeLost() + 1 + Number(/"lost_batches":(\d+)/.exec(body)?.[1] ?? 0);
    if (!write(this.#lostKey, { format: 1, count })) this.#unsavedLost = count;
  }

  /** @param {string} key */
  #remove(key) {
    write(key);
    this.#unsaved.delete(key);
  }
}
