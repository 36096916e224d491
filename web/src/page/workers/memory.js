// What one visit leaves for the next: Python's findings on a release, and a mark for as long as a
// plan is loading. A mark that nobody owns tells of a load that killed its tab.
import { read, remove, storedKeys, write } from "../storage.js";
import { chooseHeadStart } from "./head-start.js";

/** @import { Findings, HeadStart, Recalled } from "../../shared/messages.js" */
/** @typedef {Findings & { layers: string }} StoredFindings */
/** @typedef {{ format: number, expires_ms: number, plan: string }} Mark */

const FINDINGS = "tierwise:memory:";
const MARKS = "tierwise:attempt:";
const MARK_LIFE_MS = 86_400_000;
const ROLL_CALL_MS = 1_500;
const GLANCE_MS = 50;

export class ReleaseMemory {
  #releaseId;
  #layers;
  #ownMark;
  /** A mark may belong to a load that is under way in another tab. Its owner answers here. */
  #otherTabs = new BroadcastChannel(MARKS);
  /** @type {Set<string>} */
  #ownedMarks = new Set();

  /**
   * @param {string} releaseId
   * @param {string} layers The visit's config as text: another config may choose another plan.
   * @param {AbortSignal} signal Aborts when the agent stops.
   */
  constructor(releaseId, layers, signal) {
    this.#releaseId = releaseId;
    this.#layers = layers;
    this.#ownMark = `${MARKS}${releaseId}:${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
    // An empty message is a roll call, and any other is the answer to one.
    this.#otherTabs.onmessage = ({ data: mark }) => {
      if (mark) this.#ownedMarks.add(mark);
      else this.#otherTabs.postMessage(this.#ownMark);
    };
    // Leaving or reloading the page is no crash.
    addEventListener("pagehide", () => this.markAttempt(null), { signal });
    signal.addEventListener("abort", () => {
      this.markAttempt(null);
      this.#otherTabs.close();
    });
  }

  /** @param {string | null} plan The one that is loading, if any. */
  markAttempt(plan) {
    if (plan) write(this.#ownMark, { format: 1, expires_ms: Date.now() + MARK_LIFE_MS, plan });
    else remove(this.#ownMark);
  }

  /** @param {Findings} findings */
  remember(findings) {
    write(FINDINGS + this.#releaseId, { ...findings, layers: this.#layers });
  }

  /** @param {HeadStart} [guess] The release's. */
  beginHeadStart(guess) {
    const headStart = chooseHeadStart(this.#findings(), this.#layers, guess);
    // After a load that may have killed the tab, nothing is loaded before Python has its say.
    if (!headStart || this.#unownedMarks().length) return;
    this.markAttempt(headStart.plan);
    return headStart;
  }

  /** @returns {Promise<Recalled>} */
  async recall() {
    removeExpired();
    const abandoned = await this.#abandonedMarks();
    const unfinished = abandoned.map((key) => String(readMark(key)?.plan));
    for (const key of abandoned) remove(key);
    return { memory: this.#findings()?.memory ?? null, unfinished };
  }

  /** @returns {StoredFindings | undefined} */
  #findings() {
    return read(FINDINGS + this.#releaseId);
  }

  #unownedMarks() {
    const marks = storedKeys(MARKS + this.#releaseId);
    return marks.filter((key) => key !== this.#ownMark && !this.#ownedMarks.has(key));
  }

  async #abandonedMarks() {
    const suspects = this.#unownedMarks();
    if (!suspects.length) return [];
    this.#ownedMarks.clear();
    this.#otherTabs.postMessage(null);
    for (let ms = 0; ms < ROLL_CALL_MS && this.#unownedMarks().length; ms += GLANCE_MS) {
      await new Promise((resolve) => setTimeout(resolve, GLANCE_MS));
    }
    return this.#unownedMarks().filter((key) => suspects.includes(key));
  }
}

/** @type {(key: string) => Mark | undefined} */
const readMark = read;

/** Of every release, since one that is never run again cannot tidy up after itself. */
function removeExpired() {
  for (const key of [...storedKeys(FINDINGS), ...storedKeys(MARKS)]) {
    /** @type {{ expires_ms: number } | undefined} */
    const entry = read(key);
    const isFresh = entry && entry.expires_ms > Date.now();
    if (!isFresh) remove(key);
  }
}
