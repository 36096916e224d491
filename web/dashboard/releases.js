// Compares the latency of two releases, and warns of releases that fail to start.
import { chosen, chosenRelease, offer } from "./choices.js";
import {
  byId,
  element,
  labelColumn,
  MISSES_ALLOWED,
  ms,
  number,
  percent,
  shown,
  table,
} from "./tables.js";

/** @import { Column } from "./tables.js" */

const NOTABLE_SLOWDOWN = 0.1;

const firstSeen = (/** @type {any} */ row) =>
  row?.first_seen?.replace("T", " ").replace("Z", " UTC");

/**
 * @param {any[]} recent One row for each release in the period.
 * @param {import("./history.js").History} history
 */
export function showComparison(recent, { rows, problem }) {
  const releases = byRelease(rows ?? []);
  // "other" stands for all the releases that came past the limit, so it cannot be compared.
  const known = releases.filter((row) => row.release && row.release !== "other");
  const after = chosenRelease("after", known) ?? known.at(-1)?.release ?? null;
  const place = known.findIndex((row) => row.release === after);
  const before = chosenRelease("before", known) ?? known[place - 1]?.release ?? null;
  for (const [name, id] of Object.entries({ before, after })) {
    offer(
      name,
      known.map(({ release }) => [release, shown(name, release)]),
      id,
    );
    const date = firstSeen(known.find((row) => row.release === id));
    const absence = id && rows ? "no reports in this selection" : "";
    byId(`${name}-seen`).textContent = date ? `first seen ${date}` : absence;
  }
  const isCompared = (/** @type {any} */ row) => [before, after].includes(row.release);
  const failing = [
    ...recent.filter((row) => !isCompared(row) && row.failed_visits > MISSES_ALLOWED * row.visits),
    ...releases.filter((row) => isCompared(row) && row.failed_visits),
  ];
  byId("warnings").replaceChildren(...failing.reverse().map(warning));
  const ofTier = rows?.filter(({ tier }) => [null, tier].includes(chosen("tier")));
  byId("comparison").replaceChildren(
    ...(ofTier ? [comparison(ofTier, before, after)] : []),
    ...(problem || !rows ? [element("p", problem ?? "Loading…")] : []),
  );
}

/** @param {any[]} rows By release and tier. */
function byRelease(rows) {
  const releases = new Map();
  for (const { release, first_seen, visits, failed_visits } of rows) {
    const sum = releases.get(release) ?? { release, first_seen, visits: 0, failed_visits: 0 };
    sum.visits += visits;
    sum.failed_visits += failed_visits;
    releases.set(release, sum);
  }
  return [...releases.values()];
}

/** @param {any} row */
function warning({ release, failed_visits: failed, visits }) {
  const text = release
    ? `Release ${shown("release", release)} failed to start on ${number(failed)} of ${number(visits)} visits. Those are in no p95.`
    : `Starts that failed before their release was known: ${number(failed)}.`;
  return element("p", text);
}

/**
 * @param {any[]} rows
 * @param {string | null} before
 * @param {string | null} after
 */
function comparison(rows, before, after) {
  const pairs = [...new Set(rows.map((row) => row.tier))].sort().map((tier) => {
    const [old, now] = [before, after].map((id) =>
      rows.find((row) => row.tier === tier && row.release === id && row.count),
    );
    return { tier, old, now, change: old && now ? now.p95_ms / old.p95_ms - 1 : null };
  });
  const figure = (/** @type {any} */ row) => {
    if (!row) return "–";
    const visits = row.within_budget_visits + row.over_budget_visits;
    return `${ms(row.p95_ms)} (${number(visits)}\u00a0${visits === 1 ? "visit" : "visits"})`;
  };
  /** @type {Column[]} */
  const columns = [
    labelColumn("tier"),
    ["p95 before", ({ old }) => figure(old)],
    ["p95 after", ({ now }) => figure(now)],
    [
      "change",
      ({ change }) => (change > 0 ? "+" : "") + percent(change),
      ({ change }) => change > NOTABLE_SLOWDOWN,
    ],
  ];
  return table(
    columns,
    pairs.filter(({ old, now }) => old || now),
  );
}
