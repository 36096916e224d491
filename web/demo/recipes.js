// Lets the visitor choose a recipe, which `make demo` builds when it is first asked for. Each
// choice is a page of its own, so the last one's agent and its memory are gone.
import { byId } from "./panels.js";

/** @typedef {{ name: string, gives: string, state: string, log: string[] }} Recipe */

const POLL_MS = 500;

/** @returns {Promise<{ first?: string, recipes: Recipe[] }>} */
const listing = async () => (await fetch("recipes.json")).json();

/** The folder of the chosen release, once it is built. Without recipes, that is `dist/`. */
export async function chosenDist() {
  const { first, recipes } = await listing();
  const named = (/** @type {unknown} */ wanted) => recipes.find(({ name }) => name === wanted);
  const chosen = named(new URLSearchParams(location.search).get("recipe")) ?? named(first);
  if (!chosen) return "dist/";
  const links = recipes.map(({ name, gives }) =>
    Object.assign(document.createElement("a"), {
      href: `?${new URLSearchParams({ recipe: name })}`,
      textContent: name,
      title: gives,
      ariaCurrent: name === chosen.name ? "page" : null,
    }),
  );
  byId("recipes").prepend(...links);
  byId("recipes").hidden = false;
  byId("gives").textContent = chosen.gives;
  await built(chosen.name);
  return `${chosen.name}/dist/`;
}

/**
 * A camera that is on stays on in the next recipe.
 * @param {boolean} isOn
 */
export function passOnCamera(isOn) {
  for (const link of byId("recipes").querySelectorAll("a")) link.hash = isOn ? "camera" : "";
}

/** The mark is taken off the address, or a reload would turn on a camera that has been stopped. */
export function takeOverCamera() {
  const wasOn = location.hash === "#camera";
  history.replaceState(null, "", location.pathname + location.search);
  return wasOn;
}

/** @param {string} name */
async function built(name) {
  await fetch("build", { method: "POST", body: name });
  for (;;) {
    const recipe = (await listing()).recipes.find((one) => one.name === name);
    const { state, log } = /** @type {Recipe} */ (recipe);
    if (state === "ready") break;
    if (state === "failed") {
      throw new Error([`The build of ${name} failed. Reload to try again.`, ...log].join("\n"));
    }
    byId("status").textContent = `Building ${name}`;
    byId("advice").textContent =
      state === "waiting"
        ? `${name} is built once the build before it ends.`
        : `Building ${name}. This takes a minute or more, the first time only.`;
    byId("step").textContent = log.at(-1) ?? "";
    await new Promise((resolve) => setTimeout(resolve, POLL_MS));
  }
  byId("step").textContent = "";
}
