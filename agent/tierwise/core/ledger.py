"""What this visit has learned about its plans: their timings and their failures."""

import math
from dataclasses import dataclass, field, replace

from tierwise.core.descriptor import GPU_BACKENDS, Descriptor
from tierwise.core.plan import Plan
from tierwise.core.platform import FileError
from tierwise.core.selection import Evidence, Timing
from tierwise.errors import TierwiseError

FIRST_BAN_MS = 30_000
LONGEST_BAN_MS = 600_000
# Keys for failures that are wider than one plan.
GPU, THREADS = "gpu", "threads"


@dataclass(frozen=True)
class Failure:
    reason: str
    until_ms: float
    strikes: int = 1

    @property
    def is_final(self) -> bool:
        return self.until_ms == math.inf


@dataclass
class Ledger:
    timings: dict[str, Timing] = field(default_factory=dict)
    drift: dict[str, float] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)

    def evidence(self, now_ms: float) -> Evidence:
        return Evidence(self.timings, self.drift, self._in_force(now_ms))

    def record_timing(self, plan: Plan, median_ms: float) -> None:
        self.timings[plan.id] = Timing(median_ms / self.drift.get(plan.engine, 1))

    def record_failure(self, plan: Plan, error: TierwiseError, now_ms: float) -> None:
        key = _scope(plan, error)
        strikes = self.failures[key].strikes + 1 if key in self.failures else 1
        ban_ms = min(FIRST_BAN_MS * 2 ** min(strikes - 1, 10), LONGEST_BAN_MS)
        until_ms = math.inf if error.code == "wrong_answer" else now_ms + ban_ms
        self.failures[key] = Failure(str(error), until_ms, strikes)

    def pardon(self) -> None:
        """Lifts every ban whose cause may have gone away."""
        for key, failure in self.failures.items():
            if not failure.is_final:
                self.failures[key] = replace(failure, until_ms=0)

    def degrade(self, device: Descriptor, now_ms: float) -> Descriptor:
        """The device without the parts that have failed."""
        failures, backends = self._in_force(now_ms), dict(device.backends)
        if GPU in failures:
            # Both backends live in the browser's one GPU process.
            for name in (name for name in GPU_BACKENDS if device.backend(name).available):
                backends[name] = replace(backends[name], available=False, reason=failures[GPU])
        if THREADS in failures:
            wasm = backends["wasm"]
            features = tuple(feature for feature in wasm.features if feature != "threads")
            backends["wasm"] = replace(wasm, features=features, reason=failures[THREADS])
        return replace(device, backends=backends)

    def _in_force(self, now_ms: float) -> dict[str, str]:
        return {key: f.reason for key, f in self.failures.items() if now_ms < f.until_ms}


def _scope(plan: Plan, error: TierwiseError) -> str:
    if isinstance(error, FileError):
        return error.sha256
    if error.code in ("gpu_lost", "run_timeout", "load_timeout") and plan.backend in GPU_BACKENDS:
        return GPU
    if error.code in ("load_timeout", "runtime_crashed") and plan.threads > 1:
        return THREADS
    return plan.id
