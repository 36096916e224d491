"""What to give up when even the quickest plan is over the budget."""

import math
from collections.abc import Mapping, Sequence
from statistics import median, median_high

from tierwise.core.govern.window import Sample
from tierwise.vision.pipeline.continuity import Effort
from tierwise.vision.pipeline.pipeline import Wiring
from tierwise.vision.pipeline.runner import StageTimes

# A stage runs on at least every fourth frame, because an older result would lag visibly.
LONGEST_STRIDE = 4
IDLE = StageTimes()


def usual_runs(samples: Sequence[Sample], wiring: Wiring) -> dict[str, float]:
    """How many times a typical frame runs each stage. A stage that crops counts at least once, even
    on an empty scene, because a subject may come at any time."""
    return {
        stage: max(median_high(_load(sample, stage) for sample in samples), is_cropping)
        for stage in (*wiring.roots, *wiring.crops)
        for is_cropping in [int(stage in wiring.crops)]
    }


def effort_for(
    samples: Sequence[Sample],
    wiring: Wiring,
    give_up: Sequence[str],
    limit_ms: float,
    at_present: Effort,
) -> Effort:
    """The least that must be given up, in the order of `give_up`, for frames like these to take
    `limit_ms` on average. If that cannot be reached, everything allowed is given up."""
    stages = (*wiring.roots, *wiring.crops)
    runs = {name: median_high(s.stages.get(name, IDLE).runs for s in samples) for name in stages}
    each_ms = {name: _each_ms(samples, name) for name in stages}
    rest_ms = median(s.latency_ms - sum(t.total_ms for t in s.stages.values()) for s in samples)
    seen = max((runs[name] for name in wiring.crops), default=0)
    # If the frames have reached the present limit on objects, there may be more objects unseen.
    is_capped = seen == at_present.objects
    most = max((crop.at_most for crop in wiring.crops.values()), default=0) if is_capped else seen

    def costs(objects: int) -> dict[str, float]:
        """The time for this many objects, grouped by the stage whose skipping would save it."""
        by_owner: dict[str, float] = {}
        for name in stages:
            count = runs[name]
            if crop := wiring.crops.get(name):
                count = min(objects, crop.at_most if is_capped and count == seen else count)
            owner = _skipped_with(wiring, name)
            by_owner[owner] = by_owner.get(owner, 0) + count * each_ms[name]
        return by_owner

    def mean_ms(objects: int, every: Mapping[str, int]) -> float:
        strides = {name: every.get(name, every.get(wiring.root(name), 1)) for name in stages}
        return rest_ms + sum(ms / strides[name] for name, ms in costs(objects).items())

    objects, every = most, dict[str, int]()
    for what in give_up:
        while what == "objects" and objects > 1 and mean_ms(objects, every) > limit_ms:
            objects -= 1
        if what == "frames" and mean_ms(objects, every) > limit_ms:
            every = _strides(costs(objects), wiring, limit_ms - rest_ms)
    return Effort(objects if objects < most else None, every)


def _strides(costs: Mapping[str, float], wiring: Wiring, room_ms: float) -> dict[str, int]:
    """The costliest stages are skipped first. They share one stride, so that they run on the same
    frames: only a frame on which every stage ran can tell whether the budget is held."""
    skipped: set[str] = set()
    stride = LONGEST_STRIDE
    for name in sorted(costs, key=lambda name: -costs[name]):
        skipped.update(wiring.family(name))
        spared_ms = sum(ms for other, ms in costs.items() if other in skipped)
        left_ms = room_ms - (sum(costs.values()) - spared_ms)
        if left_ms * LONGEST_STRIDE >= spared_ms > 0:
            stride = max(2, math.ceil(spared_ms / left_ms))
            break
    return {
        name: stride
        for name in costs
        if name in skipped and (name in wiring.roots or wiring.root(name) not in skipped)
    }


def _skipped_with(wiring: Wiring, stage: str) -> str:
    """The stage that must be skipped in order to skip `stage`. Only a stage that sees the whole
    frame, or one that describes that stage's objects, can be skipped by itself."""
    owner = wiring.owner(stage)
    if owner in wiring.roots or wiring.owner(wiring.crops[owner].of) in wiring.roots:
        return owner
    return _skipped_with(wiring, wiring.crops[owner].of)


def _load(sample: Sample, stage: str) -> float:
    return sample.loads.get(stage) or sample.stages.get(stage, IDLE).runs


def _each_ms(samples: Sequence[Sample], stage: str) -> float:
    times = [sample.stages[stage] for sample in samples if stage in sample.stages]
    return median(one.total_ms / one.runs for one in times) if times else 0
