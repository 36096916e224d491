"""Counts one visit's frames and incidents. `page/telemetry/visit.js` is its twin."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tierwise.formats.histogram import HIGHEST_BUCKET, LOWEST_BUCKET, bucket_of

STAGES = ("preprocess", "run", "decode", "decide")
# These keep a batch within the collector's limits.
PLANS_OF_A_FULL_BATCH, MOST_PLANS = 4, 32
MOST_INCIDENTS, MOST_FRAMES, MOST_OF_A_COUNT = 32, 20_000, 100_000
Plan = Mapping[str, Any] | None
PlanKey = tuple[tuple[str, Any], ...]


class Visit:
    def __init__(self) -> None:
        self.has_failed = False
        self._id, self._sequence = os.urandom(16).hex(), 0
        # The whole visit so far.
        self._late_count = 0
        self._latencies, self._frames_by_plan = Counter[int](), Counter[PlanKey]()
        self._plans_given_up: set[PlanKey] = set()
        # What the next batch will hold.
        self._startup_bucket: int | None = None
        self._unsent_frame_count = 0
        self._frames: dict[PlanKey, dict[str, Any]] = {}
        self._incidents = Counter[tuple[str, str, PlanKey]]()

    @property
    def is_full(self) -> bool:
        """A full visit goes on counting only as far as one batch can hold."""
        return (
            len(self._frames) >= PLANS_OF_A_FULL_BATCH
            or len(self._incidents) >= MOST_INCIDENTS
            or self._unsent_frame_count >= MOST_FRAMES
        )

    def count_startup(self, ms: float) -> None:
        self._startup_bucket = _bucket(ms)

    def count_frame(self, result: Mapping[str, Any], budget_ms: float) -> None:
        plan, latency_ms = _key(result["plan"]), result["latencyMs"]
        has_room = plan in self._frames or len(self._frames) < MOST_PLANS
        if not has_room or self._unsent_frame_count >= MOST_FRAMES:
            return
        frames = self._frames.setdefault(
            plan, {"plan": dict(plan), "stages": {}, "late": 0, "dropped": 0}
        )
        is_late, dropped = latency_ms > budget_ms, result["frame"].get("dropped", 0)
        frames["budget_ms"] = budget_ms
        frames["late"] += is_late
        frames["dropped"] = min(frames["dropped"] + dropped, MOST_OF_A_COUNT)
        times = {"total": latency_ms, **{s: result["timings"][f"{s}Ms"] for s in STAGES}}
        for stage, ms in times.items():
            frames["stages"].setdefault(stage, Counter())[_bucket(ms)] += 1
        self._latencies[_bucket(latency_ms)] += 1
        self._frames_by_plan[plan] += 1
        self._late_count += is_late
        self._unsent_frame_count += 1

    def count_incident(self, kind: str, code: str, plan: Plan) -> None:
        reason = code if re.fullmatch("[a-z_]{1,32}", code) else "internal"
        key = (kind, reason, _key(plan))
        if key in self._incidents or len(self._incidents) < MOST_INCIDENTS:
            self._incidents[key] = min(self._incidents[key] + 1, MOST_OF_A_COUNT)

    def give_up(self, plan: Plan) -> bool:
        """Returns whether this is the first time that the visit gives the plan up."""
        is_first = _key(plan) not in self._plans_given_up
        self._plans_given_up.add(_key(plan))
        return is_first

    def take_counts(self) -> dict[str, Any] | None:
        """What has happened since the last batch, if anything has."""
        if not self._frames and not self._incidents and self._startup_bucket is None:
            return None
        counts = {
            "visit": self._id,
            "sequence": self._sequence,
            "startup_bucket": self._startup_bucket,
            "summary": self._summary(),
            "frames": list(self._frames.values()),
            "incidents": [
                {"kind": kind, "reason": reason, "plan": dict(plan), "count": count}
                for (kind, reason, plan), count in self._incidents.items()
            ],
        }
        self._sequence += 1
        self._startup_bucket, self._unsent_frame_count = None, 0
        self._frames, self._incidents = {}, Counter()
        return counts

    def _summary(self) -> dict[str, Any]:
        main_plan = max(self._frames_by_plan, key=self._frames_by_plan.__getitem__, default=())
        return {
            "plan": dict(main_plan),
            "p95_bucket": self._p95_bucket(),
            "within_budget": 100 * self._late_count <= 5 * self._latencies.total(),
            "gave_up": main_plan in self._plans_given_up,
            "failed": self.has_failed,
        }

    def _p95_bucket(self) -> int | None:
        frames_so_far, frame_count = 0, self._latencies.total()
        for bucket, count in sorted(self._latencies.items()):
            frames_so_far += count
            if 100 * frames_so_far >= 95 * frame_count:
                return bucket
        return None


def _bucket(ms: float) -> int:
    return min(max(bucket_of(max(ms, 1e-9)), LOWEST_BUCKET), HIGHEST_BUCKET)


def _key(plan: Plan) -> PlanKey:
    return tuple((name, plan[name]) for name in ("variant", "backend", "threads") if plan)
