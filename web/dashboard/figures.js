// Turns the rows of `/v1/report` into the page's sections.
import { distributionChart, trendChart } from "./charts.js";
import {
  addTotals,
  budgets,
  byId,
  element,
  labelColumn,
  MISSES_ALLOWED,
  ms,
  number,
  percent,
  table,
} from "./tables.js";

/** @import { Column } from "./tables.js" */

const MOST_DEVICES = 10;
const INCIDENTS = /** @type {Record<string, string>} */ ({
  plan_change: "plan changed",
  plan_failed: "plan failed",
  error: "error",
});

/** @satisfies {Record<string, Column>} */
const COLUMNS = {
  frames: ["frames", (row) => number(row.count)],
  p50: ["p50", (row) => ms(row.p50_ms)],
  p95: ["p95", (row) => ms(row.p95_ms)],
  p99: ["p99", (row) => ms(row.p99_ms)],
  budget: ["budget", budgets],
  late: ["late frames", (row) => percent(row.late_share), (row) => row.late_share > MISSES_ALLOWED],
  carried: ["carried frames", (row) => percent(row.carried_share)],
  carriedP95: [
    "their p95",
    (row) => ms(row.carried_p95_ms),
    (row) => row.carried_late_share > MISSES_ALLOWED,
  ],
  share: [
    "visits within budget",
    (row) => percent(row.visits_within_budget),
    (row) => (row.visits_within_budget ?? 1) < 1 - MISSES_ALLOWED,
  ],
  visits: ["visits", (row) => number(row.visits)],
  total: ["total", (row) => number(row.visits)],
  within: ["within", (row) => number(row.within_budget_visits)],
  over: ["over", (row) => number(row.over_budget_visits)],
  failed: ["failed starts", (row) => number(row.failed_visits), (row) => row.failed_visits > 0],
  idle: ["idle", (row) => number(row.idle_visits)],
  visitP95: ["median visit's p95", (row) => ms(row.visit_p95_ms)],
  startup: ["start-up p50", (row) => ms(row.startup_p50_ms)],
};
const OUTCOMES = /** @type {const} */ (["within", "over", "failed", "idle", "total"]);
/** What each figure of the headline is held to, and whether it misses that. */
const TARGETS = /** @type {const} */ ({
  share: [`under ${100 * (1 - MISSES_ALLOWED)}%`, COLUMNS.share[2]],
  p95: ["over budget", COLUMNS.late[2]],
  late: [`over ${100 * MISSES_ALLOWED}%`, COLUMNS.late[2]],
  visits: [],
  frames: [],
  failed: ["should be 0", COLUMNS.failed[2]],
  carried: ["over budget", COLUMNS.carriedP95[2]],
});
const columns = (/** @type {(keyof typeof COLUMNS)[]} */ ...names) =>
  names.map((name) => /** @type {Column} */ (COLUMNS[name]));

/**
 * @param {Record<string, any[]>} reports
 * @param {string} by How `groups` is grouped.
 */
export function showFigures({ all: [whole], groups, periods, plans, devices }, by) {
  const carried = whole.carried_frames ? columns("carried", "carriedP95") : [];
  const labels = by.split(",").filter(Boolean).map(labelColumn);
  const ofFrames = columns("p95", "budget", "late", "p50", "p99", "frames");
  const ofVisits = columns("share", ...OUTCOMES, "visitP95", "startup");
  showHeadline(whole);
  byId("overflow").replaceChildren(...Object.entries(whole.overflow).map(overflowWarning));
  byId("carried-note").hidden = !carried.length;
  byId("groups").replaceChildren(table([...labels, ...ofFrames, ...carried], groups));
  byId("visits").replaceChildren(table([...labels, ...ofVisits], groups));
  if (groups.length > 1) addTotals(byId("visits").firstChild, labels.length, ofVisits, whole);
  showStages(groups, labels);
  showCharts(whole, periods);
  showIncidents(plans);
  showDevices(devices, carried.slice(0, 1));
}

/** @param {[string, number]} overflow A label that had too many values, and a count of batches. */
function overflowWarning([field, count]) {
  const what = field === "group" ? "combinations of labels" : `values of ${field}`;
  return element("p", `There were too many ${what}. Batches counted as "other": ${number(count)}.`);
}

