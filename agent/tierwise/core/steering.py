"""Feeds the governor with each frame's timing, and carries out what it decides."""

from tierwise.core.downloads import OptionalDownloads
from tierwise.core.governor import SLOWED, Governor, Pace, Sample, Trial
from tierwise.core.plan import Plan
from tierwise.core.platform import Platform
from tierwise.core.selection import Candidate
from tierwise.core.situation import Situation
from tierwise.core.supervisor import Change, Supervisor
from tierwise.core.tuner import Tuner

# Ranking every plan is too slow to do for each frame.
REVIEW_EVERY_MS = 1_000
# A step down aims below the budget, since a device that is slowing may slow further. One that
# has clearly slowed is also less even, and a plan that barely fits would take long to prove late.
AIM_WHEN_LATE, AIM_WHEN_SLOWED = 0.9, 0.75
# Added to both sides of the drift, so that jitter on a very quick model does not look like heat.
JITTER_MS = 5


class Steering:
    def __init__(self, situation: Situation, supervisor: Supervisor, platform: Platform) -> None:
        self.governor = Governor()
        self.downloads = OptionalDownloads(situation, platform)
        self._situation, self._supervisor, self._platform = situation, supervisor, platform
        self._tuner = Tuner(situation, supervisor)
        self._reviewed_at_ms = 0.0
        self._put_off: Plan | None = None

    def opening(self) -> Plan | None:
        """A plan with a head start serves first, if the best one has yet to be downloaded."""
        ranking = self._situation.ranking(self._platform.now_ms())
        best, *others = [c.plan for c in ranking if c.status != "rejected"] or [ranking[0].plan]
        if self._platform.has_head_start(best) or not self.downloads.bytes_needed(best):
            return None
        if not self.downloads.permits(best) and self._situation.device.save_data is not True:
            return None  # as an optional download it would never come
        opening = next(filter(self._platform.has_head_start, others), None)
        self._put_off = best if opening else None
        return opening

    def observe(self, plan: Plan, sample: Sample) -> bool:
        """Returns whether the situation was reviewed."""
        situation = self._situation
        self.governor.observe(sample)
        has_slowed = situation.ledger.drift.get(plan.engine, 1) >= SLOWED
        is_strained = has_slowed or situation.heat.reported in ("serious", "critical")
        if late := self.governor.overrun(situation.config.budget_ms, is_strained):
            self._step_down(plan, late, sample.at_ms)
        elif self._put_off and self._move_up(self._put_off):
            self._put_off = None
        elif sample.at_ms - self._reviewed_at_ms >= REVIEW_EVERY_MS and (
            pace := self.governor.pace()
        ):
            self._reviewed_at_ms = sample.at_ms
            self._review(plan, self._record(plan, pace, sample.at_ms), sample.at_ms)
        else:
            return False
        return True

    def _record(self, plan: Plan, pace: Pace, now_ms: float) -> float:
        ledger = self._situation.ledger
        ledger.record_pace(plan, pace.run_ms, pace.overhead_ms)
        drift = (pace.run_ms + JITTER_MS) / (ledger.timings[plan.id].run_ms + JITTER_MS)
        self._situation.heat.observe(drift, now_ms)
        return drift

    def _step_down(self, plan: Plan, late: Pace, now_ms: float) -> None:
        aim = AIM_WHEN_SLOWED if self._record(plan, late, now_ms) >= SLOWED else AIM_WHEN_LATE
        cool_ms = self._situation.ledger.timings[plan.id].run_ms
        self.governor.note_overrun(plan.id, late, cool_ms, now_ms)
        took, budget = late.run_ms + late.overhead_ms, self._situation.config.budget_ms
        detail = f"frames took {took:.0f} ms on {plan.id}, and the budget is {budget:g} ms"
        self._supervisor.reselect(Change("overrun", detail), aim)

    def _review(self, plan: Plan, drift: float, now_ms: float) -> None:
        situation = self._situation
        config_before = situation.config
        usable = [c for c in situation.ranking(now_ms) if c.status != "rejected"]
        if situation.config.selects_differently_from(config_before):
            self._supervisor.reselect(Change("config", f"the tier is now {situation.device.tier}"))
            return
        floor = plan.variant.quality + situation.config.quality_tolerance
        leaves_software = situation.is_last_resort(plan)
        better = [
            candidate
            for candidate in usable
            if (candidate.quality > floor or leaves_software)
            and not situation.is_last_resort(candidate.plan)
            and self.downloads.permits(candidate.plan)
        ]

        def is_at_hand(candidate: Candidate) -> bool:
            return self.downloads.bytes_needed(candidate.plan) == 0

        # The loop's own load is enough to make pressure critical, so drift has to confirm it.
        is_hot = situation.heat.reported == "critical" and drift >= SLOWED
        budget_ms = situation.config.budget_ms
        if trial := self.governor.propose(better, budget_ms, is_hot, is_at_hand, now_ms):
            self._step_up(trial)
        elif drift < SLOWED:
            self._tuner.review(plan, now_ms)

    def _move_up(self, plan: Plan) -> bool:
        """Works towards the plan that the start put off. Returns whether that is over with."""
        if not self.downloads.permits(plan):
            return True
        if self.downloads.bytes_needed(plan):
            self.downloads.fetch(plan)
            return False

        def is_best(came_up: bool) -> bool:
            return came_up and self._situation.ranking(self._platform.now_ms())[0].plan == plan

        candidate = self._situation.candidate(plan, self._platform.now_ms())
        if candidate.status != "rejected":
            change = Change("headroom", f"{plan.id}, the first choice, has been downloaded")
            self._supervisor.try_out(candidate, is_best, change)
        return True

    def _step_up(self, trial: Trial) -> None:
        plan = trial.candidate.plan

        def accepts(came_up: bool) -> bool:
            now_ms = self._platform.now_ms()
            timed = self._situation.candidate(plan, now_ms)
            if came_up and timed.expected_ms <= trial.limit_ms:
                return True
            self.governor.note_refused(trial, now_ms)
            return False

        if self.downloads.bytes_needed(plan):
            # Frames are not judged during a trial, so a long download must not be part of one.
            self.downloads.fetch(plan)
            return
        change = Change("headroom", f"there is room for {plan.id} within the budget")
        self._supervisor.try_out(trial.candidate, accepts, change)
