"""Decides when to leave a plan. A state machine that does no I/O: timings in, decisions out."""

from collections.abc import Callable

from tierwise.core.choose.facts import (
    EffortSet,
    Fact,
    HeatInferred,
    PaceMeasured,
    RunsCounted,
    TimePassed,
)
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.choose.plan import Plan
from tierwise.core.choose.ranking import Candidate
from tierwise.core.govern.decisions import (
    Change,
    Decision,
    FirstChoice,
    Prefetch,
    Reselect,
    StepUp,
    Trial,
)
from tierwise.core.govern.effort import effort_for, usual_runs
from tierwise.core.govern.heat import HeatGauge
from tierwise.core.govern.step_up import SLOWED, StepUps
from tierwise.core.govern.tuning import Tuner
from tierwise.core.govern.window import Pace, Sample, Window
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Effort
from tierwise.vision.pipeline.pipeline import Wiring

# Ranking every plan is too slow to do for each frame.
REVIEW_EVERY_MS = 1_000
# A step down aims below the budget, since a device that is slowing may slow further. A device that
# has clearly slowed gets a wider margin. Its timings vary more, and it would take many frames to
# find out that a plan which barely fits is too slow.
AIM_WHEN_LATE, AIM_WHEN_SLOWED = 0.9, 0.75
# Added to both sides of the drift, so that jitter on a very quick model does not look like heat.
JITTER_MS = 5


