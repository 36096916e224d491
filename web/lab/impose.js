// Gives an emulated device's settings to every agent that a page starts.
(options) => {
  globalThis[Symbol.for("tierwise.imposed")] = options;
  if (options.collector) return;
  // An app can name a collector later, with configure().
  const isBatch = (url) => `${url}`.split("?")[0].endsWith("/v1/batches");
  const [realFetch, realBeacon] = [fetch, navigator.sendBeacon.bind(navigator)];
  window.fetch = async (url, ...rest) =>
    isBatch(url) ? new Response(null, { status: 204 }) : realFetch(url, ...rest);
  navigator.sendBeacon = (url, ...rest) => isBatch(url) || realBeacon(url, ...rest);
};
