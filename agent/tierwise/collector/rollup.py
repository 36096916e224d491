"""Turns batches into additions to a few running counts."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from typing import Any, NamedTuple

import msgspec

from tierwise.collector.batch import Batch, Device, Pipeline, Plan

HOUR_S, DAY_S = 3_600, 86_400
# A visit remembers which of its batches are still missing, as ranges of sequence numbers. Beyond
# this many ranges, it gives up on the oldest.
MOST_GAPS = 200

# Maps a metric's name to its counts. The counts of a frame's steps, "late", "carried", "stage:*",
# "startup" and "*_p95" are histograms, whose keys are buckets. Adding a metric needs no migration.
MetricCounts = dict[str, dict[Any, int]]
STAGE_TIMES = "stage:"
# What a label's value is counted as when the label has too many values.
OTHER = "other"


class Group(NamedTuple):
    """A combination of labels. Counts are kept apart for each one."""

    release: str
    tier: str
    cohort: str
    browser: str
    device: str
    device_id: str
    variant: str
    backend: str
    threads: str


class Placement(NamedTuple):
    """Where a group is counted, once the limits on labels have been applied to it."""

    group: Group
    series: Group  # in the running totals, which have fewer labels
    overflowed: tuple[str, ...] = ()  # the limits that changed either of them


class Placements(NamedTuple):
    groups: Mapping[Group, Placement]
    # The ("stage", name) and ("reason", name) pairs that are counted as "other".
    overflowed_names: frozenset[tuple[str, str]]

    def name(self, field: str, value: str) -> str:
        return OTHER if (field, value) in self.overflowed_names else value


class Visit(msgspec.Struct, array_like=True):
    """What is kept of a visit: which batches have come, and how it is counted at present."""

    began_s: int
    seen_up_to: int = -1
    gaps: list[tuple[int, int]] = msgspec.field(default_factory=list)
    group: Group | None = None
    counted: dict[str, dict[str, int]] = msgspec.field(default_factory=dict)

    def admit(self, sequence: int) -> bool:
        """Notes that this batch has arrived, and says whether it is the first time."""
        if sequence > self.seen_up_to:
            pieces, index = [(self.seen_up_to + 1, sequence - 1)], len(self.gaps)
            self.seen_up_to = sequence
        else:
            index = next((i for i, (a, b) in enumerate(self.gaps) if a <= sequence <= b), -1)
            if index < 0:
                return False
            first, last = self.gaps[index]
            pieces = [(first, sequence - 1), (sequence + 1, last)]
        self.gaps[index : index + 1] = [(first, last) for first, last in pieces if first <= last]
        del self.gaps[:-MOST_GAPS]
        return True


def no_counts() -> MetricCounts:
    return defaultdict(dict)


def add(metrics: MetricCounts, more: Mapping[str, Mapping[Any, int]], sign: int = 1) -> None:
    for metric, counts in more.items():
        own = metrics[metric]
        if not own and sign == 1:
            own.update(counts)
            continue
        for key, count in counts.items():
            own[key] = own.get(key, 0) + sign * count


def slowest(histogram: Mapping[Any, int], count: int) -> dict[Any, int]:
    """The slowest `count` frames. If all frames had the same budget, these are the late ones,
    even where the budget lies inside a bucket."""
    found = {}
    for bucket in sorted(histogram, key=int, reverse=True):
        if count <= 0:
            break
        found[bucket] = min(count, histogram[bucket])
        count -= found[bucket]
    return found


def groups_of(batch: Batch) -> dict[Plan, Group]:
    """The group of each plan that the batch names."""
    plans = (
        batch.summary.plan,
        *(f.plan for f in batch.frames),
        *(p.plan for p in batch.pipelines),
        *(i.plan for i in batch.incidents),
    )
    visitor = (batch.release, batch.tier, batch.cohort, batch.browser, _text(batch.device))
    return {
        plan: Group(*visitor, batch.device_id, plan.variant, plan.backend, str(plan.threads))
        for plan in dict.fromkeys(plans)
    }


def series_of(group: Group) -> Group:
    """The running totals are kept by tier, cohort and backend alone."""
    return Group("", group.tier, group.cohort, "", "", "", "", group.backend, "")


def names_of(batch: Batch) -> Iterator[tuple[str, str]]:
    """The labels of a batch that are no part of a group."""
    yield from (("reason", incident.reason) for incident in batch.incidents)
    yield from (("stage", name) for pipeline in batch.pipelines for name in pipeline.stages)


def stage_names(metrics: MetricCounts) -> list[str]:
    timed = (m.removeprefix(STAGE_TIMES) for m in metrics if m.startswith(STAGE_TIMES))
    return sorted(timed, key=lambda name: (name != "model", name))


class Rollup:
    """What some batches add to the counts, by (hour, group)."""

    def __init__(self, now_s: int, placements: Placements) -> None:
        self._now_s, self._placements = now_s, placements
        self.additions: dict[tuple[int, Group], MetricCounts] = defaultdict(no_counts)

    def take(self, batch: Batch, visit: Visit, groups: Mapping[Plan, Group]) -> None:
        hour = (self._now_s - batch.age_s) // HOUR_S * HOUR_S
        placed = {plan: self._placements.groups[group] for plan, group in groups.items()}
        for frames in batch.frames:
            metrics = self.additions[hour, placed[frames.plan].group]
            total = frames.stages.get("total", {})
            # Rounded to three digits, or a page with a slider for it would make endless budgets.
            budget = {f"{float(f'{frames.budget_ms:.3g}'):g}": sum(total.values())}
            add(metrics, {"n": {"late": frames.late, "dropped": frames.dropped}, "budget": budget})
            add(metrics, frames.stages)  # type: ignore[arg-type]
            if frames.late:
                add(metrics, {"late": slowest(total, frames.late)})
        for pipeline in batch.pipelines:
            self._take_pipeline(self.additions[hour, placed[pipeline.plan].group], pipeline)
        for incident in batch.incidents:
            reason = self._placements.name("reason", incident.reason)
            counted = {"incidents": {f"{incident.kind}:{reason}": incident.count}}
            add(self.additions[hour, placed[incident.plan].group], counted)
        group = placed[batch.summary.plan].group
        if overflowed := self._overflowed(batch, placed.values()):
            add(self.additions[hour, group], {"overflow": dict.fromkeys(overflowed, 1)})
        if batch.lost_batches:
            add(self.additions[hour, group], {"n": {"lost_batches": batch.lost_batches}})
        if batch.startup_bucket is not None:
            add(self.additions[hour, group], {"startup": {batch.startup_bucket: 1}})
        if batch.sequence == visit.seen_up_to:
            self._recount(visit, group, batch)

    def _take_pipeline(self, metrics: MetricCounts, pipeline: Pipeline) -> None:
        add(metrics, {"carried": pipeline.carried, "n": {"carried_late": pipeline.carried_late}})
        for own_name, stage in pipeline.stages.items():
            name = self._placements.name("stage", own_name)
            add(metrics, {"stage_runs": {name: stage.runs}, "stage_carried": {name: stage.carried}})
            add(metrics, {STAGE_TIMES + name: stage.times})

    def _overflowed(self, batch: Batch, placed: Iterable[Placement]) -> set[str]:
        names = self._placements.overflowed_names.intersection(names_of(batch))
        return {field for field, _ in names}.union(*(one.overflowed for one in placed))

    def _recount(self, visit: Visit, group: Group, batch: Batch) -> None:
        """A visit counts once, however long it is: its latest summary replaces the one before."""
        summary, hour = batch.summary, visit.began_s - visit.began_s % HOUR_S
        if visit.group:
            add(self.additions[hour, visit.group], visit.counted, sign=-1)
        has_frames = summary.p95_bucket is not None
        flags = {
            "visits": True,
            "judged": has_frames or summary.failed,
            "within": has_frames and summary.within_budget and not summary.failed,
            "failed": summary.failed,
        }
        visit.group, visit.counted = group, {"n": {name: 1 for name, on in flags.items() if on}}
        if has_frames:
            visit.counted["visit_p95"] = {str(summary.p95_bucket): 1}
        # A visit that had to leave its plan counts in a baseline through its "gave_up" incident.
        if has_frames and not summary.gave_up:
            visit.counted["held_p95"] = visit.counted["visit_p95"]
        add(self.additions[hour, group], visit.counted)


def as_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


@lru_cache(maxsize=4096)
def _text(device: Device | None) -> str:
    return as_json(device) if device else ""
