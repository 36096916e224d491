"""Counts the runs of each stage of a pipeline, and the frames that reused an earlier result.
`page/telemetry/pipelines.js` does the same for a page."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from tierwise.formats.histogram import nearest_bucket

# This many buckets, together with the stages' names, fit within the collector's limit for a batch.
MOST_BUCKETS = 2_000
PlanKey = tuple[tuple[str, Any], ...]


class Buckets:
    """Fills the histograms of one batch, and knows how much room they take."""

    def __init__(self) -> None:
        self._count = 0

    @property
    def are_full(self) -> bool:
        return self._count >= MOST_BUCKETS

    def add(self, histogram: Counter[int], ms: float) -> None:
        bucket = nearest_bucket(ms)
        self._count += bucket not in histogram
        histogram[bucket] += 1


class Pipelines:
    def __init__(self, buckets: Buckets) -> None:
        self._by_plan: dict[PlanKey, dict[str, Any]] = defaultdict(_no_pipeline)
        self._add = buckets.add

    def count(self, plan: PlanKey, result: Mapping[str, Any], is_late: bool) -> None:
        timings, carried = result["timings"], result.get("carried", ())
        if "stages" not in timings and not carried:
            return
        pipeline = self._by_plan[plan]
        for name, times in timings.get("stages", {}).items():
            stage = pipeline["stages"][name]
            stage["runs"] += times["runs"]
            self._add(stage["times"], times["preprocessMs"] + times["runMs"] + times["decodeMs"])
        for name in carried:
            pipeline["stages"][name]["carried"] += 1
        if carried:
            self._add(pipeline["carried"], result["latencyMs"])
            pipeline["carried_late"] += is_late

    def to_plain(self) -> list[dict[str, Any]]:
        return [{"plan": dict(plan), **pipeline} for plan, pipeline in self._by_plan.items()]


def _no_pipeline() -> dict[str, Any]:
    stages: dict[str, Any] = defaultdict(lambda: {"times": Counter(), "runs": 0, "carried": 0})
    return {"carried": Counter(), "carried_late": 0, "stages": stages}
