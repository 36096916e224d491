"""One frame's way through the serving plan: its stages, then the decisions."""

import asyncio
import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from tierwise.core.choose.estimates import workload
from tierwise.core.choose.plan import Plan
from tierwise.core.govern.window import Sample
from tierwise.core.plans.driver import Driver
from tierwise.core.plans.platform import Frame, Platform
from tierwise.core.plans.trial_runs import LivePlan
from tierwise.core.serve.delivery import Deliveries
from tierwise.core.serve.overlap import beside
from tierwise.core.serve.result import FrameFacts, PlanSummary, Result, StepTimes
from tierwise.formats.config import Config
from tierwise.formats.descriptor import known
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.decide.decider import Decider, Scenes
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Continuity
from tierwise.vision.pipeline.passage import Passage
from tierwise.vision.pipeline.runner import Prepared, Runner, StageTimes

# A frame that is prepared early waits a little, so it needs this much room in the budget.
ROOM_TO_OVERLAP = 1.5


@dataclass
class Source:
    """What is remembered of one source's frames. Only in a video does a frame follow from the one
    before, and only the frames of a live source may be skipped."""

    scenes: Scenes
    is_video: bool = False
    is_live: bool = False
    continuity: Continuity = field(default_factory=Continuity)

    def note_jump(self) -> None:
        self.continuity = Continuity()
        for scene in self.scenes.values():
            scene.note_jump()


class Early(NamedTuple):
    """A frame that was prepared while the one before it ran."""

    life: int
    config: Config
    prepared: Prepared
    started_ms: float


class Arrival(NamedTuple):
    """A frame, its source, and what it has been through already."""

    frame: Frame
    source: Source
    early: Early | None = None
    # The time behind other calls, or in a pause. It is exactly 0 if the frame had no such wait.
    queued_ms: float = 0
    # No plan could decode a file faster, so the governor is not told of this part of the time.
    opening_ms: float = 0


