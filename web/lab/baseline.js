// The page that a real device opens. It measures what `tierwise baseline` asks for, and keeps each
// figure in the browser until the command says that it is saved.
import { coldP95, listPlansOfBothPages, sustainedP95 } from "./measure.js";

const KEY = "tierwise:baseline";
const SAVED_KEY = "tierwise:baseline-saved";
const FORMAT = 1;
const TIMEOUT_MS = 15_000;
const RETRY_MS = 10_000;

const $ = (selector) => document.querySelector(selector);
const inbox = `/${encodeURIComponent(new URLSearchParams(location.search).get("to"))}`;

/** A figure is absent until it is measured, and null if its plan did not work. */
let run = recall(KEY);
let isKept = Boolean(run);
let retryTimer;
let timesHidden = 0;

const measuredPlans = () => run?.plans.filter((plan) => plan.sustainedP95Ms) ?? [];
const plansToDo = () => run.plans.filter((plan) => plan.sustainedP95Ms === undefined);
const report = () => JSON.stringify({ ...run, job: undefined, plans: measuredPlans() });

function recall(key) {
  try {
    const stored = JSON.parse(localStorage[key]);
    return stored.format === FORMAT ? stored : undefined;
  } catch {}
}

function keep(value, key = KEY) {
  try {
    if (value) localStorage[key] = JSON.stringify(value);
    else localStorage.removeItem(key);
    isKept = true;
  } catch {
    isKept = false;
  }
}

async function ask(what, body = "") {
  const signal = AbortSignal.timeout(TIMEOUT_MS);
  const response = await fetch(`${inbox}/${what}`, { method: "POST", body, signal }).catch(
    () => {},
  );
  if (response?.status === 400) {
    throw new Error("This link is not valid. Open the one that the command printed last.");
  }
  const answer = response?.ok && (await response.json().catch(() => {}));
  if (!answer) {
    const problem = "The baseline command does not answer. Check that it runs, and the connection.";
    throw Object.assign(new Error(problem), { code: "fetch_failed" });
  }
  if (answer.problem) throw new Error(answer.problem);
  return answer;
}

/** A hidden page gets less processor time, so a run is repeated if the page was hidden. */
async function inFront(time) {
  for (;;) {
    while (document.hidden) {
      await new Promise((changed) => addEventListener("visibilitychange", changed, { once: true }));
    }
    navigator.wakeLock?.request().catch(() => {});
    const before = timesHidden;
    const p95Ms = await time();
    if (timesHidden === before) return p95Ms;
  }
}

async function measure(job) {
  if (!isSecureContext) {
    throw new Error("Without HTTPS, the browser hides WebGPU and threads. See the terminal.");
  }
  if (!window.Tierwise) throw new Error("dist/tierwise.js did not load. Reload this page.");
  show("Starting…");
  window.agent = await Tierwise.start(job.options);
  const [descriptor, plans] = await listPlansOfBothPages(job.variants);
  if (run?.job !== JSON.stringify(job)) {
    const id = crypto.randomUUID();
    run = { format: FORMAT, id, job: JSON.stringify(job), pins: job.pins, descriptor, plans };
  }
  for (const plan of run.plans.filter(({ coldP95Ms }) => coldP95Ms === undefined)) {
    show(`Cold run of ${plan.id}.`);
    plan.coldP95Ms = await inFront(() => coldP95(plan));
    if (!plan.coldP95Ms) plan.sustainedP95Ms = null;
    keep(run);
  }
  for (const plan of plansToDo()) {
    const left = plansToDo().length;
    Object.assign($("progress"), { max: run.plans.length, value: run.plans.length - left });
    show(`Sustained run of ${plan.id}. ${Math.ceil((left * job.seconds) / 60)} min left.`);
    plan.sustainedP95Ms = await inFront(() => sustainedP95(plan, job.seconds));
    keep(run);
  }
  if (!measuredPlans().length) {
    run = undefined;
    keep(run);
    throw new Error("None of the plans that were asked for runs here. Try another --variant.");
  }
}

async function send() {
  const { saved } = await ask("results", report());
  if (!saved) throw new Error("The answer did not come from the command. Check the link.");
  keep(undefined);
  noteSaved({ ...run, inbox });
}

/** So that this link does not measure twice. The tab's history holds it where storage cannot. */
function noteSaved(saved) {
  history.replaceState(saved, "");
  keep(saved, SAVED_KEY);
}

function showDone() {
  const failed = run.plans.length - measuredPlans().length;
  const rest = failed ? ` ${failed} of ${run.plans.length} plans do not work on this device.` : "";
  enter("done", "This device is measured");
  show(`Done.${rest} The results are saved; you can close this page.`);
}

function show(text) {
  $("[role=status]").textContent = text;
  $("table").hidden = !run;
  $("tbody").replaceChildren();
  for (const { id, coldP95Ms, sustainedP95Ms } of run?.plans ?? []) {
    const row = $("tbody").insertRow();
    row.insertCell().textContent = id;
    for (const ms of [coldP95Ms, sustainedP95Ms]) {
      row.insertCell().textContent = ms === null ? "failed" : (ms?.toFixed(1) ?? "…");
    }
  }
}

/** @param {"running" | "done" | "stuck"} state */
function enter(state, heading) {
  $("h1").textContent = heading;
  $("#running").hidden = state !== "running";
  $("#retry").hidden = state !== "stuck";
  $("#again").hidden = state !== "done";
  $("#download").hidden = $("#kept").hidden = state !== "stuck" || !measuredPlans().length;
  const where = isKept
    ? "The results stay in this browser, also if you reload or open a new link to the same address."
    : "This browser cannot store the results, so leave this page open.";
  $("#kept").textContent = `${where} To add a download, run: tierwise baseline --merge FILE`;
}

const isFinished = () => measuredPlans().length > 0 && plansToDo().length === 0;

async function proceed() {
  clearTimeout(retryTimer);
  $("#retry").disabled = true;
  try {
    if (!isFinished()) {
      enter("running", "Measuring this device");
      await measure(await ask("job")).finally(() => window.agent?.stop());
    }
    await send();
    showDone();
  } catch (error) {
    enter("stuck", isFinished() ? "The results have not arrived" : "Measuring stopped");
    const mayPass = isFinished() || error.code === "fetch_failed";
    show(error.message + (mayPass ? "\nThis page keeps trying." : ""));
    if (mayPass) retryTimer = setTimeout(proceed, RETRY_MS);
  }
  $("#retry").disabled = false;
}

addEventListener("visibilitychange", () => timesHidden++);
$("#retry").onclick = proceed;
$("#download").onclick = () => {
  const href = `data:application/json,${encodeURIComponent(report())}`;
  const download = `baseline-${run.id.slice(0, 8)}.json`;
  Object.assign(document.createElement("a"), { href, download }).click();
};
$("#again").onclick = () => {
  noteSaved(undefined);
  location.reload();
};

const saved = [history.state, recall(SAVED_KEY)].find((one) => one?.inbox === inbox);
if (saved && !run) {
  run = saved;
  showDone();
} else proceed();
