"""Counts one visit's frames and incidents into the collector's batches, as a page does."""

import os
from collections import Counter
from typing import Any

from tierwise.formats.histogram import HIGHEST_BUCKET, LOWEST_BUCKET, bucket_of, quantile_ms

STAGES = ("preprocess", "run", "decode", "decide")
# These keep a batch within the collector's limits.
MOST_PLANS, MOST_INCIDENTS, MOST_FRAMES, MOST_OF_A_COUNT = 4, 32, 20_000, 100_000
PlanKey = tuple[tuple[str, Any], ...]


class Tally:
    def __init__(self) -> None:
        self.startup_ms: float | None = None
        self.has_failed = False
        self._visit, self._sequence, self._late = os.urandom(16).hex(), 0, 0
        self._latencies, self._frames_by_plan = Counter[str](), Counter[PlanKey]()
        self._gave_up: set[PlanKey] = set()
        self._frames: dict[PlanKey, dict[str, Any]] = {}
        self._incidents = Counter[tuple[str, str, PlanKey]]()
        self._unsent = 0

    @property
    def is_full(self) -> bool:
        has_many_kinds = len(self._frames) >= MOST_PLANS or len(self._incidents) >= MOST_INCIDENTS
        return has_many_kinds or self._unsent >= MOST_FRAMES

    def frame(self, result: dict[str, Any], budget_ms: float) -> None:
        plan, is_late = _key(result["plan"]), result["latencyMs"] > budget_ms
        part = self._frames.setdefault(
            plan, {"plan": dict(plan), "stages": {}, "late": 0, "dropped": 0}
        )
        part["budget_ms"] = budget_ms
        part["late"] += is_late
        part["dropped"] = min(part["dropped"] + result["frame"].get("dropped", 0), MOST_OF_A_COUNT)
        times = {"total": result["latencyMs"], **{s: result["timings"][f"{s}Ms"] for s in STAGES}}
        for stage, ms in times.items():
            part["stages"].setdefault(stage, Counter())[_bucket(ms)] += 1
        self._latencies[str(_bucket(result["latencyMs"]))] += 1
        self._frames_by_plan[plan] += 1
        self._late += is_late
        self._unsent += 1

    def incident(self, kind: str, reason: str, plan: dict[str, Any] | None) -> None:
        self._incidents[kind, reason, _key(plan)] += 1
        if (kind, reason) == ("plan_change", "overrun") and _key(plan) not in self._gave_up:
            self._gave_up.add(_key(plan))
            self.incident("gave_up", reason, plan)

    def take(self) -> dict[str, Any] | None:
        """What has happened since the last batch, if anything has."""
        if not (self._frames or self._incidents or self.startup_ms):
            return None
        batch = {
            "format": 1,
            "visit": self._visit,
            "sequence": self._sequence,
            "startup_bucket": _bucket(self.startup_ms) if self.startup_ms else None,
            "summary": self._summary(),
            "frames": list(self._frames.values()),
            "incidents": [
                {
                    "kind": kind,
                    "reason": reason,
                    "plan": dict(plan),
                    "count": min(n, MOST_OF_A_COUNT),
                }
                for (kind, reason, plan), n in self._incidents.items()
            ],
        }
        self._sequence += 1
        self._frames, self._incidents, self._unsent, self.startup_ms = {}, Counter(), 0, None
        return batch

    def _summary(self) -> dict[str, Any]:
        main = max(self._frames_by_plan, key=self._frames_by_plan.__getitem__, default=())
        p95_ms = quantile_ms(self._latencies, 0.95)
        return {
            "plan": dict(main),
            "p95_bucket": _bucket(p95_ms) if p95_ms else None,
            "within_budget": self._late <= 0.05 * self._latencies.total(),
            "gave_up": main in self._gave_up,
            "failed": self.has_failed,
        }


def _bucket(ms: float) -> int:
    return min(max(bucket_of(max(ms, 1e-9)), LOWEST_BUCKET), HIGHEST_BUCKET)


def _key(plan: dict[str, Any] | None) -> PlanKey:
    return tuple((name, plan[name]) for name in ("variant", "backend", "threads") if plan)
