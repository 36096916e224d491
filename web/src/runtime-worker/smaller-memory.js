// onnxruntime-web asks for a shared memory that may grow to 4 GB, even on one thread. A browser
// reserves all of that at once, and iOS 16 and 17 refuse. A module also accepts a lower maximum.

/** From now on, a memory that is refused is asked for again with half the maximum. */
export function settleForSmallerMemory() {
  WebAssembly.Memory = new Proxy(WebAssembly.Memory, {
    construct(Memory, [wanted]) {
      for (let { maximum } = wanted; ; maximum >>= 1) {
        try {
          return new Memory({ ...wanted, maximum });
        } catch (error) {
          if (!(error instanceof RangeError && maximum > wanted.initial * 2)) throw error;
        }
      }
    },
  });
}
