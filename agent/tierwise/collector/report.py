"""Sums the stored counts into the rows that the dashboard and `tierwise report` show."""

import json
import time
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import Any

from tierwise.collector.rollup import (
    DAY_S,
    HOUR_S,
    OTHER,
    STAGE_TIMES,
    Group,
    MetricCounts,
    add,
    no_counts,
    slowest,
    stage_names,
)
from tierwise.collector.store import HOURS_KEPT, FirstSight, Store
from tierwise.errors import TierwiseError
from tierwise.formats.baseline import DeviceClass
from tierwise.formats.histogram import Histogram, middle_ms, quantile_ms
from tierwise.formats.schema import nearest

DIMENSIONS = (*Group._fields, "time")
STEPS = ("preprocess", "run", "decode", "decide")
Row = dict[str, Any]


@dataclass(frozen=True)
class Selection:
    """The last `hours`. A period longer than hourly counts are kept is widened to whole days."""

    hours: int = 7 * 24
    where: Mapping[str, str] = field(default_factory=dict)

    def read(self, store: Store) -> Iterator[tuple[int, Group, MetricCounts]]:
        _require_known(self.where, Group._fields)
        is_hourly = self.hours <= HOURS_KEPT
        since_s = int(time.time()) - self.hours * HOUR_S
        since_s -= since_s % (HOUR_S if is_hourly else DAY_S)
        for start_s, group, metrics in store.read("hour" if is_hourly else "day", since_s):
            if all(_matches(group, name, value) for name, value in self.where.items()):
                yield start_s, group, metrics


def report(
    store: Store, by: Sequence[str], selection: Selection, detailed: bool = False
) -> list[Row]:
    _require_known(by, DIMENSIONS)
    sums: dict[tuple[str, ...], MetricCounts] = defaultdict(no_counts)
    for start_s, group, metrics in selection.read(store):
        if any(metrics.values()):
            own = sums[tuple(_label(name, start_s, group) for name in by)]
            add(own, metrics)
            add(own, {"late": _late_frames_without_times(metrics)})
    rows = [
        {
            **dict(zip(by, key, strict=True)),
            **_figures(metrics),
            **(_details(metrics) if detailed else {}),
        }
        for key, metrics in sorted(sums.items())
    ]
    return _by_first_sight(rows, by, store.first_sights()) if "release" in by else rows


def device_class(group: Group) -> DeviceClass | None:
    family = group.browser.partition(" ")[0]
    return None if group.device in ("", OTHER) else DeviceClass(family, **json.loads(group.device))


def _late_frames_without_times(metrics: MetricCounts) -> Histogram:
    """Older collectors counted late frames without keeping their times. They are taken to be the
    slowest ones, because one group in one period mostly has one budget."""
    timed = Counter(metrics.get("late", {}))
    missing = metrics.get("n", {}).get("late", 0) - timed.total()
    return slowest(Counter(metrics["total"]) - timed, missing) if missing else {}


def _by_first_sight(rows: list[Row], by: Sequence[str], sights: dict[str, FirstSight]) -> list[Row]:
    def order(row: Row) -> list[object]:
        sight = sights.get(row["release"], ())
        return [(sight, row[name]) if name == "release" else row[name] for name in by]

    def date(sight: FirstSight) -> str:
        moment = datetime.fromtimestamp(sight.microseconds // 10**6, UTC)
        return moment.strftime("%Y-%m-%d" if sight.only_day_is_known else "%Y-%m-%dT%H:%M:%SZ")

    dates = {release: date(sight) for release, sight in sights.items()}
    return [{**row, "first_seen": dates.get(row["release"])} for row in sorted(rows, key=order)]


def _figures(metrics: MetricCounts) -> Row:
    counts, frames, budgets = metrics["n"], sum(metrics["total"].values()), metrics["budget"]
    judged, late = counts.get("judged", 0), counts.get("late", 0)
    visits, within, failed = (counts.get(name, 0) for name in ("visits", "within", "failed"))
    carried, carried_late = sum(metrics["carried"].values()), counts.get("carried_late", 0)
    return {
        "count": frames,
        **{f"p{rank}_ms": quantile_ms(metrics["total"], rank / 100) for rank in (50, 95, 99)},
        "budget_ms": float(max(budgets, key=budgets.__getitem__)) if budgets else None,
        # Each frame was held against its own budget, on its own device.
        "late_share": round(late / frames, 4) if frames else None,
        "visits": visits,
        "visits_within_budget": round(within / judged, 4) if judged else None,
        "visit_p95_ms": quantile_ms(metrics["visit_p95"], 0.5),
        "failed_visits": failed,
        "startup_p50_ms": quantile_ms(metrics["startup"], 0.5),
        "dropped_frames": counts.get("dropped", 0),
        "lost_batches": counts.get("lost_batches", 0),
        "carried_frames": carried,
        "carried_share": round(carried / (carried + frames), 4) if carried + frames else None,
        "carried_p95_ms": quantile_ms(metrics["carried"], 0.95),
        "carried_late_share": round(carried_late / carried, 4) if carried else None,
        "min_budget_ms": min(map(float, budgets), default=None),
        "max_budget_ms": max(map(float, budgets), default=None),
        "within_budget_visits": within,
        "over_budget_visits": judged - within - failed,
        "idle_visits": visits - judged,
    }


def _details(metrics: MetricCounts) -> Row:
    return {
        "stage_p50_ms": {step: quantile_ms(metrics[step], 0.5) for step in STEPS},
        "stages": [_stage(name, metrics) for name in stage_names(metrics)],
        "incidents": metrics["incidents"],
        # The limit on series changes only the running totals, and no report.
        "overflow": {field: n for field, n in metrics["overflow"].items() if field != "series"},
        "distribution": _distribution(metrics["total"]),
        "late_distribution": _distribution(metrics["late"]),
    }


def _distribution(histogram: Histogram) -> list[tuple[float, int]]:
    return sorted((round(middle_ms(bucket), 2), count) for bucket, count in histogram.items())


def _stage(name: str, metrics: MetricCounts) -> Row:
    times = metrics[STAGE_TIMES + name]
    return {
        "name": name,
        "frames": sum(times.values()),
        "runs": metrics["stage_runs"].get(name, 0),
        "carried_frames": metrics["stage_carried"].get(name, 0),
        **{f"p{rank}_ms": quantile_ms(times, rank / 100) for rank in (50, 95)},
    }


def _label(name: str, start_s: int, group: Group) -> str:
    if name == "time":
        return datetime.fromtimestamp(start_s, UTC).strftime("%Y-%m-%dT%H:%MZ")
    return str((device_class(group) or group.device) if name == "device" else getattr(group, name))


def _matches(group: Group, name: str, value: str) -> bool:
    label = _label(name, 0, group)
    if name == "browser":  # with its version, or with any
        return value in (label, label.rpartition(" ")[0] or label)
    return label.startswith(value) if name == "release" and value else label == value


def _require_known(names: Iterable[str], known: Sequence[str]) -> None:
    for name in names:
        if name not in known:
            cure = f'Did you mean "{nearest(name, known)}"? There are {", ".join(known)}.'
            raise TierwiseError("bad_config", f'Reports know no "{name}". {cure}')
