"""Each recipe's frames beside MediaPipe's, and `selfie`'s rate beside the bare runtime's."""

from statistics import mean, median
from typing import Any

from ci.bench.beside_mediapipe import (
    LIMITS,
    bare_setup,
    best_variant,
    call,
    difference,
    recipe_page,
    require_agreement,
)
from ci.bench.rig import at_least, at_most, paired_ratio, spread
from ci.bench.scenes import HD, camera_flags, film
from tierwise.lab.devices.camera import FPS

TARGETS = {"selfie": 0.5, "face": 0.75, "face-mesh": 0.4, "hands": 0.5, "pose": 0.5}
# A block is as long as the detector's longest rest, so that each pays for the detector's runs.
# The warm-up is four seconds of a camera, in which the browser optimises both contenders' code.
WARM_UP_FRAMES, BLOCK, BLOCKS = 120, 25, 5
STEPS = ("queueMs", "preprocessMs", "runMs", "decodeMs", "decideMs")
WAYS = ("mediapipe", "mediapipe_scaled")


def measure() -> dict[str, Any]:
    figures: dict[str, Any] = {}
    for recipe in TARGETS:
        figures |= _frames(recipe)
    return {**figures, **_watch_rate()}


def _setup(recipe: str) -> dict[str, Any]:
    return {"recipe": recipe, "variant": best_variant(recipe), "film": film(recipe, HD)}


def _frames(recipe: str) -> dict[str, Any]:
    with recipe_page(recipe) as (_, page):
        frames = WARM_UP_FRAMES + BLOCK * BLOCKS
        outcome = call(page, "frames", "byTurns", **_setup(recipe), frames=frames)
    runs = {name: run[WARM_UP_FRAMES:] for name, run in outcome["runs"].items()}
    blocks = {name: _block_means([frame["ms"] for frame in run]) for name, run in runs.items()}
    apart = {
        name: _apart(recipe, runs["tierwise"], runs[name]) for name in runs if name != "tierwise"
    }
    require_agreement(recipe, apart["mediapipe"])
    right = [way for way in WAYS if apart[way] <= LIMITS[recipe]]
    peer = min(right, key=lambda way: median(blocks[way]))
    details = {
        **{f"{name}_ms": spread(times) for name, times in blocks.items()},
        "differences": {name: round(value, 4) for name, value in apart.items()},
        "backend": outcome["backend"],
        "steps_ms": {
            step: round(mean(frame["timings"][step] for frame in runs["tierwise"]), 2)
            for step in STEPS
        },
    }
    ratio = paired_ratio(blocks["tierwise"], blocks[peer])
    return {f"{recipe}: frame / MediaPipe": at_most(TARGETS[recipe], ratio, peer=peer, **details)}


def _block_means(times: list[float]) -> list[float]:
    return [mean(times[start : start + BLOCK]) for start in range(0, len(times), BLOCK)]


def _apart(recipe: str, ours: list[Any], theirs: list[Any]) -> float:
    """Averages over the frames. A frame on which either lost the subject counts as wholly wrong."""
    pairs = zip(ours, theirs, strict=True)
    return mean(difference(recipe, mine["answer"], other["answer"]) for mine, other in pairs)


def _watch_rate() -> dict[str, Any]:
    setup = _setup("selfie") | bare_setup("selfie")
    with recipe_page("selfie", camera_flags(setup["film"])) as (_, page):
        outcome = call(page, "frames", "rates", **setup)
    ours, bare = outcome["fps"]["tierwise"], outcome["fps"]["bare"]
    possible = [min(rate, FPS) for rate in bare]  # no loop outruns its camera
    return {
        "selfie: watch() rate / bare runs, up to the camera's rate": at_least(
            0.95,
            paired_ratio(ours, possible),
            tierwise_fps=spread(ours),
            bare_fps=spread(bare),
            backend=outcome["backend"],
        )
    }
