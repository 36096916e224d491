// What one visit leaves for the next. All of it can be learned again, so storage may be absent.

const MEMORY = "tierwise:memory:";
const ATTEMPT = "tierwise:attempt:";
const ROLL_CALL_MS = 1_500;
const GLANCE_MS = 50;
const ATTEMPT_LIFE_MS = 86_400_000;

/**
 * The handlers through which Python reads and writes its notes on one release.
 * @param {string} releaseId
 * @param {string} layers The visit's config as text: another config may choose another plan.
 * @param {AbortSignal} signal Aborts when the agent stops.
 */
export function notebook(releaseId, layers, signal) {
  const ownKey = `${ATTEMPT}${releaseId}:${crypto.getRandomValues(new Uint32Array(2)).join("")}`;
  // A mark may belong to a load that is under way in another tab; its owner answers here.
  const neighbours = new BroadcastChannel(ATTEMPT);
  /** @type {Set<string>} */
  const alive = new Set();
  neighbours.onmessage = ({ data }) => (data ? alive.add(data) : neighbours.postMessage(ownKey));
  // Leaving or reloading the page is no crash.
  addEventListener("pagehide", () => write(ownKey), { signal });
  signal.addEventListener("abort", () => {
    write(ownKey);
    neighbours.close();
  });

  const attempt = (/** @type {string | null} */ plan) =>
    write(ownKey, plan && { format: 1, expires_ms: Date.now() + ATTEMPT_LIFE_MS, plan });
  const marks = () =>
    storedKeys(ATTEMPT + releaseId).filter((key) => key !== ownKey && !alive.has(key));

  return {
    attempt,
    /** @param {object} findings */
    remember: (findings) => write(MEMORY + releaseId, { ...findings, layers }),
    /**
     * After a load that may have killed the tab, nothing is loaded before Python has its say.
     * @param {import("./workers/head-start.js").HeadStart} [guess]
     */
    headStart(guess) {
      const last = read(MEMORY + releaseId);
      const hasServed = last?.head_start?.load?.model?.sha256 === guess?.load.model.sha256;
      const early = last?.layers === layers ? last.head_start : (!last || hasServed) && guess;
      if (!early?.load?.worker || marks().length) return;
      attempt(early.plan);
      return early;
    },
    async recall() {
      for (const key of [...storedKeys(MEMORY), ...storedKeys(ATTEMPT)]) {
        if (!(read(key)?.expires_ms > Date.now())) write(key);
      }
      const suspects = marks();
      if (suspects.length) {
        alive.clear();
        neighbours.postMessage(null);
        for (let ms = 0; ms < ROLL_CALL_MS && marks().length; ms += GLANCE_MS)
          await new Promise((resolve) => setTimeout(resolve, GLANCE_MS));
      }
      const abandoned = marks().filter((key) => suspects.includes(key));
      const unfinished = abandoned.map((key) => String(read(key)?.plan));
      for (const key of abandoned) write(key);
      return { memory: read(MEMORY + releaseId)?.memory ?? null, unfinished };
    },
  };
}

/** @param {string} prefix */
export function storedKeys(prefix) {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  } catch {
    return [];
  }
}

/** @param {string} key */
export function read(key) {
  try {
    return JSON.parse(localStorage[key]);
  } catch {}
}

/**
 * Returns whether it worked.
 * @param {string} key
 * @param {unknown} [value] Without one, the key is removed.
 */
export function write(key, value) {
  try {
    if (value) localStorage.setItem(key, JSON.stringify(value));
    else localStorage.removeItem(key);
    return true;
  } catch {
    return false;
  }
}
