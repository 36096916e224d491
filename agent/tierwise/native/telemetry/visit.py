"""Counts one visit's frames and incidents. `page/telemetry/visit.js` does the same for a page."""

import os
import re
from collections import Counter
from collections.abc import Mapping
from typing import Any

from tierwise.formats.histogram import nearest_bucket
from tierwise.native.telemetry.pipelines import Buckets, Pipelines, PlanKey

STEPS = ("preprocess", "run", "decode", "decide")
# These keep a batch within the collector's limits.
PLANS_OF_A_FULL_BATCH, MOST_PLANS = 4, 32
MOST_INCIDENTS, MOST_FRAMES, MOST_OF_A_COUNT = 32, 20_000, 100_000
LONGEST_LABEL = 64
Plan = Mapping[str, Any] | None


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
        self._frames: dict[tuple[PlanKey, float], dict[str, Any]] = {}  # by plan and budget
        self._incidents = Counter[tuple[str, str, PlanKey]]()
        self._buckets = Buckets()
        self._pipelines = Pipelines(self._buckets)

    @property
    def is_full(self) -> bool:
        """Whether a batch should be made now. If none is, counting stops at what one batch can
        hold."""
        return (
            len(self._frames) >= PLANS_OF_A_FULL_BATCH
            or len(self._incidents) >= MOST_INCIDENTS
            or self._unsent_frame_count >= MOST_FRAMES
            or self._buckets.are_full
        )

    def count_startup(self, ms: float) -> None:
        self._startup_bucket = nearest_bucket(ms)

    def count_frame(self, result: Mapping[str, Any], budget_ms: float) -> None:
        plan, latency_ms = _key(result["plan"]), result["latencyMs"]
        has_room = (plan, budget_ms) in self._frames or len(self._frames) < MOST_PLANS
        if not has_room or self._unsent_frame_count >= MOST_FRAMES or self._buckets.are_full:
            return
        frames = self._frames.setdefault(
            (plan, budget_ms),
            {"plan": dict(plan), "budget_ms": budget_ms, "stages": {}, "late": 0, "dropped": 0},
        )
        is_late, dropped = latency_ms > budget_ms, result["frame"].get("dropped", 0)
        frames["dropped"] = min(frames["dropped"] + dropped, MOST_OF_A_COUNT)
        self._frames_by_plan[plan] += 1
        self._unsent_frame_count += 1
        self._pipelines.count(plan, result, is_late)
        # A frame that reused an earlier result did less work, and would make the p95 look too good.
        if result.get("carried"):
            return
        frames["late"] += is_late
        times = {"total": latency_ms, **{s: result["timings"][f"{s}Ms"] for s in STEPS}}
        for step, ms in times.items():
            self._buckets.add(frames["stages"].setdefault(step, Counter()), ms)
        self._latencies[nearest_bucket(latency_ms)] += 1
        self._late_count += is_late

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
        """What has happened since the last call, if anything has."""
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
            "pipelines": self._pipelines.to_plain(),
        }
        self._sequence += 1
        self._startup_bucket, self._unsent_frame_count = None, 0
        self._frames, self._incidents = {}, Counter()
        self._buckets = Buckets()
        self._pipelines = Pipelines(self._buckets)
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


def _key(plan: Plan) -> PlanKey:
    if not plan:
        return ()
    variant = plan["variant"][:LONGEST_LABEL]
    return (("variant", variant), ("backend", plan["backend"]), ("threads", plan["threads"]))
