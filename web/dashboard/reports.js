// Asks the collector for the rows of a report.
import { chosen } from "./choices.js";

/**
 * @param {string} by
 * @param {string[]} filters The choices to apply.
 * @param {AbortSignal} signal
 * @param {string | null} [hours]
 * @returns {Promise<any[]>}
 */
export async function report(by, filters, signal, hours = chosen("hours")) {
  const query = new URLSearchParams({ by, hours: hours ?? "" });
  for (const name of filters) {
    const value = chosen(name);
    if (value !== null) query.set(name, value);
  }
  const url = new URL(`v1/report?${query}`, location.origin + location.pathname);
  const response = await fetch(url, { signal }).catch(() => {
    throw new Error("The collector cannot be reached. This page keeps trying.");
  });
  if (response.ok) return response.json();
  throw new Error(
    response.status === 400
      ? await response.text()
      : `The collector answered ${response.status}. This page keeps trying.`,
  );
}
