// Calls and notices over a message port. A message is JSON, with binary objects moved beside it,
// because that is the cheapest form to hand to Python. `channel.py` is the other end.
import { fromPlain, toPlain } from "./errors.js";

const ATTACHMENT = "__attachment__";
const MOVABLE = /^(ImageBitmap|VideoFrame|MessagePort)$/;

/** @typedef {Record<string, (data: any) => unknown>} Handlers */
/** @typedef {Pick<MessagePort, "postMessage" | "onmessage">} Port */

export class Channel {
  #port;
  #lastId = 0;
  /** @type {Map<number, { resolve: (data: any) => void, reject: (error: Error) => void }>} */
  #waiting = new Map();
  /** @type {Error | undefined} */
  #closedBy;

  /**
   * @param {Port} port
   * @param {Handlers} handlers
   * @param {string} errorCode For what a handler throws without a code of ours.
   * @param {() => void} [onMessage]
   */
  constructor(port, handlers, errorCode, onMessage) {
    this.#port = port;
    port.onmessage = async ({ data: parts }) => {
      onMessage?.();
      const message = unpack(parts);
      const { id, method, data } = message;
      if (!method) return this.#settle(message);
      if (!id) return handlers[method]?.(data);
      try {
        this.#post({ id, data: await handlers[method](data) });
      } catch (error) {
        this.#post({ id, error: toPlain(error, errorCode) });
      }
    };
  }

  /**
   * @param {string} method
   * @param {unknown} [data]
   */
  notify(method, data) {
    this.#post({ method, data });
  }

  /**
   * @param {string} method
   * @param {unknown} [data]
   * @returns {Promise<any>}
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

  /** @param {{ id: number, data: unknown, error?: import("./errors.js").PlainError }} reply */
  #settle({ id, data, error }) {
    const call = this.#waiting.get(id);
    this.#waiting.delete(id);
    if (error) call?.reject(fromPlain(error));
    else call?.resolve(data);
  }

  /** @param {object} message */
  #post(message) {
    /** @type {unknown[]} */
    const parts = [];
    /** @type {Set<any>} */
    const moved = new Set();
    const text = JSON.stringify(message, (_, value) => {
      if (typeof value !== "object") return value;
      if (ArrayBuffer.isView(value)) moved.add(value.buffer);
      else if (MOVABLE.test(value?.[Symbol.toStringTag])) moved.add(value);
      else if (!isBlob(value)) return value;
      return { [ATTACHMENT]: parts.push(value) - 1 };
    });
    this.#port.postMessage([...parts, text], [...moved]);
  }
}

/**
 * Unlike `instanceof`, this also knows a file from another frame.
 * @param {any} value
 * @returns {value is Blob}
 */
export function isBlob(value) {
  return /^(Blob|File)$/.test(value?.[Symbol.toStringTag]);
}

/** @param {any[]} parts */
function unpack(parts) {
  const text = parts.pop();
  if (!parts.length) return JSON.parse(text);
  return JSON.parse(text, (_, value) => parts[value?.[ATTACHMENT]] ?? value);
}
