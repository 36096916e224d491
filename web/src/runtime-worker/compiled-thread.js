// One more thread for a compiled model. It helps with every run until it is ended.

self.onmessage = async ({ data: { module, memory } }) => {
  try {
    const { exports } = await WebAssembly.instantiate(/** @type {WebAssembly.Module} */ (module), {
      tierwise: { memory },
    });
    postMessage(null);
    /** @type {() => void} */ (exports.help)();
  } catch (error) {
    reportError(error);
  }
};
