// `tierwise serve --watch` adds this to each page. It reloads the page when the release or one of
// the page's own files has changed, and shows why a build failed.

const POLL_MS = 400;
const SHOWN_VERSION = new URL(import.meta.url).search.slice(1);
// This tab's key in the database, which holds the chosen files during a reload.
const HANDOVER = "tierwise-reload";

const panel = document.createElement("pre");
panel.id = "tierwise-build";
panel.style.cssText = `position: fixed; inset: auto 0 0; z-index: 2147483647; max-height: 50vh;
  margin: 0; padding: 0.75rem 1rem; overflow: auto; font: 14px/1.5 monospace; color: #fff;
  white-space: pre-wrap; overflow-wrap: anywhere`;

/** @type {{ place: number, files: File[] } | undefined} What was last chosen in a file input. */
let chosen;

addEventListener(
  "change",
  ({ target }) => {
    const place = fileInputs().indexOf(target);
    if (place >= 0 && target.files.length) chosen = { place, files: [...target.files] };
  },
  { capture: true }, // before the page empties the input
);
chooseAgain().catch(() => {}); // without storage, the photo is chosen by hand
await untilOutdated();
await keepChoice().catch(() => {});
forgetEarlierReleases();
location.reload();

async function untilOutdated() {
  for (;;) {
    try {
      const status = await (await fetch(new URL("status", import.meta.url))).json();
      if (status.version !== SHOWN_VERSION) return;
      if (status.isBuilding) show("Building…", "status");
      else
        show(
          status.problem && `The build failed, so nothing has changed here.\n\n${status.problem}`,
          "alert",
        );
    } catch {
      show("`tierwise serve --watch` has stopped, so this page is not kept up to date.", "status");
    }
    await pause();
  }
}

function show(text, role) {
  if (!text) return panel.remove();
  if (panel.isConnected && panel.textContent === text) return; // it may be selected, to be copied
  panel.textContent = text;
  panel.setAttribute("role", role);
  panel.style.background = role === "alert" ? "#8b1a1a" : "#333";
  document.documentElement.append(panel);
}

/** Otherwise the loader would hide a release that fails to start behind the last good one. */
function forgetEarlierReleases() {
  try {
    for (const key of Object.keys(localStorage)) {
      if (/^tierwise:(last|started):/.test(key)) localStorage.removeItem(key);
    }
  } catch {} // then the loader has stored nothing either
}

async function keepChoice() {
  if (!chosen) return;
  const key = `${Math.random()}`;
  await inDatabase((store) => store.put(chosen, key));
  sessionStorage.setItem(HANDOVER, key);
}

/** Gives the page the photo that it was showing, once its input is ready for one. */
async function chooseAgain() {
  const key = sessionStorage.getItem(HANDOVER);
  if (!key) return;
  sessionStorage.removeItem(HANDOVER);
  const earlier = await inDatabase((store) => store.get(key));
  chosen ??= earlier;
  await inDatabase((store) => store.delete(key));
  while (fileInputs()[earlier.place]?.disabled !== false) await pause();
  if (chosen !== earlier) return;
  const [input, transfer] = [fileInputs()[earlier.place], new DataTransfer()];
  for (const file of earlier.files) transfer.items.add(file);
  input.files = transfer.files;
  input.dispatchEvent(new Event("change", { bubbles: true }));
}

function inDatabase(ask) {
  return new Promise((resolve, reject) => {
    const opening = indexedDB.open(HANDOVER);
    opening.onupgradeneeded = () => opening.result.createObjectStore("choices");
    opening.onerror = reject;
    opening.onsuccess = () => {
      const transaction = opening.result.transaction("choices", "readwrite");
      const request = ask(transaction.objectStore("choices"));
      transaction.oncomplete = () => resolve(request.result);
      transaction.onabort = reject;
      opening.result.close();
    };
  });
}

function fileInputs() {
  return [...document.querySelectorAll("input[type=file]")];
}

function pause() {
  return new Promise((resolve) => setTimeout(resolve, POLL_MS));
}