class Governor:
    def __init__(self) -> None:
        # An overrun empties `_window`, so that the next decision rests on new frames. It leaves
        # `_reported` alone, which gives the p95 that the app sees.
        self._window, self._reported = Window(), Window()
        self._step_ups, self._tuner, self._heat = StepUps(self._window), Tuner(), HeatGauge()
        self._reviewed_at_ms = 0.0
        self._put_off: Plan | None = None

    def p95_ms(self) -> float | None:
        return self._reported.p95_ms()

    def opening(self, knowledge: Knowledge, has_head_start: Callable[[Plan], bool]) -> Plan | None:
        """The plan to serve from first, or None to start with the best plan. A plan that has a head
        start is used while the best plan has yet to be downloaded."""
        best, *others = [c.plan for c in knowledge.usable() or knowledge.ranking()[:1]]
        if has_head_start(best) or not knowledge.bytes_to_fetch(best):
            return None
        if not knowledge.may_fetch(best) and knowledge.device.save_data is not True:
            return None  # as an optional download it would never come
        opening = next(filter(has_head_start, others), None)
        self._put_off = best if opening and not opening.shares_download_with(best) else None
        return opening

    def plan_changed(self, change: Change, now_ms: float) -> None:
        self._reported.samples.clear()
        self._step_ups.restart(now_ms, rose=change.reason == "headroom")

    def trial_lost(self, trial: Trial, now_ms: float) -> None:
        if isinstance(trial, StepUp):
            self._step_ups.note_refused(trial, now_ms)

    def config_changed(self) -> None:
        self._step_ups.forgive()

    def observe(self, knowledge: Knowledge, plan: Plan, sample: Sample) -> list[Decision]:
        """Takes one frame's timing, and returns what to do about it. Usually that is nothing."""
        self._window.add(sample)
        self._reported.add(sample)
        has_slowed = knowledge.timings.drift_of(plan) >= SLOWED
        is_strained = has_slowed or knowledge.heat.reported in ("serious", "critical")
        if late := self._window.overrun(knowledge.config.budget_ms, is_strained):
            return self._step_down(knowledge, plan, late, sample.at_ms)
        is_due = sample.at_ms - self._reviewed_at_ms >= REVIEW_EVERY_MS
        if self._put_off and is_due and knowledge.ranking()[0].plan == plan:
            self._put_off = None  # its timing has shown that the estimates were too gloomy
        if self._put_off and (move := self._move_up(knowledge, self._put_off)):
            return move
        decisions: list[Decision] = [Prefetch(self._put_off)] if self._put_off else []
        if is_due and (pace := self._window.pace()):
            self._reviewed_at_ms = sample.at_ms
            learned, drift = self._measure(knowledge, plan, pace, sample.at_ms)
            decisions += [*learned, *self._review(knowledge.after(*learned), plan, pace, drift)]
        return decisions

    def _measure(
        self, knowledge: Knowledge, plan: Plan, pace: Pace, now_ms: float
    ) -> tuple[list[Fact], float]:
        """Returns the facts that these timings teach, and how many times slower than a cool device
        this device is now."""
        measured = PaceMeasured(plan, pace.run_ms, pace.overhead_ms)
        cool_ms = knowledge.after(measured).timings.by_plan[plan.id].run_ms
        drift = (pace.run_ms + JITTER_MS) / (cool_ms + JITTER_MS)
        thermal = self._heat.observe(drift, knowledge.heat.inferred, now_ms)
        learned: list[Fact] = [TimePassed(now_ms), measured, HeatInferred(thermal)]
        if knowledge.release.stages:
            learned.append(RunsCounted(usual_runs(pace.samples, Wiring(knowledge.release.stages))))
        return learned, drift

    def _step_down(
        self, knowledge: Knowledge, plan: Plan, late: Pace, now_ms: float
    ) -> list[Decision]:
        learned, drift = self._measure(knowledge, plan, late, now_ms)
        knowledge = knowledge.after(*learned)
        cool_ms = knowledge.timings.by_plan[plan.id].run_ms
        self._step_ups.note_overrun(plan.id, late, cool_ms, now_ms)
        took, budget = late.latency_ms, knowledge.config.budget_ms
        detail = f"frames took {took:.0f} ms on {plan.id}, and the budget is {budget:g} ms"
        aim = AIM_WHEN_SLOWED if drift >= SLOWED else AIM_WHEN_LATE
        if knowledge.config.give_up and all(c.status != "fits" for c in knowledge.usable()):
            effort = _effort(knowledge, late, AIM_WHEN_LATE)
            if effort.objects != knowledge.effort.objects:
                self._reported.samples.clear()
            learned.append(EffortSet(effort))
        return [*learned, Reselect(Change("overrun", detail), aim)]

    def _review(self, knowledge: Knowledge, plan: Plan, pace: Pace, drift: float) -> list[Decision]:
        """Looks for a use for spare time. Work that was given up is restored first, then a better
        plan is tried, and then the present plan is tuned."""
        if (effort := knowledge.effort) != FULL_EFFORT:
            eased = _eased(effort, _effort(knowledge, pace, AIM_WHEN_SLOWED))
            if pace.latency_ms <= AIM_WHEN_LATE * knowledge.config.budget_ms:
                eased = Effort(eased.objects)
            return [EffortSet(eased)]
        floor = plan.variant.quality + knowledge.config.quality_tolerance
        leaves_software = knowledge.is_last_resort(plan)
        better = [
            candidate
            for candidate in knowledge.usable()
            if (candidate.quality > floor or leaves_software)
            and not knowledge.is_last_resort(candidate.plan)
            and knowledge.may_fetch(candidate.plan)
        ]

        def is_at_hand(candidate: Candidate) -> bool:
            return knowledge.bytes_to_fetch(candidate.plan) == 0

        # The loop's own load is enough to make the pressure critical, so the device counts as hot
        # only if it has also slowed.
        is_hot = knowledge.heat.reported == "critical" and drift >= SLOWED
        budget_ms = knowledge.config.budget_ms
        if step := self._step_ups.propose(better, budget_ms, is_hot, is_at_hand, knowledge.now_ms):
            # Frames are not judged during a trial, so a long download must not be part of one.
            return [step if is_at_hand(step.candidate) else Prefetch(step.candidate.plan)]
        return self._tuner.review(knowledge, plan) if drift < SLOWED else []

    def _move_up(self, knowledge: Knowledge, plan: Plan) -> list[Decision]:
        """Tries the plan that the start put off, once it has been downloaded."""
        is_at_hand = knowledge.bytes_to_fetch(plan) == 0
        if is_at_hand or not knowledge.may_fetch(plan):
            self._put_off = None
        if is_at_hand and (candidate := knowledge.candidate(plan)).status != "rejected":
            return [FirstChoice(candidate)]
        return []


def _effort(knowledge: Knowledge, pace: Pace, share_of_budget: float) -> Effort:
    config, wiring = knowledge.config, Wiring(knowledge.release.stages)
    limit_ms = share_of_budget * config.budget_ms
    return effort_for(pace.samples, wiring, config.give_up, limit_ms, knowledge.effort)


def _eased(present: Effort, allowed: Effort) -> Effort:
    """The effort to use next, which never gives up more than at present. Only an overrun may do
    that."""
    objects = present.objects and allowed.objects and max(present.objects, allowed.objects)
    return Effort(objects, present.every if allowed.every else {})
