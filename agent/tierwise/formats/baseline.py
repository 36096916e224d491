"""Timings by class of device, so that a first visit can start on a plan that similar devices have
sustained."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from tierwise.backends.backend import UNKNOWN, Unknown
from tierwise.formats.descriptor import Descriptor, known
from tierwise.formats.schema import Between, Count, Reader

Duration = Annotated[float, Between(0.01)]
# CPU scores are noisy, so they are rounded to steps of this ratio before devices are grouped.
SCORE_STEP = math.sqrt(2)


def rounded_score(cpu_score: float) -> float:
    return max(round(SCORE_STEP ** round(math.log(cpu_score, SCORE_STEP)), 2), 0.01)


@dataclass(frozen=True)
class DeviceClass:
    browser: str
    gpu: str
    cores: int | Unknown
    memory_mb: float | Unknown
    cpu_score: Duration

    @classmethod
    def of(cls, device: Descriptor) -> "DeviceClass":
        family, score = (
            device.browser.partition(" ")[0],
            rounded_score(known(device.cpu_score, 0.01)),
        )
        return cls(family, device.real_gpu or "none", device.cores, device.memory_mb, score)

    def __str__(self) -> str:
        memory = UNKNOWN if isinstance(self.memory_mb, str) else f"{self.memory_mb / 1024:g} GB"
        return f"{self.browser}, GPU {self.gpu}, {self.cores} cores, {memory}, CPU {self.cpu_score}"

    def distance(self, other: "DeviceClass") -> float:
        """How many steps of CPU score lie between two classes. It is infinite if they differ in
        anything else."""
        if replace(self, cpu_score=other.cpu_score) != other:
            return math.inf
        return abs(math.log(self.cpu_score / other.cpu_score, SCORE_STEP))


@dataclass(frozen=True)
class Run:
    """One measurement that has gone into an average. Only those from the baseline page have an id,
    and the others are told apart by their figures."""

    id: str
    sustained_p95_ms: Duration
    cold_p95_ms: Duration | None = None
    runs: Count = 1

    def is_same(self, other: "Run") -> bool:
        return self.id == other.id if self.id and other.id else replace(self, id=other.id) == other


@dataclass(frozen=True)
class Measured:
    """One plan's timings on one class of device. They are valid only for the model files and the
    runtime that `model` and `runtime` name."""

    device: DeviceClass
    plan: str
    model: str
    runtime: str
    sustained_p95_ms: Duration
    cold_p95_ms: Duration | None = None
    runs: Count = 1
    parts: tuple[Run, ...] = ()

    @property
    def all_parts(self) -> tuple[Run, ...]:
        return self.parts or (Run("", self.sustained_p95_ms, self.cold_p95_ms, self.runs),)

    @property
    def subject(self) -> tuple[DeviceClass, str, str, str]:
        return self.device, self.plan, self.model, self.runtime


@dataclass(frozen=True)
class Baseline:
    entries: tuple[Measured, ...]
    format: Literal[1] = 1


def read_baseline(data: object, where: str) -> Baseline:
    return Reader(where, skips_unknown_keys=True).read(Baseline, data)


def merged(baselines: Iterable[Baseline]) -> Baseline:
    """Measurements of the same thing are averaged, weighted by their runs. A run that comes twice
    counts once."""
    groups: dict[tuple[DeviceClass, str, str, str], list[Measured]] = {}
    for entry in (entry for baseline in baselines for entry in baseline.entries):
        groups.setdefault(entry.subject, []).append(entry)
    return Baseline(tuple(map(_averaged, groups.values())))


def _averaged(group: list[Measured]) -> Measured:
    def mean(pairs: list[tuple[float, int]]) -> float:
        return round(sum(ms * runs for ms, runs in pairs) / sum(runs for _, runs in pairs), 2)

    first, *others = group
    parts = known_parts = first.all_parts
    for entry in others:
        parts += tuple(new for new in entry.all_parts if not any(map(new.is_same, parts)))
    if parts == known_parts:
        return first
    cold = [(part.cold_p95_ms, part.runs) for part in parts if part.cold_p95_ms]
    sustained = mean([(part.sustained_p95_ms, part.runs) for part in parts])
    runs = sum(part.runs for part in parts)
    return Measured(*first.subject, sustained, mean(cold) if cold else None, runs, parts)
