"""Timings by class of device, so that a first visit can start on a plan that such devices hold."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Annotated, Literal

from tierwise.core.descriptor import UNKNOWN, Descriptor, Unknown, known
from tierwise.core.plan import Plan
from tierwise.core.selection import USUAL_OVERHEAD_MS, USUAL_TAIL, Timing
from tierwise.schema import Between, Count, Reader

Duration = Annotated[float, Between(0.01)]
# CPU scores are noisy, so classes are this ratio apart, and a device takes the nearest.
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
        """In steps of CPU score; infinite if anything else differs."""
        if replace(self, cpu_score=other.cpu_score) != other:
            return math.inf
        return abs(math.log(self.cpu_score / other.cpu_score, SCORE_STEP))


@dataclass(frozen=True)
class Measured:
    """One plan on one class of device. `model` and `runtime` say what it is valid for."""

    device: DeviceClass
    plan: str
    model: str
    runtime: str
    sustained_p95_ms: Duration
    cold_p95_ms: Duration | None = None
    runs: Count = 1

    @property
    def subject(self) -> tuple[DeviceClass, str, str, str]:
        return self.device, self.plan, self.model, self.runtime


@dataclass(frozen=True)
class Baseline:
    entries: tuple[Measured, ...]
    format: Literal[1] = 1

    def timings(self, device: Descriptor, plans: list[Plan]) -> tuple[dict[str, Timing], str]:
        """What applies to this device and these plans, and a sentence that says so."""
        own = DeviceClass.of(device)
        # Telemetry names a plan without its options, which follow a plus sign.
        named = {p.id.partition("+")[0]: p for p in plans} | {p.id: p for p in plans}
        pins = {name: (p.variant.file.sha256, p.runtime.pin) for name, p in named.items()}
        near = [e for e in self.entries if e.plan in pins and own.distance(e.device) < 1.5]
        valid = [entry for entry in near if (entry.model, entry.runtime) == pins[entry.plan]]
        if not near:
            return {}, f"it has nothing for this release on this class of device ({own})"
        if not valid:
            return {}, "it was ignored: it was made for other model files or another runtime"
        timings = {}
        for entry in sorted(valid, key=lambda entry: -own.distance(entry.device)):
            run_ms = entry.sustained_p95_ms / USUAL_TAIL
            run_ms = max(run_ms - USUAL_OVERHEAD_MS, run_ms / 2)
            timings[named[entry.plan].id] = Timing(run_ms, "baseline")
        notice = f"its sustained timings of {len(timings)} plans were used, for the class {own}"
        if stale := len(near) - len(valid):
            notice += f"; {stale} made for other model files or another runtime were ignored"
        return timings, notice


def read_baseline(data: object, where: str) -> Baseline:
    return Reader(where, skips_unknown_keys=True).read(Baseline, data)


def merged(baselines: Iterable[Baseline]) -> Baseline:
    """Measurements of the same thing are averaged, weighted by their runs."""
    groups: dict[tuple[DeviceClass, str, str, str], list[Measured]] = {}
    for entry in (entry for baseline in baselines for entry in baseline.entries):
        groups.setdefault(entry.subject, []).append(entry)

    def mean(pairs: list[tuple[float, int]]) -> float:
        return round(sum(ms * runs for ms, runs in pairs) / sum(runs for _, runs in pairs), 2)

    entries = []
    for key, group in groups.items():
        cold = [(entry.cold_p95_ms, entry.runs) for entry in group if entry.cold_p95_ms]
        sustained = mean([(entry.sustained_p95_ms, entry.runs) for entry in group])
        runs = sum(entry.runs for entry in group)
        entries.append(Measured(*key, sustained, mean(cold) if cold else None, runs))
    return Baseline(tuple(entries))