class Serving:
    def __init__(
        self,
        driver: Driver,
        platform: Platform,
        decider: Decider,
        summarise: Callable[[Plan], PlanSummary],
        on_sample: Callable[[Plan, Sample], None],
    ) -> None:
        """`on_sample` gets each frame's timing, if that was a fair one."""
        self._driver, self._lifecycle, self._platform = driver, driver.lifecycle, platform
        self.decider, self._summarise, self._on_sample = decider, summarise, on_sample
        self._last: tuple[LivePlan, float, float] | None = None
        self.queue, self.deliveries = asyncio.Lock(), Deliveries()
        self.visibility_changes = 0

    @property
    def is_held_up(self) -> bool:
        return self._lifecycle.is_held_up

    async def ready(self) -> None:
        """Waits until a plan can take a frame. A frame that was taken while a plan is being found
        or timed would only go stale."""
        await self._driver.until(lambda: self._lifecycle.serving)
        async with self.queue:
            await self._driver.until(lambda: not self.is_held_up)

    def pace(self) -> tuple[float, float] | None:
        """The last frame's times to prepare and to run, if the two may overlap."""
        if (
            not self._last
            or self._lifecycle.goal
            or self._last[0].life is not self._lifecycle.serving
        ):
            return None
        (live, prepare_ms, run_ms), knowledge = self._last, self._driver.knowledge
        has_room = ROOM_TO_OVERLAP * (prepare_ms + run_ms) < knowledge.config.budget_ms
        may_overlap = self._has_spare_core(live) and has_room and live.pipeline.can_prepare_early
        return (prepare_ms, run_ms) if may_overlap else None

    async def prepare_early(self, frame: Frame) -> Early | None:
        """A frame that cannot be prepared now is left for `answer`, which reports why."""
        with suppress(Exception):
            if serving := self._lifecycle.serving:
                live, started_ms = self._driver.live(serving), self._platform.now_ms()
                config, stage = self._driver.knowledge.config, live.pipeline.stages[FIRST_STAGE]
                # This thread has a core to itself, so it makes the tensor. For a GPU plan it does
                # not, because the GPU is quicker at reading the frame itself.
                runner = self._runner(live, config, defers=not serving.plan.is_on_cpu)
                prepared = await runner.prepare(stage, frame)
                return Early(serving.id, config, prepared, started_ms)
        return None

    async def answer(self, arrival: Arrival) -> Result:
        """The caller holds `queue`."""
        arrived_ms = self._platform.now_ms()
        return await self._driver.call(lambda live: self._process(live, arrival, arrived_ms))

    async def _process(self, live: LivePlan, arrival: Arrival, arrived_ms: float) -> Result:
        now, calm_before, plan = self._platform.now_ms, self._calm_spell(), live.life.plan
        frame, source, early, queued_ms, opening_ms = arrival
        config, began = self._driver.knowledge.config, now()
        runner, turn_ms = self._runner(live, config), began - arrived_ms
        # A frame that was taken early has waited for the one before it.
        ahead_ms = arrived_ms - queued_ms - early.started_ms if early else 0
        if early and early.life == live.life.id and early.config is config:
            runner.early[FIRST_STAGE] = early.prepared
            began -= early.prepared.took_ms
            ahead_ms = max(0, ahead_ms - early.prepared.took_ms)
        effort = self._driver.knowledge.effort if source.is_live else FULL_EFFORT
        budget_ms = config.budget_ms if source.is_live else math.inf
        if frame.follows_jump:
            source.note_jump()
        continuity = source.continuity.next_for(frame, plan.id, config)
        passage = Passage(live.pipeline, frame, runner, continuity, effort, budget_ms)
        found = await passage.results()
        if source.is_video:
            source.continuity = continuity
        decoded = now()
        took_ms = opening_ms + decoded - arrived_ms
        results, events = self.decider.decide(
            source.scenes, found, frame, config, queued_ms, plan.variant.id, took_ms
        )
        done = now()

        total = StageTimes(*map(sum, zip(*runner.times.values(), strict=True)))
        self._last = None if effort.every else (live, total.preprocess_ms, total.run_ms)
        is_fair = not (passage.carried or runner.was_held_up)
        if is_fair and calm_before:
            runs = {name: times.runs for name, times in runner.times.items()}
            once_ms = total.run_ms / workload(plan, runs)
            sample = Sample(done, ahead_ms + done - began, once_ms, runner.times)
            judge = partial(self._judge, live, calm_before)
            if queued_ms:  # the page's figure also holds its work on the other calls
                judge(sample)
            else:
                self.deliveries.expect(frame.timestamp, sample, opening_ms + turn_ms, judge)
        times = StepTimes(
            queue_ms=queued_ms + ahead_ms + turn_ms,
            preprocess_ms=opening_ms + total.preprocess_ms,
            run_ms=total.run_ms,
            decode_ms=max(0, decoded - began - total.preprocess_ms - total.run_ms),
            decide_ms=done - decoded,
        )
        facts = FrameFacts(frame.width, frame.height, frame.timestamp)
        stages = runner.times if plan.variant.stages else None
        summary, carried = self._summarise(plan), tuple(dict.fromkeys(passage.carried))
        return Result(results, events, facts, times, summary, stages, carried, effort.objects)

    def _judge(self, live: LivePlan, calm_spell: tuple[int, int], sample: Sample) -> None:
        if calm_spell == self._calm_spell() and live.life is self._lifecycle.serving:
            self._on_sample(live.life.plan, sample)

    def _runner(self, live: LivePlan, config: Config, defers: bool = True) -> Runner:
        run = partial(self._driver.run, live, config)
        overlap = beside if self._has_spare_core(live) else None
        return Runner(run, self._platform.now_ms, config, live.batching, defers, overlap)

    def _has_spare_core(self, live: LivePlan) -> bool:
        return known(self._driver.knowledge.device.cores, 1) > live.life.plan.threads

    def _calm_spell(self) -> tuple[int, int] | None:
        """Identifies the present period in which the tab is visible and no other plan is loading.
        It is None outside such a period."""
        if self._lifecycle.goal or self._driver.knowledge.hidden:
            return None
        return self._lifecycle.goals_set, self.visibility_changes
