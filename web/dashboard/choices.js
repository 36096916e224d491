// What the reader has chosen. The page's URL holds it, so that it survives a reload and can be shared.
import { shown } from "./tables.js";

export const FILTERS = ["tier", "cohort", "browser", "release"];
const PERIODS = { 24: "24 hours", 72: "3 days", 168: "7 days", 720: "30 days" };
const GROUPINGS = ["tier,cohort", "tier", "cohort", "backend", "variant", "browser", "release"];
const DEFAULTS = /** @type {Record<string, string>} */ ({ hours: "24", by: GROUPINGS[0] });

/** @typedef {[string | null, string]} Choice A value and its text. An empty label is a value too. */

/** @type {(name: string) => string | null} */
export const chosen = (name) =>
  new URLSearchParams(location.search).get(name) ?? DEFAULTS[name] ?? null;

/**
 * The chosen release's whole id, where the URL has only its start.
 * @param {string} name
 * @param {{ release: string }[]} rows
 */
export function chosenRelease(name, rows) {
  const start = chosen(name);
  const ids = new Set(rows.map((row) => row.release).filter((id) => start && id.startsWith(start)));
  return ids.size === 1 ? [...ids][0] : start;
}

/** @param {Record<string, string | null>} changes */
export function choose(changes) {
  const query = new URLSearchParams(location.search);
  for (const [name, value] of Object.entries(changes)) {
    if (value === null) query.delete(name);
    else query.set(name, value);
  }
  history.pushState(null, "", `?${query}`);
}

/** @type {(select: HTMLSelectElement) => string | null} */
export const selected = (select) => (select.selectedOptions[0].dataset.all ? null : select.value);

/**
 * The selected value is offered even if no data has it, so that a menu always says what is shown.
 * @param {string} name
 * @param {Choice[]} choices
 * @param {string | null} [value]
 */
export function offer(name, choices, value = chosen(name)) {
  const texts = new Map(choices);
  if (!texts.has(value)) texts.set(value, shown(name, value ?? ""));
  const options = [...texts].map(([own, text]) => {
    const option = new Option(text, own ?? "", false, own === value);
    if (own === null) option.dataset.all = "yes";
    return option;
  });
  const select = /** @type {HTMLSelectElement} */ (document.querySelector(`[name=${name}]`));
  // Replacing the options would close an open menu, so one that has the focus is left alone.
  if (!select.length || !select.matches(":focus") || selected(select) !== value)
    select.replaceChildren(...options);
}

/** @param {Record<string, any[]>} [reports] */
export function showChoices({ labels = [], browsers = [] } = {}) {
  offer("hours", Object.entries(PERIODS));
  offer(
    "by",
    GROUPINGS.map((by) => [by, by.replace(",", " and ")]),
  );
  /** @type {(name: string, values: string[], value?: string | null) => void} */
  const offerFilter = (name, values, value) => {
    /** @type {Choice[]} */
    const choices = values.map((label) => [label, shown(name, label)]);
    offer(name, [[null, "all"], ...choices], value);
  };
  const column = (/** @type {string} */ name) => labels.map((row) => row[name]);
  for (const name of ["tier", "cohort"]) offerFilter(name, column(name).sort());
  offerFilter("release", column("release"), chosenRelease("release", labels));
  // A browser's name alone stands for all of its versions.
  const names = browsers.flatMap(({ browser }) => [browser.replace(/ \S*$/, ""), browser]);
  offerFilter("browser", names.sort(new Intl.Collator("en", { numeric: true }).compare));
}
