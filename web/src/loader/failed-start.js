// Tells the collector of a start that failed before Python had read the settings.
import { Outbox } from "../page/telemetry/outbox.js";
import { hex } from "../shared/files.js";

/** @import { StartOptions, TierwiseError } from "../index.js" */

const BROWSERS = {
  CriOS: "Chrome-iOS",
  FxiOS: "Firefox-iOS",
  EdgiOS: "Edge-iOS",
  "EdgA?": "Edge",
  Firefox: "Firefox",
  Chrome: "Chrome",
  Version: "Safari",
};

/**
 * @param {TierwiseError} error
 * @param {import("../page/raw-settings.js").RawSettings} setting
 * @param {string} [release]
 * @param {StartOptions["onTelemetry"]} [veto]
 */
export function reportFailedStart({ code }, setting, release = "", veto) {
  const collector = setting("collector");
  // An attribute without a value means yes.
  const hasConsent = ["true", ""].includes(`${setting("telemetry_consent") ?? true}`);
  const isSampled = Math.random() < Number(setting("telemetry_sample") ?? 1);
  if (!(collector && hasConsent && isSampled)) return;
  // The collector refuses a label that is long or has control characters.
  const label = (/** @type {string} */ name) =>
    [...`${setting(name) ?? ""}`.replace(/\p{C}/gu, "")].slice(0, 64).join("");
  const reason = typeof code === "string" ? code : "internal";
  const batch = {
    format: 1,
    visit: hex(crypto.getRandomValues(new Uint8Array(16))),
    sequence: 0,
    release,
    tier: "unknown",
    cohort: label("cohort"),
    browser: browserName() ?? "unknown",
    device_id: label("device_id"),
    summary: { plan: {}, within_budget: true, gave_up: false, failed: true },
    incidents: [{ kind: "error", reason, plan: {}, count: 1 }],
  };
  const outbox = new Outbox(`${collector}`, { veto });
  outbox.add(batch, true);
  outbox.send();
}

/** As `browser/probe.py` names it for the visits that do start. */
function browserName() {
  try {
    for (const [token, name] of Object.entries(BROWSERS)) {
      const version = navigator.userAgent.match(`${token}/(\\d+)`);
      if (version) return `${name} ${version[1]}`;
    }
  } catch {
    // Privacy extensions install getters that throw.
  }
}
