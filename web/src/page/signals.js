/** @import { Signals } from "../shared/messages.js" */
/**
 * @typedef {new (onRecords: (records: { state: Signals["pressure"] }[]) => void) =>
 *   { observe(source: string): Promise<void>, disconnect(): void }} PressureObserverClass
 */

/**
 * Follows what only a window is told: visibility, CPU pressure and the network's return.
 * @param {() => void} onChange
 * @param {AbortSignal} signal
 * @returns {() => Signals}
 */
export function followSignals(onChange, signal) {
  /** @type {Signals["pressure"]} */
  let pressure = "unknown";
  document.addEventListener("visibilitychange", onChange, { signal });
  addEventListener("online", onChange, { signal });
  /** @type {PressureObserverClass | undefined} */
  const PressureObserver = Reflect.get(globalThis, "PressureObserver");
  if (PressureObserver) {
    const observer = new PressureObserver((records) => {
      pressure = records[records.length - 1].state;
      onChange();
    });
    observer.observe("cpu").catch(() => {}); // a permissions policy may refuse it
    signal.addEventListener("abort", () => observer.disconnect());
  }
  return () => ({ hidden: document.hidden, pressure, online: navigator.onLine });
}
