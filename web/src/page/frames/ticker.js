// A timer that keeps its pace in a hidden tab, where the page's own timers slow down.
const SOURCE = "onmessage = ({ data }) => setTimeout(() => postMessage(0), data);";

/**
 * @param {() => void} onTick
 * @param {AbortSignal} signal
 * @returns {(ms: number) => void} Asks for one tick, unless one is on its way.
 */
export function ticker(onTick, signal) {
  /** @type {Worker | undefined} */
  let worker;
  let isAsked = false;
  const tick = () => {
    isAsked = false;
    onTick();
  };
  function startWorker() {
    const url = URL.createObjectURL(new Blob([SOURCE], { type: "text/javascript" }));
    const started = new Worker(url, { name: "tierwise-ticker" });
    started.onmessage = tick;
    signal.addEventListener("abort", () => {
      started.terminate();
      URL.revokeObjectURL(url);
    });
    return started;
  }
  return (ms) => {
    if (isAsked || signal.aborted) return;
    isAsked = true;
    if (document.hidden) (worker ??= startWorker()).postMessage(ms);
    else setTimeout(tick, ms);
  };
}
