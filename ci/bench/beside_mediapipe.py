"""What the recipes' benchmarks share: a page with both contenders, and the check of answers."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np
from playwright.sync_api import Browser

from ci.bench.rig import EXPOSE_GC, PAGES, RECIPES, chromium, renderer_mb
from ci.bench.scenes import FILMS
from tierwise.assets import WEB
from tierwise.lab.devices.driver import AgentPage
from tierwise.lab.devices.server import Server, Site
from tierwise.published import load_release
from tierwise.vision.tasks.boxes import iou

PACKAGES = PAGES.parent / "peers" / "node_modules"
DEADLINE_MS = 150_000
# How far two answers may differ: 1 minus their IoU, or a share of the subject's diagonal.
LIMITS = {"selfie": 0.03, "face": 0.1, "face-mesh": 0.01, "hands": 0.02, "pose": 0.02}


def site(recipe: str) -> Site:
    mounts = {"/dist/": RECIPES / recipe / "dist", "/recipe/": RECIPES / recipe, "/films/": FILMS}
    packages = {"/peers/": PACKAGES, "/src/": WEB / "src"}
    return Site({**mounts, **packages, "/": PAGES}, encodings=())


@contextmanager
def recipe_page(recipe: str, flags: Sequence[str] = ()) -> Iterator[tuple[Browser, AgentPage]]:
    """WebGL stays on, since MediaPipe takes its frames through it even on its CPU path."""
    with chromium(flags) as browser, Server(site(recipe)).running() as server:
        page = browser.new_page()
        page.goto(f"{server.url}/blank.html")
        yield browser, AgentPage(page, DEADLINE_MS)


def call(page: AgentPage, script: str, function: str, **setup: object) -> Any:
    return page.evaluate(
        f"async (setup) => (await import('/recipes/{script}.js')).{function}(setup)", setup
    )


def best_variant(recipe: str) -> str:
    return max(load_release(RECIPES / recipe / "dist").variants, key=lambda v: v.quality).id


def bare_setup(recipe: str) -> dict[str, Any]:
    release = load_release(RECIPES / recipe / "dist")
    variant = release.variant(best_variant(recipe))
    assert variant.compiled
    weights, module = (
        f"/dist/{f.uri}" for f in (variant.compiled.weights, variant.compiled.relaxed)
    )
    image = release.models[variant.model].input.name
    return {"bare": {"input": image, "weights": weights, "module": module}}


def at_rest_mb(project: str, name: str, film: str, **setup: object) -> tuple[float, str | None]:
    """The renderer's memory after some frames, and Tierwise's backend."""
    with recipe_page(project, [EXPOSE_GC]) as (browser, page):
        setup |= {"name": name, "variant": best_variant(project), "film": film, "frames": 10}
        backend = call(page, "memory", "work", **setup)
        return renderer_mb(browser, page.page, rounds=2), backend


def difference(recipe: str, ours: Any, theirs: Any, count: int = 1) -> float:
    """Returns how far two answers differ, for the subject that differs most. An answer is a matte,
    or a list that has the points of each subject."""
    if recipe == "selfie":
        mine, other = (
            np.frombuffer(matte.encode(), np.uint8) == ord("1") for matte in (ours, theirs)
        )
        return float(1 - (mine & other).sum() / max(1, (mine | other).sum()))
    if not len(ours) == len(theirs) == count:
        return 1
    pairs = zip(_from_the_left(ours), _from_the_left(theirs), strict=True)
    return max(_between_subjects(recipe, *pair) for pair in pairs)


def require_agreement(recipe: str, found: float) -> float:
    if not found <= LIMITS[recipe]:
        problem = f"Tierwise and MediaPipe differ by {found:.3f}; the limit is {LIMITS[recipe]}."
        raise RuntimeError(f"{recipe}: {problem} No time counts for a wrong answer.")
    return round(found, 4)


def _from_the_left(subjects: Any) -> list[Any]:
    return sorted(map(np.array, subjects), key=lambda points: float(points[:, 0].mean()))


def _between_subjects(recipe: str, ours: Any, theirs: Any) -> float:
    if recipe == "face":
        return float(1 - iou(ours[:, :2].reshape(1, 4), theirs[:, :2].reshape(1, 4))[0, 0])
    visible = theirs[:, 2] > 0.5
    ours, theirs = ours[visible, :2], theirs[visible, :2]
    diagonal = np.linalg.norm(np.ptp(theirs, axis=0))
    return float(np.linalg.norm(ours - theirs, axis=1).mean() / diagonal)
