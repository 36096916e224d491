import { Chart } from "./chart.js";
import { drawResult } from "./draw.js";
import { byId, showChange, showExplanation, showPredictions } from "./panels.js";
import { chosenDist, passOnCamera, wasCameraOn } from "./recipes.js";

const WIDEST_PICTURE = 960;
const chart = new Chart(byId("chart"));
const showProblem = (/** @type {Error} */ error) => (byId("problem").textContent = error.message);

const agent = await start().catch((/** @type {Error} */ error) => {
  byId("status").textContent = "Could not start";
  byId("hint").hidden = true;
  showProblem(error);
  throw error;
});
/** @type {Blob | undefined} */
let photo;
let isWatching = false;

async function start() {
  const src = `${await chosenDist()}tierwise.js`;
  byId("advice").textContent = "Start the camera, or drop a photo here.";
  await new Promise((onload, reject) => {
    const onerror = () => reject(new Error(`${src} did not load.`));
    document.head.append(Object.assign(document.createElement("script"), { src, onload, onerror }));
  });
  const { Tierwise } = /** @type {any} */ (globalThis);
  return Tierwise.start({ config: "config.json", onProgress: showProgress });
}

/** @param {{ stage: string, loaded: number, total: number }} progress */
function showProgress({ stage, loaded, total }) {
  byId("status").textContent = `Starting: ${stage}`;
  Object.assign(byId("loading"), { max: total, value: loaded });
}

/**
 * @param {any} result
 * @param {CanvasImageSource} image
 */
function show(result, image) {
  const canvas = byId("picture");
  const scale = Math.min(1, WIDEST_PICTURE / Math.max(result.frame.width, result.frame.height));
  const size = { width: result.frame.width * scale, height: result.frame.height * scale };
  Object.assign(canvas, size, { hidden: false });
  const pen = canvas.getContext("2d");
  pen.drawImage(image, 0, 0, canvas.width, canvas.height);
  drawResult(pen, result);
  byId("hint").hidden = true;
  showPredictions(result.predictions ?? []);
  chart.add(result.latencyMs, Boolean(result.carried));
}

async function refresh() {
  byId("status").textContent = `${agent.state}, on a ${agent.capabilities.tier}-tier device`;
  byId("rate").textContent = isWatching ? chart.resultsPerSecond.toFixed(1) : "–";
  byId("carried").textContent = `${Math.round(100 * chart.carriedShare)}%`;
  byId("carried").parentElement.hidden = !chart.carriedShare;
  const explanation = await agent.explain();
  showExplanation(explanation);
  return explanation;
}

/** @param {boolean} watching */
function setWatching(watching) {
  isWatching = watching;
  passOnCamera(watching);
  byId("camera").textContent = watching ? "Stop camera" : "Start camera";
  byId("problem").textContent = "";
  if (!watching) agent.unwatch();
}

/** @param {Blob} [file] */
async function showPhoto(file) {
  if (!file) return;
  setWatching(false);
  photo = file;
  const result = await agent.infer(file);
  const bitmap = await createImageBitmap(file);
  show(result, bitmap);
  bitmap.close();
}

/** @param {number} budgetMs */
function showBudget(budgetMs) {
  byId("budget-text").textContent = `${budgetMs} ms`;
  chart.budgetMs = budgetMs;
  chart.draw();
}

/** @type {Record<string, (detail: any) => unknown>} */
const reactions = {
  result: (result) => show(result, result.frame.image),
  error: showProblem,
  state: refresh,
  end: ({ error }) => {
    setWatching(false);
    if (error) showProblem(error);
  },
  plan: (change) => {
    chart.mark(change.variant);
    showChange(change);
    refresh();
    showPhoto(photo).catch(showProblem);
  },
};
for (const [name, react] of Object.entries(reactions)) {
  agent.addEventListener(name, (/** @type {CustomEvent} */ event) => react(event.detail));
}

byId("camera").onclick = async () => {
  photo = undefined;
  setWatching(!isWatching);
  if (!isWatching) return;
  await agent.watch(undefined, { includeFrame: true }).catch((/** @type {any} */ error) => {
    if (error.code !== "stopped") reactions.end({ error });
  });
};
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = () => showPhoto(byId("file").files[0]).catch(showProblem);
document.ondragover =
  document.ondragleave =
  document.ondrop =
    (event) => {
      event.preventDefault();
      byId("stage").classList.toggle("dragging", event.type === "dragover");
      if (event.type === "drop") showPhoto(event.dataTransfer?.files[0]).catch(showProblem);
    };
byId("budget").oninput = () => {
  showBudget(byId("budget").valueAsNumber);
  agent.configure({ budgetMs: chart.budgetMs }).catch(showProblem);
};

const { budgetMs, collector } = (await refresh()).config;
if (collector)
  Object.assign(byId("dashboard"), { href: collector, target: "_blank", hidden: false });
Object.assign(byId("budget"), { max: Math.max(500, budgetMs), value: budgetMs, disabled: false });
showBudget(budgetMs);
byId("sources").disabled = false;
byId("loading").hidden = true;
setInterval(refresh, 2000);
if (wasCameraOn()) byId("camera").click();
