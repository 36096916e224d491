// Figures as text, and tables of them. Labels go in as text nodes, since anyone can send a label.

/** A p95 budget is met if no more than this share of frames, or of visits, is over it. */
export const MISSES_ALLOWED = 0.05;

export const byId = (/** @type {string} */ id) => /** @type {any} */ (document.getElementById(id));
export const shown = (/** @type {string} */ name, /** @type {string} */ label) =>
  (["release", "before", "after"].includes(name) ? label.slice(0, 12) : label) || "(none)";
export const ms = (/** @type {number | null} */ value) =>
  value === null ? "–" : `${value.toFixed(value < 10 ? 1 : 0)} ms`;
export const percent = (/** @type {number | null} */ share) =>
  share === null ? "–" : `${(100 * share).toFixed(1)}%`;
export const number = (/** @type {number} */ value) => value.toLocaleString("en");
/** The budgets that a row's frames were served under. */
export const budgets = (/** @type {any} */ { min_budget_ms: least, max_budget_ms: most }) =>
  least === null ? "–" : `${[...new Set([least, most])].map(number).join(" to ")} ms`;

/** @typedef {[string, (row: any) => string, ((row: any) => boolean)?]} Column A title, a text, and whether it is bad. */

/**
 * @param {string} tag
 * @param {...(Node | string)} children
 */
export function element(tag, ...children) {
  const made = document.createElement(tag);
  made.append(...children);
  return made;
}

/**
 * @param {Column[]} columns
 * @param {any[]} rows
 */
export function table(columns, rows) {
  if (!rows.length) return element("p", "None.");
  const head = element("tr", ...columns.map(([title]) => element("th", title)));
  return element(
    "table",
    head,
    ...rows.map((row) => element("tr", ...columns.map((c) => cell(row, c)))),
  );
}

/**
 * @param {HTMLTableElement} to
 * @param {number} labels How many columns come before `columns`.
 * @param {Column[]} columns
 * @param {any} whole
 */
export function addTotals(to, labels, columns, whole) {
  const title = Object.assign(element("td", "all"), { colSpan: labels });
  to.append(element("tfoot", element("tr", title, ...columns.map((one) => cell(whole, one)))));
}

/** @type {(row: any, column: Column) => HTMLElement} */
const cell = (row, [, text, isBad]) =>
  Object.assign(element("td", text(row)), { className: isBad?.(row) ? "missed" : "" });

/** @type {(name: string) => Column} */
export const labelColumn = (name) => [name.replace("_", " "), (row) => shown(name, row[name])];
