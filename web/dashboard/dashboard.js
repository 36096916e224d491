import { distributionChart, trendChart } from "./charts.js";

const FILTERS = ["tier", "cohort", "release"];
const ALL = "*";
const MOST_DEVICES = 10;
const INCIDENTS = /** @type {Record<string, string>} */ ({
  plan_change: "plan changed",
  plan_failed: "plan failed",
  error: "error",
});

const form = /** @type {HTMLFormElement} */ (document.querySelector("form"));
const byId = (/** @type {string} */ id) => /** @type {any} */ (document.getElementById(id));
const shown = (/** @type {string} */ name, /** @type {string} */ label) =>
  (name === "release" ? label.slice(0, 12) : label) || "(none)";
const ms = (/** @type {number | null} */ value) =>
  value === null ? "–" : `${value.toFixed(value < 10 ? 1 : 0)} ms`;
const percent = (/** @type {number | null} */ share) =>
  share === null ? "–" : `${(100 * share).toFixed(1)}%`;
const number = (/** @type {number} */ value) => value.toLocaleString("en");

/** @typedef {[string, (row: any) => string, ((row: any) => boolean)?]} Column A title, a text, and whether it is bad. */

/** @type {Column[]} */
const FIGURES = [
  ["frames", (row) => number(row.count)],
  ["p50", (row) => ms(row.p50_ms)],
  ["p95", (row) => ms(row.p95_ms), (row) => row.late_share > 0.05],
  ["p99", (row) => ms(row.p99_ms)],
  ["budget", (row) => ms(row.budget_ms)],
  ["visits", (row) => number(row.visits)],
  [
    "visits within budget",
    (row) => percent(row.visits_within_budget),
    (row) => (row.visits_within_budget ?? 1) < 0.95,
  ],
  ["median visit's p95", (row) => ms(row.visit_p95_ms)],
  ["failed starts", (row) => number(row.failed_visits), (row) => row.failed_visits > 0],
  ["start-up p50", (row) => ms(row.startup_p50_ms)],
];
/** @type {Column[]} */
const CARRIED = [
  ["carried frames", (row) => percent(row.carried_share)],
  ["their p95", (row) => ms(row.carried_p95_ms), (row) => row.carried_late_share > 0.05],
];

/**
 * @param {string} tag
 * @param {...(Node | string)} children
 */
function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * @param {Column[]} columns
 * @param {any[]} rows
 */
function table(columns, rows) {
  if (!rows.length) return element("p", "None.");
  const cell = (/** @type {any} */ row, /** @type {Column} */ [, text, isBad]) =>
    Object.assign(element("td", text(row)), { className: isBad?.(row) ? "missed" : "" });
  const head = element("tr", ...columns.map(([title]) => element("th", title)));
  return element(
    "table",
    head,
    ...rows.map((row) => element("tr", ...columns.map((c) => cell(row, c)))),
  );
}

/** @type {(name: string) => Column} */
const labelColumn = (name) => [name.replace("_", " "), (row) => shown(name, row[name])];

/**
 * @param {string} by
 * @param {string[]} [filters]
 * @returns {Promise<any[]>}
 */
