// Empties one collector's outbox, and backs off while that collector is away.
import { nextPauseMs, Outbox } from "./outbox.js";

export class Sender {
  #isSending = false;
  #pauseMs = 0;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #retry;

  /**
   * @param {string} collector
   * @param {import("./outbox.js").Veto} veto
   */
  constructor(collector, veto) {
    this.outbox = new Outbox(collector, { veto });
  }

  /**
   * @param {import("./outbox.js").Batch} batch
   * @param {boolean} isLeaving
   */
  add(batch, isLeaving) {
    this.outbox.add(batch, isLeaving);
    if (!this.#pauseMs) this.sendNow();
  }

  async sendNow() {
    if (this.#isSending || !this.outbox.isOpen) return;
    clearTimeout(this.#retry);
    this.#isSending = true;
    const hasWorked = await this.outbox.send();
    this.#isSending = false;
    this.#pauseMs = hasWorked ? 0 : nextPauseMs(this.#pauseMs);
    // A batch may have come just as the last was found to have left.
    if (hasWorked && this.outbox.isEmpty) return;
    // Spread out, so that a fleet does not return all at once.
    this.#retry = setTimeout(() => this.sendNow(), this.#pauseMs * (0.5 + Math.random() / 2));
  }
}
