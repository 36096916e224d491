// Calls and notices over a message port. A message is JSON, with binary objects moved beside it,
// because that is the cheapest form to hand to Python. `channel.py` is the other end.
import { fromPlain, toPlain } from "./errors.js";

/** @import { PlainError } from "./messages.js" */

const ATTACHMENT = "__attachment__";
const COLUMNS = "__columns__";
const MOVABLE = ["ImageBitmap", "VideoFrame", "MessagePort"];

/**
 * @template Entry A row of a table in `messages.d.ts`.
 * @typedef {Entry extends { request: infer Data } ? Data : never} RequestOf
 */
/**
 * @template Entry
 * @typedef {Entry extends { reply: infer Data } ? Data : void} ReplyOf
 */
/**
 * @template Table
 * @typedef {{ [M in keyof Table]: Table[M] extends { reply: unknown } ? M : never }[keyof Table]
 *   & keyof Table & string} CallOf The methods that are answered.
 */
/**
 * @template Table
 * @typedef {{ [M in keyof Table]: (data: RequestOf<Table[M]>) =>
 *   Table[M] extends { reply: infer Data } ? Data | Promise<Data> : void }} Handlers
 */
/** @typedef {{ id?: number, method?: string, data?: unknown, error?: PlainError }} Message */

/**
 * @template Sent The table of what this end sends.
 * @template Handled The table of what it receives.
 */
export class Channel {
  #port;
  #handlers;
  #errorCode;
  #lastId = 0;
  /** @type {Map<number, { resolve(data: unknown): void, reject(error: Error): void }>} */
  #waiting = new Map();
  /** @type {Error | undefined} */
  #closedBy;

  /**
   * @param {MessagePort} port
   * @param {NoInfer<Handlers<Handled>>} handlers
   * @param {string} errorCode For what a handler throws without a code of ours.
   * @param {() => void} [onMessage]
   */
  constructor(port, handlers, errorCode, onMessage) {
    this.#port = port;
    this.#handlers = handlers;
    this.#errorCode = errorCode;
    port.onmessage = ({ data }) => {
      onMessage?.();
      return this.#receive(unpack(data));
    };
  }

  /**
   * @template {keyof Sent & string} Method
   * @param {Method} method
   * @param {RequestOf<Sent[Method]>} data
   */
  notify(method, data) {
    this.#post({ method, data });
  }

  /**
   * @template {CallOf<Sent>} Method
   * @param {Method} method
   * @param {RequestOf<Sent[Method]>} data
   * @returns {Promise<ReplyOf<Sent[Method]>>}
   */
  call(method, data) {
    return new Promise((resolve, reject) => {
      if (this.#closedBy) throw this.#closedBy;
      const id = ++this.#lastId;
      this.#post({ id, method, data });
      this.#waiting.set(id, { resolve, reject });
    });
  }

  /** @param {Error} cause What the unanswered calls reject with. */
  close(cause) {
    this.#closedBy ??= cause;
    this.#port.onmessage = null;
    for (const { reject } of this.#waiting.values()) reject(cause);
    this.#waiting.clear();
  }

  /** @param {Message} message */
  async #receive({ id, method, data, error }) {
    if (method && id) await this.#answer(id, method, data);
    else if (method) await this.#handlerOf(method)(data);
    else if (id) this.#settle(id, data, error);
  }

  /** @param {string} method */
  #handlerOf(method) {
    return /** @type {Record<string, (data: unknown) => unknown>} */ (this.#handlers)[method];
  }

  /**
   * @param {number} id
   * @param {string} method
   * @param {unknown} data
   */
  async #answer(id, method, data) {
    try {
      this.#post({ id, data: await this.#handlerOf(method)(data) });
    } catch (error) {
      this.#post({ id, error: toPlain(error, this.#errorCode) });
    }
  }

  /**
   * @param {number} id
   * @param {unknown} data
   * @param {PlainError} [error]
   */
  #settle(id, data, error) {
    const call = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (error) call?.reject(fromPlain(error));
    else call?.resolve(data);
  }

  /** @param {Message} message */
  #post(message) {
    /** @type {unknown[]} */
    const attachments = [];
    const text = JSON.stringify(message, (_, value) => {
      if (typeof value !== "object") return value;
      const isBinary =
        ArrayBuffer.isView(value) || MOVABLE.includes(kindOf(value)) || isBlob(value);
      return isBinary ? { [ATTACHMENT]: attachments.push(value) - 1 } : value;
    });
    this.#port.postMessage([...attachments, text], movedWith(attachments));
  }
}

/**
 * What a message with these attachments moves. The rest is copied.
 * @param {unknown[]} attachments
 */
export function movedWith(attachments) {
  const moved = new Set();
  for (const value of attachments) {
    if (ArrayBuffer.isView(value)) moved.add(value.buffer);
    else if (MOVABLE.includes(kindOf(value))) moved.add(value);
  }
  return [...moved];
}

/**
 * @param {unknown} value
 * @returns {value is Blob}
 */
export function isBlob(value) {
  return ["Blob", "File"].includes(kindOf(value));
}

/**
 * Unlike `instanceof`, this also knows an object from another frame.
 * @param {unknown} value
 * @returns {string}
 */
function kindOf(value) {
  return Object(value)[Symbol.toStringTag];
}

/**
 * @param {unknown[]} attachments The message's text comes last.
 * @returns {Message}
 */
function unpack(attachments) {
  const text = /** @type {string} */ (attachments.pop());
  if (!attachments.length) return JSON.parse(text);
  return restored(JSON.parse(text), attachments);
}

/**
 * It is quicker than a reviver, which would be called for every number.
 * @param {any} value
 * @param {unknown[]} attachments
 */
function restored(value, attachments) {
  if (ATTACHMENT in value) return attachments[value[ATTACHMENT]];
  for (const key in value) {
    if (value[key] && typeof value[key] === "object")
      value[key] = restored(value[key], attachments);
  }
  return COLUMNS in value ? keypointsOf(value[COLUMNS], value.keys, value.names) : value;
}

/**
 * Each key is written out, because that is several times quicker than a key in a variable.
 * @param {Float32Array} values One column after another.
 * @param {string[]} keys Those of the columns: x, y, and perhaps z and score.
 * @param {string[]} names The points', if they have any.
 */
function keypointsOf(values, keys, names) {
  const count = values.length / keys.length;
  const [z, score] = [count * keys.indexOf("z"), count * keys.indexOf("score")];
  const points = [];
  for (let row = 0; row < count; row++) {
    const x = values[row];
    const y = values[count + row];
    /** @type {import("../index.js").Keypoint} */
    const point = z < 0 ? { x, y } : { x, y, z: values[z + row] };
    if (score > 0) point.score = values[score + row];
    if (names.length) point.name = names[row];
    points.push(point);
  }
  return points;
}
