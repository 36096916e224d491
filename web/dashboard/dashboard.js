// Fetches the reports for the chosen period and filters. If that fails, figures that were fetched
// for another choice are hidden, so that nobody mistakes them for the answer.
import { choose, chosen, FILTERS, selected, showChoices } from "./choices.js";
import { showFigures } from "./figures.js";
import { RELEASE_FILTERS, releaseHistory } from "./history.js";
import { showComparison } from "./releases.js";
import { report } from "./reports.js";
import { byId } from "./tables.js";

const REFRESH_MS = 15_000;
const TIMEOUT_MS = 30_000;

const main = /** @type {HTMLElement} */ (document.querySelector("main"));
const selection = () => JSON.stringify(["hours", "by", ...FILTERS].map(chosen));

/** @type {{ selection: string, at: Date, reports: Record<string, any[]> } | undefined} */
let last;
/** @type {AbortController | undefined} */
let loading;

/** @param {AbortSignal} signal */
async function fetchReports(signal) {
  /** @type {Record<string, [string, string[]]>} */
  const wanted = {
    all: ["", FILTERS],
    groups: [chosen("by") ?? "", FILTERS],
    periods: ["time", FILTERS],
    plans: ["variant,backend", FILTERS],
    devices: ["device,device_id", FILTERS],
    releases: ["release", RELEASE_FILTERS],
    labels: ["release,tier,cohort", []],
    browsers: ["browser", []],
  };
  const reports = Object.entries(wanted).map(async ([name, [by, filters]]) => [
    name,
    await report(by, filters, signal),
  ]);
  return Object.fromEntries(await Promise.all(reports));
}

/**
 * @param {string} text
 * @param {boolean} [offersClearing]
 */
function notify(text, offersClearing = false) {
  byId("notice").textContent = text;
  byId("clear").hidden = !offersClearing;
}

/** @param {Record<string, any[]>} reports */
function show(reports) {
  showChoices(reports);
  main.hidden = !reports.all.length;
  main.ariaBusy = "false";
  if (reports.all.length) {
    notify("");
    showFigures(reports, chosen("by") ?? "");
    compare();
  } else if (reports.labels.length) {
    notify("This period has reports, but none that match these filters.", true);
  } else {
    notify(
      "Nothing was reported in this period. Choose a longer one, or set `collector` in a page's config.",
    );
  }
}

function compare() {
  if (last?.selection === selection())
    showComparison(last.reports.releases, releaseHistory(compare));
}

async function refresh() {
  loading?.abort();
  loading = new AbortController();
  const { signal } = loading;
  try {
    const reports = await fetchReports(AbortSignal.any([signal, AbortSignal.timeout(TIMEOUT_MS)]));
    if (signal.aborted) return;
    last = { selection: selection(), at: new Date(), reports };
    show(reports);
  } catch (error) {
    if (signal.aborted) return; // a later choice has overtaken this one
    if (last?.selection !== selection()) main.hidden = true;
    const age = main.hidden ? "" : ` These figures are from ${last?.at.toLocaleString()}.`;
    notify(`${/** @type {Error} */ (error).message}${age}`);
  }
  loading = undefined;
}

function followUrl() {
  if (last?.selection === selection()) show(last.reports);
  else {
    showChoices(last?.reports);
    main.ariaBusy = "true";
    notify("Loading…");
  }
  refresh();
}

document.addEventListener("change", ({ target }) => {
  const select = /** @type {HTMLSelectElement} */ (target);
  choose({ [select.name]: selected(select) });
  followUrl();
});
byId("clear").addEventListener("click", () => {
  choose(Object.fromEntries(FILTERS.map((name) => [name, null])));
  followUrl();
});
addEventListener("popstate", followUrl);
setInterval(() => document.hidden || loading || refresh(), REFRESH_MS);
followUrl();
