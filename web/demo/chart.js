const SPAN_MS = 40_000;
const [LEFT, RIGHT, TOP, BOTTOM] = [48, 4, 22, 20];
const TIME_STEP_MS = 10_000;
const MOST_STEPS = 5;
const [LABEL_HEIGHT, MARK_HEIGHT] = [12, 14];
// The slowest frames run off the top, or a single stall would flatten all the others.
const SHARE_ON_THE_SCALE = 0.99;

/** @param {number} ms */
const timeText = (ms) => (ms < 1000 ? `${ms} ms` : `${ms / 1000} s`);

/**
 * The smallest round step of which a few reach this high. The scale thus seldom changes.
 * @param {number} ms
 */
function roundStep(ms) {
  const power = 10 ** Math.floor(Math.log10(ms / MOST_STEPS));
  return power * ([1, 2, 5].find((times) => times * power * MOST_STEPS >= ms) ?? 10);
}

/** Recent latencies, with the budget as a line and each plan change as a mark. Each frame is judged
 * by the budget of its time, and is grey if its result was carried forward. */
export class Chart {
  #canvas;
  /** @type {{ ms: number, at: number, budgetMs: number, isCarried: boolean, mark?: string }[]} */
  #points = [];
  /** @type {string | undefined} */
  #nextMark;
  budgetMs = 0;

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.#canvas = canvas;
    new ResizeObserver(() => this.draw()).observe(canvas);
  }

  /**
   * @param {number} ms
   * @param {boolean} isCarried
   */
  add(ms, isCarried) {
    const { budgetMs } = this;
    this.#points.push({ ms, at: performance.now(), budgetMs, isCarried, mark: this.#nextMark });
    this.#points = this.#points.filter(({ at }) => at > performance.now() - SPAN_MS);
    this.#nextMark = undefined;
    this.draw();
  }

  /** @param {string} label */
  mark(label) {
    this.#nextMark = label;
  }

  get resultsPerSecond() {
    return this.#points.filter(({ at }) => at > performance.now() - 3000).length / 3;
  }

  get carriedShare() {
    const recent = this.#points.filter(({ at }) => at > performance.now() - 3000);
    return recent.filter(({ isCarried }) => isCarried).length / (recent.length || 1);
  }

  draw() {
    const canvas = this.#canvas;
    const { clientWidth: width, clientHeight: height } = canvas;
    Object.assign(canvas, { width: width * devicePixelRatio, height: height * devicePixelRatio });
    const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
    // The style sheet picks the three colours, so that they follow light and dark.
    const { color: accent, borderColor: soft, outlineColor: late } = getComputedStyle(canvas);
    const budgets = this.#points.map(({ budgetMs }) => budgetMs);
    const times = this.#points.map(({ ms }) => ms).sort((one, other) => one - other);
    const slow = times[Math.floor(SHARE_ON_THE_SCALE * times.length)] ?? 0;
    const highest = Math.max(10, slow, this.budgetMs, ...budgets);
    const step = roundStep(highest);
    const top = step * Math.ceil(highest / step);
    const perMs = (width - LEFT - RIGHT) / SPAN_MS;
    const x = (/** @type {number} */ ageMs) => width - RIGHT - ageMs * perMs;
    const y = (/** @type {number} */ ms) => height - BOTTOM - (ms / top) * (height - BOTTOM - TOP);
    pen.scale(devicePixelRatio, devicePixelRatio);
    pen.font = "11px system-ui, sans-serif";

    pen.fillStyle = soft;
    pen.textAlign = "right";
    for (let ms = 0; ms <= top; ms += step) {
      const isBehindBudget = this.budgetMs && Math.abs(y(ms) - y(this.budgetMs)) < LABEL_HEIGHT;
      if (!isBehindBudget) pen.fillText(timeText(ms), LEFT - 4, y(ms) + 4);
      pen.globalAlpha = ms ? 0.25 : 1;
      pen.fillRect(LEFT, y(ms), SPAN_MS * perMs, 1);
      pen.globalAlpha = 1;
    }
    for (let ageMs = 0; ageMs <= SPAN_MS; ageMs += TIME_STEP_MS) {
      pen.textAlign = ageMs ? "center" : "right";
      pen.fillRect(x(ageMs), y(0), 1, 4);
      pen.fillText(ageMs ? `−${ageMs / 1000} s` : "latest", x(ageMs), height - 3);
    }

    pen.textAlign = "left";
    let freeFrom = 0;
    const latestAt = this.#points.at(-1)?.at ?? 0;
    const bars = this.#points.map((point) => ({ ...point, end: x(latestAt - point.at) }));
    for (const { ms, end, budgetMs, isCarried, mark } of bars) {
      const usual = isCarried ? soft : accent;
      const start = Math.max(LEFT, end - Math.max(ms * perMs, 1.5));
      pen.fillStyle = ms > budgetMs ? late : usual;
      const tip = Math.max(y(ms), MARK_HEIGHT);
      pen.fillRect(start, tip, end - start, y(0) - tip);
      if (!mark) continue;
      pen.fillStyle = soft;
      pen.fillRect(start - 1, MARK_HEIGHT, 1, y(0) - MARK_HEIGHT);
      const markWidth = pen.measureText(mark).width;
      const markStart = Math.min(start - 1, width - markWidth);
      if (markStart < freeFrom) continue;
      pen.fillText(mark, markStart, 11);
      freeFrom = markStart + markWidth + 6;
    }
    if (!this.budgetMs) return;
    pen.fillStyle = late;
    pen.textAlign = "right";
    pen.fillText(timeText(this.budgetMs), LEFT - 4, y(this.budgetMs) + 4);
    for (let dash = LEFT; dash < x(0); dash += 9) {
      const { budgetMs } = bars.find(({ end }) => end >= dash) ?? this;
      pen.fillRect(dash, y(budgetMs), 5, 1.5);
    }
  }
}
