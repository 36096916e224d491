import { Chart } from "./chart.js";
import { drawResult } from "./draw.js";
import { byId, showChange, showExplanation, showPredictions } from "./panels.js";
import { chosenDist, passOnCamera, takeOverCamera } from "./recipes.js";

const WIDEST_PICTURE = 960;
const wasCameraOn = takeOverCamera();
const chart = new Chart(byId("chart"));
const showProblem = (/** @type {Error} */ error) => (byId("problem").textContent = error.message);

const agent = await start().catch((/** @type {Error} */ error) => {
  byId("status").textContent = "Could not start";
  byId("hint").hidden = true;
  showProblem(error);
  return new Promise(() => {}); // nothing below can work
});
/** @type {Blob | undefined} */
let photo;
let isWatching = false;

async function start() {
  const src = `${await chosenDist()}tierwise.js`;
  byId("advice").textContent = "Start the camera, or drop a photo here.";
  await new Promise((onload) => {
    const script = { src, onload, onerror: onload };
    document.head.append(Object.assign(document.createElement("script"), script));
  });
  const { Tierwise } = /** @type {any} */ (globalThis);
  if (!Tierwise) throw new Error(`${src} did not load. Run \`tierwise build\`, and reload.`);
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
  drawResult(pen, result, undefined, agent.skeletons);
  byId("hint").hidden = true;
  byId("nothing").hidden = !isEmpty(result);
  showPredictions(result.predictions ?? []);
  chart.add(result.latencyMs, Boolean(result.carried));
}

/** @param {any} result */
function isEmpty({ task, predictions, mask }) {
  if (mask?.kind === "matte") return mask.data.every((/** @type {number} */ level) => level < 128);
  return task === "detect" && !predictions.length;
}

async function refresh() {
  byId("status").textContent = `${agent.state}, on a ${agent.capabilities.tier}-tier device`;
  byId("rate").textContent = isWatching ? chart.resultsPerSecond.toFixed(1) : "–";
  byId("carried").textContent = `${Math.round(100 * chart.carriedShare)}%`;
  byId("carried").parentElement.hidden = !chart.carriedShare;
  const explanation = await agent.explain();
  showExplanation(explanation, isWatching);
  return explanation;
}

/** Takes the last picture and its results away. */
function clear() {
  byId("picture").hidden = true;
  byId("hint").hidden = false;
  byId("nothing").hidden = true;
  showPredictions([]);
}

/** @param {"camera" | Blob} [source] */
function setSource(source) {
  isWatching = source === "camera";
  photo = source === "camera" ? undefined : source;
  passOnCamera(isWatching);
  byId("camera").textContent = isWatching ? "Stop camera" : "Start camera";
  byId("problem").textContent = "";
  clear();
  if (!isWatching) agent.unwatch();
}

/** @param {Blob} [file] */
function choosePhoto(file) {
  if (!file) return;
  setSource(file);
  showPhoto(file);
}

/**
 * Another source may be chosen before the answer comes.
 * @param {Blob} file
 */
async function showPhoto(file) {
  const image = Object.assign(new Image(), { src: URL.createObjectURL(file) });
  try {
    const result = await agent.infer(file);
    await image.decode();
    if (photo === file) show(result, image);
  } catch (error) {
    if (photo === file) reactions.end({ error });
  }
  URL.revokeObjectURL(image.src);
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
  state: ({ state }) => {
    if (state === "failed" && isWatching) clear();
    refresh().catch(showProblem);
  },
  end: ({ error }) => {
    setSource();
    if (error) showProblem(error);
  },
  plan: (change) => {
    chart.mark(change.variant);
    showChange(change);
    refresh().catch(showProblem);
    if (photo) showPhoto(photo);
  },
};
for (const [name, react] of Object.entries(reactions)) {
  agent.addEventListener(name, (/** @type {CustomEvent} */ event) => react(event.detail));
}

byId("camera").onclick = async () => {
  setSource(isWatching ? undefined : "camera");
  if (!isWatching) return;
  await agent.watch(undefined, { includeFrame: true }).catch((/** @type {any} */ error) => {
    if (error.code !== "stopped") reactions.end({ error });
  });
};
byId("choose").onclick = () => byId("file").click();
byId("file").onchange = () => {
  choosePhoto(byId("file").files[0]);
  // Clear the input, or choosing the same photo again would fire no change event.
  byId("file").value = "";
};
document.ondragover =
  document.ondragleave =
  document.ondrop =
    (event) => {
      event.preventDefault();
      byId("stage").classList.toggle("dragging", event.type === "dragover");
      if (event.type === "drop") choosePhoto(event.dataTransfer?.files[0]);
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
setInterval(() => refresh().catch(showProblem), 1000);
if (wasCameraOn) byId("camera").click();
