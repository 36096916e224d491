"""Lays out the chart of quality against time. Positions are percentages of the plot."""

import math
from dataclasses import dataclass
from itertools import groupby

from tierwise.backends import BACKENDS, COMPILED
from tierwise.build.project import size_name
from tierwise.core.choose.estimates import work_gflops
from tierwise.formats.release import Variant

ROUND_TIMES = [digit * 10.0**power for power in range(-4, 7) for digit in (1, 2, 5)]
MOST_TICKS = 6
# Labels nearer than this, across and down, would overlap on a phone.
LABEL_ROOM = (11, 7)


@dataclass(frozen=True)
class Point:
    variant: Variant
    ms: float
    is_kept: bool

    @property
    def series(self) -> str:
        return self.variant.id.rpartition("-")[0]


@dataclass(frozen=True)
class Mark:
    point: Point
    x: float
    y: float
    label: str
    is_label_below: bool


@dataclass(frozen=True)
class Chart:
    series: dict[str, list[Mark]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def run_ms(variant: Variant) -> float | None:
    """One run on one thread of a core whose CPU score is 1, as the release predicts it. None for a
    variant that needs a GPU."""
    backend = next((name for name in (COMPILED, "wasm") if name in variant.backends), None)
    if not backend:
        return None
    return 1000 * work_gflops(variant, backend) / BACKENDS[backend].estimate.gflops


def chart_of(points: list[Point]) -> Chart | None:
    """Time is on a logarithmic axis, since variants differ by ratios."""
    if len(points) < 2:
        return None
    quickest, slowest = min(p.ms for p in points) / 1.15, max(p.ms for p in points) * 1.15
    first = max((ms for ms in ROUND_TIMES if ms <= quickest), default=quickest)
    last = min((ms for ms in ROUND_TIMES if ms >= slowest), default=slowest)
    times = [ms for ms in ROUND_TIMES if first <= ms <= last]
    lowest = max(0, math.floor(5 * min(point.variant.quality for point in points) - 0.25) / 5)

    def x(ms: float) -> float:
        return round(100 * math.log(ms / first) / math.log(last / first), 2)

    def y(quality: float) -> float:
        return round(100 * (1 - quality) / (1 - lowest), 2)

    marks: list[Mark] = []
    for point in points:
        at, variant = (x(point.ms), y(point.variant.quality)), point.variant
        is_crowded = any(
            abs(other.x - at[0]) < LABEL_ROOM[0]
            and abs(other.y - at[1]) < LABEL_ROOM[1]
            and not other.is_label_below
            for other in marks
        )
        marks.append(Mark(point, *at, size_name((variant.width, variant.height)), is_crowded))
    qualities = [lowest + (1 - lowest) * step / 4 for step in range(5)]
    return Chart(
        {name: list(group) for name, group in groupby(marks, lambda mark: mark.point.series)},
        [(x(ms), f"{ms:g}") for ms in times[:: math.ceil(len(times) / MOST_TICKS)]],
        [(y(quality), f"{quality:.2f}") for quality in qualities],
    )
