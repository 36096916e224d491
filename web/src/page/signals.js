/**
 * Follows what only a window is told: visibility, CPU pressure and the network's return.
 * @param {() => void} onChange
 * @param {AbortSignal} signal
 */
export function followSignals(onChange, signal) {
  let pressure = "unknown";
  document.addEventListener("visibilitychange", onChange, { signal });
  addEventListener("online", onChange, { signal });
  const { PressureObserver } = /** @type {any} */ (globalThis);
  if (PressureObserver) {
    const observer = new PressureObserver((/** @type {{ state: string }[]} */ records) => {
      pressure = records[records.length - 1].state;
      onChange();
    });
    observer.observe("cpu").catch(() => {}); // a permissions policy may refuse it
    signal.addEventListener("abort", () => observer.disconnect());
  }
  return () => ({ hidden: document.hidden, pressure, online: navigator.onLine });
}
