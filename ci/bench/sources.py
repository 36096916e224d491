"""What `selfie` takes besides its model's run, for each kind of source."""

from collections.abc import Sequence
from statistics import median
from typing import Any

from ci.bench.beside_mediapipe import best_variant, call, recipe_page
from ci.bench.rig import at_least, at_most, paired_ratio, spread
from ci.bench.scenes import HD, camera_flags, film

ROUNDS = 3
TEST_PATTERN = ("--use-fake-device-for-media-stream=fps=30", "--use-fake-ui-for-media-stream")


def measure() -> dict[str, Any]:
    scene = film("selfie", HD)
    mjpeg, pattern = [], []
    for _ in range(ROUNDS):
        mjpeg.append(_in_page("camera", camera_flags(scene)))
        pattern.append(_in_page("camera", TEST_PATTERN))
    ours, usual = ([median(run["ms"]) for run in runs] for runs in (mjpeg, pattern))
    blurred = _in_page("camera", camera_flags(scene), isBackground=True)
    stills = _in_page("stills", film=scene)
    details = {f"{name}_ms": spread(times) for name, times in stills.items()}
    return {
        "an MJPEG camera / the test pattern": at_most(
            1.2, paired_ratio(ours, usual), mjpeg_ms=spread(ours), pattern_ms=spread(usual)
        ),
        "background() frames a second / watch()": at_least(
            0.95, blurred["fps"] / median(run["fps"] for run in mjpeg), ms=spread(blurred["ms"])
        ),
        "a 4K frame / a 720p frame": at_most(
            9, paired_ratio(stills["4K"], stills["720p"]), **details
        ),
        "a photo of 12 megapixels / only decoding it": at_most(
            1.5, paired_ratio(stills["photo"], stills["decoding"])
        ),
    }


def _in_page(function: str, flags: Sequence[str] = (), **setup: object) -> Any:
    with recipe_page("selfie", flags) as (_, page):
        return call(page, "sources", function, variant=best_variant("selfie"), **setup)
