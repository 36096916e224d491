// Fetches, checks and imports the code that a release runs in the page.
import { importPinned } from "../../page/on-demand.js";
import { TierwiseError } from "../../shared/errors.js";
import { fetchPinned } from "../../shared/files.js";

/** @import { Deployment, Order, PageCode } from "../contract.js" */

const CONTRACT = 1;

/** @param {Deployment} deployment */
export async function loadPageCode({ id, base, release }) {
  const page = release.page ?? PAGE_OF_FORMAT_1;
  if (page?.contract !== CONTRACT) {
    const cure = page
      ? "Replace it with the one that was built with the release."
      : "Build again with the earlier dist/ in place, or load the tierwise.js of that release.";
    const problem = `This tierwise.js is too ${page ? "old" : "new"} for release ${id.slice(0, 12)}.`;
    throw new TierwiseError("bad_release", `${problem} ${cure}`);
  }
  /** @type {Order["ahead"]} */
  const ahead = {};
  for (const file of page.ahead) {
    ahead[file.sha256] = fetchPinned(file, base);
    ahead[file.sha256].catch(() => {}); // the page code hears of it
  }
  return { code: /** @type {PageCode} */ (await importPinned(page.script, base)), ahead };
}