/** @param {any} whole */
function showHeadline(whole) {
  const figures = Object.entries(TARGETS).map(([name, [miss, isMissed]]) => {
    const [title, text] = COLUMNS[/** @type {keyof typeof TARGETS} */ (name)];
    const figure = element("div", element("dt", title), element("dd", text(whole)));
    if (miss && isMissed(whole)) {
      figure.append(element("dd", element("small", miss)));
      figure.className = "missed";
    }
    return name === "carried" && !whole.carried_frames ? "" : figure;
  });
  byId("headline").replaceChildren(...figures);
  const [within, over, failed, idle] = columns("within", "over", "failed", "idle").map(([, text]) =>
    text(whole),
  );
  byId("outcomes").textContent =
    `Visits: ${within} within budget, ${over} over, ${failed} failed to start, ${idle} idle. ` +
    "A failed start counts against the share. An idle visit had no frame to judge, and is left out of it.";
}

/**
 * @param {any} whole
 * @param {any[]} periods
 */
function showCharts(whole, periods) {
  const budgetMs = whole.min_budget_ms === whole.max_budget_ms ? whole.budget_ms : undefined;
  const busy = periods.filter((period) => period.count);
  byId("trend").replaceChildren(whole.count ? trendChart(busy, budgetMs) : "No frames.");
  byId("distribution").replaceChildren(
    whole.count
      ? distributionChart(whole.distribution, whole.late_distribution, budgetMs)
      : "No frames.",
  );
  for (const note of document.querySelectorAll(".budget-note")) {
    note.textContent =
      budgetMs === undefined
        ? `Budgets range from ${budgets(whole)}, so no line marks one.`
        : budgetMs && `The budget is ${budgets(whole)}.`;
  }
}

/**
 * @param {any[]} devices
 * @param {Column[]} more
 */
function showDevices(devices, more) {
  const slowest = devices
    .filter((row) => row.visit_p95_ms)
    .sort((a, b) => b.visit_p95_ms - a.visit_p95_ms);
  const labels = ["device", "device_id"].map(labelColumn);
  const figures = columns("visitP95", "budget", "share", ...OUTCOMES, "frames");
  byId("devices").replaceChildren(
    table([...labels, ...figures, ...more], slowest.slice(0, MOST_DEVICES)),
  );
}

/** @param {any[]} plans */
function showIncidents(plans) {
  const rows = plans.flatMap(({ variant, backend, incidents }) =>
    Object.entries(incidents).map(([key, count]) => {
      const [kind, reason] = key.split(":");
      return {
        kind: INCIDENTS[kind],
        reason,
        count,
        plan: variant ? `${variant} on ${backend}` : "–",
      };
    }),
  );
  /** @type {Column[]} */
  const titled = [
    ...["kind", "reason", "plan"].map(labelColumn),
    ["count", (row) => number(row.count)],
  ];
  byId("incidents").replaceChildren(
    table(
      titled,
      rows.filter((row) => row.kind).sort((a, b) => b.count - a.count),
    ),
  );
}

/**
 * @param {any[]} groups
 * @param {Column[]} labels
 */
function showStages(groups, labels) {
  const rows = groups.flatMap((group) =>
    group.stages.map((/** @type {any} */ stage, /** @type {number} */ index) => ({
      ...stage,
      group: index ? undefined : group,
      served: group.count + group.carried_frames,
    })),
  );
  /** @type {Column[]} */
  const firstRowOnly = labels.map(([title, text]) => [
    title,
    (row) => (row.group ? text(row.group) : ""),
  ]);
  /** @type {(key: string) => Column[1]} */
  const share = (key) => (row) => percent(row.served ? row[key] / row.served : null);
  /** @type {Column[]} */
  const titled = [
    ...firstRowOnly,
    ["stage", (row) => row.name],
    // A model with a single stage reports no times for that stage, only those of its frames.
    ["ran on", (row) => (row.frames ? share("frames")(row) : "–")],
    ["carried on", share("carried_frames")],
    ["runs a frame", (row) => (row.frames ? (row.runs / row.frames).toFixed(1) : "–")],
    ["p50", (row) => ms(row.p50_ms)],
    ["p95", (row) => ms(row.p95_ms)],
  ];
  byId("pipelines").hidden = !rows.length;
  byId("stages").replaceChildren(table(titled, rows));
}
