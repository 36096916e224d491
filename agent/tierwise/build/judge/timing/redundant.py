"""Finds the variants that no device has a reason to choose."""

from collections.abc import Collection, Mapping, Sequence

from tierwise.core.choose.estimates import work_gflops
from tierwise.formats.release import Variant

# A variant is smaller or faster if it takes less than this share, and better by more than this.
CLEARLY_LESS, CLEARLY_BETTER = 0.9, 0.002


def redundant(
    variants: Sequence[Variant], closeness: Mapping[str, float], pinned: Collection[str]
) -> dict[str, str]:
    """For each, the variant that serves in its place. `closeness` is the agreement with the best
    variant: a few easy labelled samples give every variant the same quality.

    Only a variant that was timed can be redundant. Of two equals, the first stays.
    """
    found: dict[str, str] = {}
    for variant in reversed(variants):
        if variant.timed_gflops and variant.id not in pinned:
            rivals = (other for other in variants if other != variant and other.id not in found)
            if rival := next((r for r in rivals if _replaces(r, variant, closeness)), None):
                found[variant.id] = rival.id
    return found


def _replaces(rival: Variant, variant: Variant, closeness: Mapping[str, float]) -> bool:
    return (
        {*rival.backends, *rival.timed_gflops} >= {*variant.backends, *variant.timed_gflops}
        and set(rival.needs) <= set(variant.needs)
        and variant.file.size >= CLEARLY_LESS * rival.file.size
        and all(
            work_gflops(variant, backend) >= CLEARLY_LESS * work_gflops(rival, backend)
            for backend in (*variant.backends, *variant.timed_gflops)
        )
        and variant.quality <= rival.quality + CLEARLY_BETTER
        and closeness[variant.id] <= closeness[rival.id] + CLEARLY_BETTER
    )