async function report(by, filters = FILTERS) {
  const query = new URLSearchParams({ by, hours: form.hours.value });
  for (const name of filters) {
    if (form[name].value && form[name].value !== ALL) query.set(name, JSON.parse(form[name].value));
  }
  const response = await fetch(new URL(`v1/report?${query}`, location.origin + location.pathname));
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

/**
 * @param {HTMLSelectElement} select
 * @param {string} name
 * @param {string[]} labels
 * @param {HTMLOptionElement[]} first
 */
function offer(select, name, labels, ...first) {
  const chosen = select.value;
  const options = [...new Set(labels)].map(
    (label) => new Option(shown(name, label), JSON.stringify(label)),
  );
  select.replaceChildren(...first, ...options);
  if (options.some((option) => option.value === chosen)) select.value = chosen;
}

/**
 * @param {any[]} rows By release and tier.
 * @param {any[]} history By time and release, so that older releases come first.
 */
function showComparison(rows, history) {
  const [before, after] = [byId("before"), byId("after")];
  const isUnset = after.options.length < 2;
  const releases = history.map((row) => row.release).filter(Boolean);
  for (const select of [before, after]) offer(select, "release", releases);
  if (isUnset) {
    before.selectedIndex = Math.max(before.options.length - 2, 0);
    after.selectedIndex = after.options.length - 1;
  }
  const pairs = [...new Set(rows.map((row) => row.tier))].sort().map((tier) => {
    const of = (/** @type {HTMLSelectElement} */ select) =>
      rows.find(
        (row) => row.tier === tier && JSON.stringify(row.release) === select.value && row.count,
      );
    return { tier, old: of(before), now: of(after) };
  });
  const figure = (/** @type {any} */ row) =>
    row ? `${ms(row.p95_ms)} (${number(row.visits)} visits)` : "–";
  const change = (/** @type {any} */ { old, now }) =>
    old && now ? now.p95_ms / old.p95_ms - 1 : null;
  /** @type {Column[]} */
  const columns = [
    labelColumn("tier"),
    ["p95 before", ({ old }) => figure(old)],
    ["p95 after", ({ now }) => figure(now)],
    ["change", (pair) => percent(change(pair)), (pair) => (change(pair) ?? 0) > 0.1],
  ];
  byId("comparison").replaceChildren(
    table(
      columns,
      pairs.filter(({ old, now }) => old || now),
    ),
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
  const columns = [
    ...["kind", "reason", "plan"].map(labelColumn),
    ["count", (row) => number(row.count)],
  ];
  byId("incidents").replaceChildren(
    table(
      columns,
      rows.filter((row) => row.kind).sort((a, b) => b.count - a.count),
    ),
  );
}

/** @param {any[]} plans */
function showStages(plans) {
  const rows = plans.flatMap(({ variant, backend, count, carried_frames, stages }) =>
    stages.map((/** @type {any} */ stage, /** @type {number} */ index) => ({
      ...stage,
      plan: index ? "" : `${variant} on ${backend}`,
      served: count + carried_frames,
    })),
  );
  /** @type {(key: string) => Column[1]} */
  const share = (key) => (row) => percent(row.served ? row[key] / row.served : null);
  /** @type {Column[]} */
  const columns = [
    ["plan", (row) => row.plan],
    ["stage", (row) => row.name],
    // A model of one stage is timed with its frame.
    ["ran on", (row) => (row.frames ? share("frames")(row) : "–")],
    ["carried on", share("carried_frames")],
    ["runs a frame", (row) => (row.frames ? (row.runs / row.frames).toFixed(1) : "–")],
    ["p50", (row) => ms(row.p50_ms)],
    ["p95", (row) => ms(row.p95_ms)],
  ];
  byId("pipelines").hidden = !rows.length;
  byId("stages").replaceChildren(table(columns, rows));
}

let refreshes = 0;

async function refresh() {
  const turn = ++refreshes;
  const by = form.by.value;
  const [[whole], groups, periods, plans, devices, releases, history, choices] = await Promise.all([
    ...["", by, "time", "variant,backend", "device,device_id"].map((dimensions) =>
      report(dimensions),
    ),
    report("release,tier", ["tier", "cohort"]),
    report("time,release", ["tier", "cohort"]),
    report(FILTERS.join(), []),
  ]);
  if (turn !== refreshes) return; // a later choice has overtaken this one
  for (const name of FILTERS)
    offer(form[name], name, choices.map((row) => row[name]).sort(), new Option("all", ALL));
  byId("notice").textContent = whole
    ? ""
    : "Nothing was reported in this period. Set `collector` in a page's config.";
  /** @type {HTMLElement} */ (document.querySelector("main")).hidden = !whole;
  if (!whole) return;

  const carried = whole.carried_frames ? CARRIED : [];
  byId("carried-note").hidden = !carried.length;
  const headline = [...[6, 2, 5, 0, 8].map((index) => FIGURES[index]), ...carried.slice(0, 1)];
  byId("headline").replaceChildren(
    ...headline.map(([title, text]) =>
      element("div", element("dt", title), element("dd", text(whole))),
    ),
  );
  byId("groups").replaceChildren(
    table([...by.split(",").map(labelColumn), ...FIGURES, ...carried], groups),
  );
  showStages(plans);
  const busy = periods.filter((period) => period.count);
  byId("trend").replaceChildren(whole.count ? trendChart(busy, whole.budget_ms) : "No frames.");
  byId("distribution").replaceChildren(
    whole.count ? distributionChart(whole.distribution, whole.budget_ms) : "No frames.",
  );
  showIncidents(plans);
  showComparison(releases, history);
  const slowest = devices
    .filter((row) => row.visit_p95_ms)
    .sort((a, b) => b.visit_p95_ms - a.visit_p95_ms);
  const deviceColumns = [
    labelColumn("device"),
    labelColumn("device_id"),
    ...[7, 5, 6, 0].map((index) => FIGURES[index]),
    ...carried.slice(0, 1),
  ];
  byId("devices").replaceChildren(table(deviceColumns, slowest.slice(0, MOST_DEVICES)));
}

const update = () =>
  refresh().catch((error) => (byId("notice").textContent = `No report: ${error.message}`));
document.addEventListener("change", update);
setInterval(() => document.hidden || document.activeElement?.matches("select") || update(), 15_000);
update();
