// JSON in localStorage. All of it can be learned again, so storage may be absent, full or damaged.

/** @param {string} prefix */
export function storedKeys(prefix) {
  try {
    return Object.keys(localStorage).filter((key) => key.startsWith(prefix));
  } catch {
    return [];
  }
}

/**
 * @template T What the caller stores under this key.
 * @param {string} key
 * @returns {T | undefined}
 */
export function read(key) {
  try {
    return JSON.parse(localStorage[key]);
  } catch {
    return undefined;
  }
}

/**
 * Returns whether it worked.
 * @param {string} key
 * @param {object} value
 */
export function write(key, value) {
  try {
    localStorage.setItem(key, JSON.stringify(value));
    return true;
  } catch {
    return false;
  }
}

/** @param {string} key */
export function remove(key) {
  try {
    localStorage.removeItem(key);
  } catch {
    // Without storage, there is nothing to remove.
  }
}
