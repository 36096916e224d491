/**
 * Sums the workers' reports on single files into one figure.
 * @param {import("../index.js").StartOptions["onProgress"]} [listener]
 * @returns {(report: import("../shared/messages.js").Progress) => void}
 */
export function progressReporter(listener) {
  /** @type {Map<string, { loaded: number, total: number }>} */
  const files = new Map();
  return ({ stage, file, loaded = 0 }) => {
    if (file) {
      const before = files.get(file.sha256)?.loaded ?? 0;
      files.set(file.sha256, { loaded: Math.max(before, loaded), total: file.size });
    }
    const sum = { stage, loaded: 0, total: 0 };
    for (const part of files.values()) {
      sum.loaded += part.loaded;
      sum.total += part.total;
    }
    try {
      listener?.(sum);
    } catch (error) {
      reportError(error); // the app's bug must not stop the agent
    }
  };
}
