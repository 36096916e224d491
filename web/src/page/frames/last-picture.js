// Tells a video's new picture from the one that was taken last.

/** @import { Snapshot } from "../snapshot.js" */

const CHECKSUM_SIDE = 128;
// The video and its track may each announce a picture that has been taken already. A source that
// does so more often gives all its pictures the same time.
const MOST_LATE_ANNOUNCEMENTS = 3;

export class LastPicture {
  /** @type {number | undefined} */
  #mark;
  #announcedAgain = 0;

  /**
   * Whether this is the last picture again. Either way, it now counts as the last.
   * @param {Snapshot} image
   * @param {boolean} isAnnounced Whether the browser has said that there is a new picture.
   */
  isAgain(image, isAnnounced) {
    // Firefox gives no picture a time of its own, so there the pixels must tell.
    const mark = Object(image).timestamp || (isAnnounced ? undefined : checksumOf(image));
    const isSame = mark !== undefined && mark === this.#mark;
    this.#announcedAgain = isSame ? this.#announcedAgain + Number(isAnnounced) : 0;
    this.#mark = mark;
    return isSame && !(isAnnounced && this.#announcedAgain > MOST_LATE_ANNOUNCEMENTS);
  }

  forget() {
    this.#mark = undefined;
  }
}

/** @param {Snapshot} image */
function checksumOf(image) {
  const side = CHECKSUM_SIDE;
  const canvas = new OffscreenCanvas(side, side);
  const pen = /** @type {OffscreenCanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.drawImage(/** @type {ImageBitmap | VideoFrame} */ (image), 0, 0, side, side);
  const { data } = pen.getImageData(0, 0, side, side);
  return data.reduce((sum, level) => (Math.imul(sum, 31) + level) | 0, 0);
}
