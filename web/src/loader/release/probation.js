// Judges a release and its config by the first frames that they answer. It does no I/O, and
// `native/service/probation.py` is its twin: tests/cases/ holds the two to the same behaviour.

/**
 * "good" comes with the first frame that is answered without an error. Until "proven", it can still
 * be taken back by "bad".
 * @typedef {"good" | "proven" | "bad" | undefined} Verdict
 */

const FRAMES_TO_PROVE = 100;
const ERRORS_IN_A_ROW = 3;
export const CAMERA_ERRORS = ["camera_lost", "camera_missing"];

export class Probation {
  #frames = 0;
  #errors = 0;
  #isFrameSpoilt = false;
  #isOver = false;

  /**
   * Other errors, such as a damaged photo, are not the fault of the release or its config.
   * @param {string} code
   * @returns {Verdict}
   */
  hearError(code) {
    if (this.#isOver) return;
    if (CAMERA_ERRORS.includes(code)) return this.#frames ? undefined : "bad";
    if (code === "hook_error") {
      this.#isFrameSpoilt = true;
      if (++this.#errors < ERRORS_IN_A_ROW) return;
    } else if (code === "hook_timeout") {
      this.#isOver = true; // the hook is no longer called, so later frames prove nothing
    } else return;
    this.#frames = this.#errors = 0;
    return "bad";
  }

  /**
   * A hook's error comes before the result of its frame. A carried frame may call no hook.
   * @param {boolean} isCarried
   * @returns {Verdict}
   */
  hearResult(isCarried) {
    const isSpoilt = this.#isFrameSpoilt;
    this.#isFrameSpoilt = false;
    if (this.#isOver || isSpoilt || isCarried) return;
    this.#errors = 0;
    this.#isOver = ++this.#frames === FRAMES_TO_PROVE;
    if (this.#isOver) return "proven";
    if (this.#frames === 1) return "good";
  }
}
