/**
 * Makes `source` run first in each of Tierwise's workers of one kind. It works by wrapping the
 * page's `Worker`, so the shipped code needs no hook for it.
 * @param {string} kind
 * @param {string} source
 */
// biome-ignore lint/correctness/noUnusedVariables: the lab appends the call
function patchWorkers(kind, source) {
  const blobs = new Map();
  const { createObjectURL } = URL;
  URL.createObjectURL = (blob) => {
    const url = createObjectURL(blob);
    blobs.set(url, blob);
    return url;
  };
  window.Worker = class extends Worker {
    constructor(url, options) {
      const parts = [`{${source}};`, blobs.get(url)];
      const patched = () => URL.createObjectURL(new Blob(parts, { type: "text/javascript" }));
      super(options?.name === `tierwise-${kind}` ? patched() : url, options);
    }
  };
}
