"""When a better plan has earned a try. Each try that fails makes the next wait longer."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import median

from tierwise.core.choose.ranking import USUAL_TAIL, Candidate
from tierwise.core.govern.decisions import StepUp
from tierwise.core.govern.window import Pace, Window

SUSTAIN_MS = 8_000
FIRST_BACK_OFF_MS, LONGEST_BACK_OFF_MS = 20_000, 600_000
# If a plan goes over the budget this soon after a step up, the step up counts as a failed try.
PROBATION_MS = 60_000
# The share of the budget that a better plan may use. A plan that went over the budget on a device
# that had not even slowed is "marginal", and has to leave more room.
HEADROOM, HEADROOM_IF_MARGINAL, HEADROOM_IF_HOT = 0.95, 0.75, 0.6
SLOWED, SUDDEN = 1.4, 1.7
# Timings go stale, so a plan that seems this far over the budget is still timed now and then.
WORTH_A_LOOK = 1.5


@dataclass
class _History:
    failed_tries: int = 0
    not_before_ms: float = 0
    looks: int = 0
    next_look_ms: float = 0
    is_marginal: bool = False


class StepUps:
    def __init__(self, window: Window) -> None:
        self._window = window
        self._history: dict[str, _History] = {}
        self._fitting_since: dict[str, float] = {}
        self._calm_since_ms = 0.0
        self._rose_at_ms = -math.inf
        self._failed_rises = 0
        self._no_rise_before_ms = 0.0

    def restart(self, now_ms: float, rose: bool = False) -> None:
        """Starts a new window, for a new plan."""
        self._window.samples.clear()
        self._fitting_since.clear()
        self._calm_since_ms = now_ms
        if rose:
            self._rose_at_ms = now_ms

    def forgive(self) -> None:
        self._history.clear()
        self._failed_rises, self._no_rise_before_ms = 0, 0

    def note_overrun(self, plan_id: str, late: Pace, cool_ms: float, now_ms: float) -> None:
        history = self._history.setdefault(plan_id, _History())
        # Whether the device has slowed is judged from the whole window. The late frames alone
        # cannot tell, because they are always the slowest.
        usual_ms = Pace.of(self._window.samples).run_ms
        history.is_marginal = usual_ms < SLOWED * cool_ms and late.run_ms < SUDDEN * usual_ms
        history.looks, history.next_look_ms = 0, 0
        if now_ms - self._no_rise_before_ms > LONGEST_BACK_OFF_MS:
            self._failed_rises = 0
        if now_ms - self._rose_at_ms < PROBATION_MS:
            # The user noticed this failed step up, so the wait grows fourfold and applies to every
            # plan.
            self._no_rise_before_ms = now_ms + _back_off(2 * self._failed_rises + 1)
            self._failed_rises += 1
        self._rose_at_ms = -math.inf
        self.restart(now_ms)

    def note_refused(self, trial: StepUp, now_ms: float) -> None:
        history = self._history.setdefault(trial.candidate.plan.id, _History())
        history.looks += 1
        history.next_look_ms = now_ms + _back_off(history.looks)
        if trial.candidate.expected_ms <= trial.limit_ms:
            history.failed_tries += 1
            history.not_before_ms = now_ms + _back_off(history.failed_tries)
        self._fitting_since.clear()
        self._calm_since_ms = now_ms

    def propose(
        self,
        better: Sequence[Candidate],
        budget_ms: float,
        is_hot: bool,
        is_at_hand: Callable[[Candidate], bool],
        now_ms: float,
    ) -> StepUp | None:
        """The first of the `better` plans that has earned a try."""
        p95_ms = self._window.p95_ms()
        if p95_ms is None or p95_ms > budget_ms or now_ms < self._no_rise_before_ms:
            self._fitting_since.clear()
            return None
        typical_ms = median(sample.latency_ms for sample in self._window.samples)
        # A quick plan's jitter is large compared with its own time, but would not grow with a
        # larger model. The padding keeps that jitter from being scaled up.
        padding_ms = budget_ms / 4
        extra_tail = max(1, (p95_ms + padding_ms) / (typical_ms + padding_ms) / USUAL_TAIL)
        due = []
        for candidate in better:
            plan_id = candidate.plan.id
            history = self._history.get(plan_id, _History())
            share = HEADROOM_IF_MARGINAL if history.is_marginal else HEADROOM
            limit_ms = budget_ms * (HEADROOM_IF_HOT if is_hot else share) / extra_tail
            if candidate.expected_ms <= limit_ms:
                is_due = now_ms - self._fitting_since.setdefault(plan_id, now_ms) >= SUSTAIN_MS
            else:
                self._fitting_since.pop(plan_id, None)
                is_due = (
                    candidate.cool_ms * USUAL_TAIL <= WORTH_A_LOOK * limit_ms
                    # These were measured under sustained load, which a short timing on a cool
                    # device cannot overrule.
                    and not (candidate.source == "baseline" or history.is_marginal)
                    and is_at_hand(candidate)
                    and now_ms >= max(history.next_look_ms, self._calm_since_ms + FIRST_BACK_OFF_MS)
                )
            if is_due and now_ms >= history.not_before_ms:
                due.append(StepUp(candidate, limit_ms))
        return due[0] if due else None


def _back_off(failures: int) -> float:
    return float(min(FIRST_BACK_OFF_MS * 2 ** min(failures, 10), LONGEST_BACK_OFF_MS))
