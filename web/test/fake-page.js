// The little of a page that telemetry and storage touch.

class FakeStorage {
  #isFull = false;

  fill() {
    this.#isFull = true;
  }

  setItem(key, value) {
    if (this.#isFull) throw new DOMException("full", "QuotaExceededError");
    this[key] = value;
  }

  removeItem(key) {
    delete this[key];
  }
}

/** Puts a new page's globals in place. The collector answers `status`, and keeps what it took. */
export function openPage() {
  const window = new EventTarget();
  const page = { window, status: 204, received: [], beacons: [], reported: [] };
  const globals = {
    localStorage: new FakeStorage(),
    document: new EventTarget(),
    addEventListener: window.addEventListener.bind(window),
    reportError: (error) => page.reported.push(error),
    navigator: {
      userAgent: "Mozilla/5.0 Firefox/150.0",
      sendBeacon: (_, body) => page.beacons.push(JSON.parse(body)),
    },
    fetch: async (url, { body }) => {
      if (page.status === 204) page.received.push({ url, ...JSON.parse(body) });
      return { status: page.status };
    },
  };
  for (const [name, value] of Object.entries(globals)) {
    Object.defineProperty(globalThis, name, { value, configurable: true });
  }
  return page;
}

/** Lets everything run that waits for no timer. */
export const settle = () => new Promise(setImmediate);
