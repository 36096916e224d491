"""What this visit has learned about its plans: their timings and their failures."""

import math
from dataclasses import dataclass, field, replace

from tierwise.core.plan import Plan, Tuning
from tierwise.core.platform import FileError
from tierwise.core.selection import USUAL_OVERHEAD_MS, Evidence, Timing
from tierwise.errors import TierwiseError
from tierwise.formats.descriptor import CPU_BACKENDS, GPU_BACKENDS, NATIVE_BACKENDS, Descriptor

# Coarse clocks can read zero.
SHORTEST_RUN_MS = 0.1
FIRST_BAN_MS = 30_000
LONGEST_BAN_MS = 600_000
# Keys for failures that are wider than one plan. A provider's is its name.
GPU, THREADS = "gpu", "threads"


@dataclass(frozen=True)
class Failure:
    reason: str
    until_ms: float
    at_ms: float = 0
    strikes: int = 1

    @property
    def is_final(self) -> bool:
        return self.until_ms == math.inf


@dataclass
class Ledger:
    timings: dict[str, Timing] = field(default_factory=dict)
    drift: dict[str, float] = field(default_factory=dict)
    failures: dict[str, Failure] = field(default_factory=dict)
    wrong_answers: dict[str, str] = field(default_factory=dict)
    loaded: set[str] = field(default_factory=set)
    overhead_ms: float = USUAL_OVERHEAD_MS
    tuning: Tuning = field(default_factory=Tuning)

    def evidence(self, now_ms: float) -> Evidence:
        return Evidence(
            self.timings, self.drift, self._in_force(now_ms), self.overhead_ms, self.tuning
        )

    def record_timing(self, plan: Plan, run_ms: float, believed_cool_ms: float) -> None:
        """Splits a launch's timing into the plan's cool time and its engine's drift."""
        run_ms = max(run_ms, SHORTEST_RUN_MS)
        if plan.id in self.timings and self.timings[plan.id].source == "measured":
            cool_ms = min(run_ms, believed_cool_ms)
        else:
            # The slow-down may be over by now, so what was believed of the plan counts too.
            cool_ms = max(run_ms / self.drift.get(plan.engine, 1), min(run_ms, believed_cool_ms))
        self.timings[plan.id] = Timing(cool_ms)
        self.drift[plan.engine] = run_ms / cool_ms

    def record_pace(self, plan: Plan, run_ms: float, overhead_ms: float) -> None:
        """Takes in the medians of frames that were served."""
        run_ms, self.overhead_ms = max(run_ms, SHORTEST_RUN_MS), overhead_ms
        drift = run_ms / self.timings.setdefault(plan.id, Timing(run_ms)).run_ms
        self.drift[plan.engine] = max(drift, 1)
        if drift < 1:  # the device was not yet at its best when this engine was timed
            for key, timing in self.timings.items():
                if key.endswith(f"@{plan.engine}") and timing.source != "baseline":
                    self.timings[key] = replace(timing, run_ms=timing.run_ms * drift)

    def record_failure(self, plan: Plan, error: TierwiseError, now_ms: float) -> None:
        if error.code == "wrong_answer":
            self.wrong_answers[plan.id] = str(error)
            self.rule_out(plan.id, str(error))
            return
        key = _scope(plan, error)
        last = self.failures.get(key)
        strikes = last.strikes + 1 if last and now_ms < last.at_ms + 2 * LONGEST_BAN_MS else 1
        ban_ms = min(FIRST_BAN_MS * 2 ** min(strikes - 1, 10), LONGEST_BAN_MS)
        self.failures[key] = Failure(str(error), now_ms + ban_ms, now_ms, strikes)

    def rule_out(self, plan_id: str, reason: str) -> None:
        self.failures[plan_id] = Failure(reason, math.inf)

    def pardon(self) -> None:
        """Lifts every ban whose cause may have gone away."""
        for key, failure in self.failures.items():
            if not failure.is_final:
                self.failures[key] = replace(failure, until_ms=0)

    def degrade(self, device: Descriptor, now_ms: float) -> Descriptor:
        """The device without the parts that have failed."""
        failures, backends = self._in_force(now_ms), dict(device.backends)
        for name, backend in device.backends.items():
            # Both of a browser's GPU backends live in its one GPU process.
            if (key := GPU if name in GPU_BACKENDS else name) in failures and backend.available:
                backends[name] = replace(backend, available=False, reason=failures[key])
            elif THREADS in failures and device.has_threads(name):
                features = tuple(feature for feature in backend.features if feature != "threads")
                backends[name] = replace(backend, features=features, reason=failures[THREADS])
        return replace(device, backends=backends)

    def _in_force(self, now_ms: float) -> dict[str, str]:
        return {key: f.reason for key, f in self.failures.items() if now_ms < f.until_ms}


def _scope(plan: Plan, error: TierwiseError) -> str:
    if isinstance(error, FileError):
        return error.sha256
    if error.code in ("gpu_lost", "run_timeout", "load_timeout") and plan.backend in GPU_BACKENDS:
        return GPU
    is_accelerator = plan.backend in NATIVE_BACKENDS and plan.backend not in CPU_BACKENDS
    if error.code in ("run_timeout", "load_timeout", "runtime_crashed") and is_accelerator:
        return plan.backend
    if error.code in ("load_timeout", "runtime_crashed") and plan.threads > 1:
        return THREADS
    return plan.id
