// Follows the frames of the version that serves, to know whether it may be fallen back on, or must
// itself give way to the last good one.
import { fromVersion, isSame, toVersion } from "./locator.js";
import { CAMERA_ERRORS, Probation } from "./probation.js";

/** @import { Deployment } from "../contract.js" */
/** @import { Locator, Version } from "./locator.js" */
/** @typedef {{ code: string, message: string }} Fault */

/**
 * @typedef {object} Actions
 * @property {(deployment: Deployment) => unknown} deviceOf The camera that its settings name.
 * @property {(work: () => Promise<void>) => Promise<void>} inTurn Keeps updates from overlapping.
 * @property {(failing: Deployment, good: Deployment, error: Fault) => Promise<void>} goBack
 */

export class GoodVersion {
  #locator;
  #actions;
  /** @type {{ deployment: Deployment, probation: Probation, goodBefore?: Version } | undefined} */
  #trial;
  #isLeaving = false;
  /** @type {{ device: unknown, hasOpened: boolean } | undefined} The last that was asked for. */
  #camera;

  /**
   * @param {Locator} locator
   * @param {Actions} actions
   */
  constructor(locator, actions) {
    this.#locator = locator;
    this.#actions = actions;
  }

  /** @param {Deployment} deployment Which has just begun to serve. */
  judge(deployment) {
    const [version, good] = [toVersion(deployment), this.#locator.lastGood];
    const goodBefore = isSame(good, version) ? undefined : good;
    this.#locator.markStarted(version);
    this.#trial = { deployment, probation: new Probation(), goodBefore };
    this.#isLeaving = false;
    // The tag tries a camera that did not open again when the devices change.
    if (this.#camera?.hasOpened === false && this.#hasOtherCamera) {
      navigator.mediaDevices?.dispatchEvent(new Event("devicechange"));
    }
  }

  /** @param {{ carried?: unknown[] }} result */
  hearResult({ carried }) {
    // Frames from the camera of an earlier config say nothing about this one's.
    if (!this.#trial || this.#isLeaving || this.#hasOtherCamera) return;
    const { deployment, probation } = this.#trial;
    if (probation.hearResult(!!carried?.length) === "good") {
      this.#locator.markGood(toVersion(deployment));
    }
  }

  /**
   * Resolves once any going back is over.
   * @param {Fault} error
   */
  async hearError(error) {
    const trial = this.#trial;
    if (!trial || this.#isLeaving || trial.probation.hearError(error.code) !== "bad") return;
    const { deployment, goodBefore } = trial;
    if (!goodBefore) return;
    this.#locator.markGood(goodBefore);
    this.#isLeaving = true;
    const { deviceOf, inTurn, goBack } = this.#actions;
    await inTurn(async () => {
      const good = await fromVersion(goodBefore);
      if (!good || trial !== this.#trial) return;
      if (CAMERA_ERRORS.includes(error.code) && deviceOf(good) === deviceOf(deployment)) return;
      trial.goodBefore = undefined; // it is tried only once
      await goBack(deployment, good, error);
    });
    if (trial === this.#trial) this.#isLeaving = false;
  }

  /**
   * If the config names a camera that does not exist, the last good config's is opened instead.
   * @template T
   * @param {() => Promise<T>} open Opens the camera of the config that serves.
   * @returns {Promise<T>}
   */
  async withCamera(open) {
    const device = this.#device;
    this.#camera = { device, hasOpened: true };
    try {
      return await open();
    } catch (error) {
      await this.hearError(Object(error));
      if (Object(error).code === "camera_missing" && device !== this.#device) {
        return this.withCamera(open);
      }
      if (Object(error).code !== "stopped") this.#camera = { device, hasOpened: false };
      throw error;
    }
  }

  get #device() {
    return this.#trial && this.#actions.deviceOf(this.#trial.deployment);
  }

  get #hasOtherCamera() {
    return this.#camera !== undefined && this.#camera.device !== this.#device;
  }
}
