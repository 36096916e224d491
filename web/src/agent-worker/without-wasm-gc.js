// WebAssembly GC crashes the page on iOS 18.3 (WebKit bug 293113). Pyodide has two small modules
// that use it, and does their work in JavaScript if they do not compile. So here they do not.
// Import this before Pyodide, which compiles one of them as it loads.

// By what they export.
const USES_GC = /trampoline_call|JsvError_Check/;
const LONGEST_BYTES = 2_000;

// An iPad calls itself a Mac, and a worker cannot ask for a touch screen.
const { userAgent } = navigator;
if (/Mac OS X.*AppleWebKit/.test(userAgent) && !userAgent.includes("Chrome/")) {
  const { compile, Module } = WebAssembly;
  WebAssembly.compile = (bytes) => compile(unlessGc(bytes));
  WebAssembly.Module = new Proxy(Module, {
    construct: (_, [bytes]) => new Module(unlessGc(bytes)),
  });
}

/**
 * @template {AllowSharedBufferSource} T
 * @param {T} bytes
 * @returns {T | Uint8Array<ArrayBuffer>} Empty bytes fail to compile, as GC does without support.
 */
function unlessGc(bytes) {
  const isSuspect = bytes.byteLength <= LONGEST_BYTES;
  return isSuspect && USES_GC.test(new TextDecoder().decode(bytes)) ? new Uint8Array() : bytes;
}
