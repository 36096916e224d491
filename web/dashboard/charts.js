// Small SVG charts. Labels go in as text nodes, since anyone can send a label.

const [WIDTH, HEIGHT, LEFT, RIGHT, TOP, BOTTOM] = [520, 200, 56, 484, 14, 176];

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
function shape(tag, attributes, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, `${value}`);
  element.append(...children);
  return element;
}

/** @type {(x: number, y: number, words: string, anchor?: string) => SVGElement} */
const text = (x, y, words, anchor = "start") =>
  shape("text", { x, y, "text-anchor": anchor }, words);

/** @type {(name: string, parts: SVGElement[]) => SVGElement} */
const chart = (name, parts) =>
  shape(
    "svg",
    { viewBox: `0 0 ${WIDTH} ${HEIGHT}`, role: "img", "aria-label": name },
    shape("path", { class: "axis", d: `M${LEFT} ${BOTTOM}H${RIGHT}` }),
    ...parts,
  );

/**
 * @param {any[]} periods
 * @param {number} budgetMs
 */
export function trendChart(periods, budgetMs) {
  const highest = Math.max(...periods.map((period) => period.p99_ms));
  const top = Math.max(highest, Math.min(budgetMs, 5 * highest));
  const times = periods.map((period) => Date.parse(period.time));
  const span = times[times.length - 1] - times[0];
  const x = (/** @type {number} */ i) =>
    LEFT + (RIGHT - LEFT) * (span ? (times[i] - times[0]) / span : 0.5);
  const y = (/** @type {number} */ ms) => BOTTOM - ((BOTTOM - TOP) * ms) / top;
  const last = periods.length - 1;
  const parts = ["p50", "p95", "p99"].flatMap((rank) => {
    const tone = rank === "p95" ? "good" : "";
    const values = periods.map((period) => period[`${rank}_ms`]);
    const dots = values.map((ms, i) => {
      const about = `${periods[i].time}: ${rank} ${ms} ms, of ${periods[i].count} frames`;
      return shape("circle", { class: tone, cx: x(i), cy: y(ms), r: 3 }, shape("title", {}, about));
    });
    const points = values.map((ms, i) => `${x(i)},${y(ms)}`).join(" ");
    const nudge = { p50: 9, p95: 4, p99: -4 }[rank] ?? 0;
    return [
      shape("polyline", { class: `series ${tone}`, points }),
      ...dots,
      text(x(last) + 7, y(values[last]) + nudge, rank),
    ];
  });
  if (budgetMs <= top)
    parts.push(shape("path", { class: "budget", d: `M${LEFT} ${y(budgetMs)}H${RIGHT}` }));
  const moment = (/** @type {number} */ i) =>
    periods[i].time.replace("T", " ").replace("Z", " UTC");
  parts.push(
    text(0, TOP + 4, `${Math.round(top)} ms`),
    text(0, BOTTOM, "0"),
    text(LEFT, HEIGHT - 6, moment(0)),
  );
  if (span) parts.push(text(RIGHT, HEIGHT - 6, moment(last), "end"));
  return chart("Latency over time, with the budget as a dashed line", parts);
}

/**
 * @param {[number, number][]} distribution Milliseconds and their counts, in order.
 * @param {number} budgetMs
 */
export function distributionChart(distribution, budgetMs) {
  const barsPerDoubling = 6;
  // Bars are counted from the budget, so that none lies on both sides of it.
  const barOf = (/** @type {number} */ ms) =>
    Math.floor(barsPerDoubling * Math.log2(ms / budgetMs));
  const msOf = (/** @type {number} */ bar) =>
    Number((budgetMs * 2 ** (bar / barsPerDoubling)).toPrecision(2));
  const counts = new Map();
  for (const [ms, n] of distribution) counts.set(barOf(ms), (counts.get(barOf(ms)) ?? 0) + n);
  const [first, end] = [Math.min(...counts.keys()) - 1, Math.max(...counts.keys()) + 2];
  const step = (RIGHT - LEFT) / (end - first);
  const most = Math.max(...counts.values());
  const x = (/** @type {number} */ bar) => LEFT + (bar - first) * step;
  const parts = [...counts].map(([bar, n]) => {
    const height = Math.max(1, ((BOTTOM - TOP) * n) / most);
    const box = {
      class: bar < 0 ? "good" : "bad",
      x: x(bar),
      y: BOTTOM - height,
      width: 0.9 * step,
      height,
    };
    return shape(
      "rect",
      box,
      shape("title", {}, `${msOf(bar)} to ${msOf(bar + 1)} ms: ${n} frames`),
    );
  });
  for (let bar = first; bar <= end; bar++) {
    if (bar % (barsPerDoubling * Math.ceil((end - first) / 48)) === 0)
      parts.push(text(x(bar), HEIGHT - 6, `${msOf(bar)} ms`, "middle"));
  }
  if (first <= 0 && end >= 0)
    parts.push(shape("path", { class: "budget", d: `M${x(0)} ${TOP}V${BOTTOM}` }));
  return chart("Frames by latency", [...parts, text(0, TOP + 4, most.toLocaleString("en"))]);
}
