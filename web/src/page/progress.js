/**
 * Sums the workers' reports on single files into one figure.
 * @param {(progress: { stage: string, loaded: number, total: number }) => void} [listener]
 * @returns {(report: { stage: string, file?: import("../shared/files.js").PinnedFile, loaded?: number }) => void}
 */
export function progressReporter(listener) {
  /** @type {Map<string, { loaded: number, total: number }>} */
  const files = new Map();
  return ({ stage, file, loaded = 0 }) => {
    if (file) {
      const before = files.get(file.sha256)?.loaded ?? 0;
      files.set(file.sha256, { loaded: Math.max(before, loaded), total: file.size ?? 0 });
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
