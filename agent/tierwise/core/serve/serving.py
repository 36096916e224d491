"""One frame's way through the serving plan: its stages, then the decisions."""

import asyncio
import math
from collections.abc import Callable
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
from tierwise.core.serve.result import FrameFacts, PlanSummary, Result, StepTimes
from tierwise.vision.decide.decider import Decider, Scenes
from tierwise.vision.pipeline.continuity import FULL_EFFORT, Continuity
from tierwise.vision.pipeline.passage import Passage
from tierwise.vision.pipeline.runner import Runner


@dataclass(eq=False)
class Source:
    """What is remembered of one source's frames. Only in a video does a frame follow from the one
    before, and only the frames of a live source may be skipped."""

    scenes: Scenes
    is_video: bool = False
    is_live: bool = False
    hides_room: bool = False
    continuity: Continuity = field(default_factory=Continuity)

    def note_jump(self) -> None:
        self.continuity = Continuity()
        for scene in self.scenes.values():
            scene.note_jump()


class Arrival(NamedTuple):
    """A frame, its source, and what it has been through already."""

    frame: Frame
    source: Source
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
        on_sample: Callable[[Plan, Sample | None], None],
    ) -> None:
        """`on_sample` gets each frame's timing, if that was a fair one. It gets None for a frame
        that a one-off check has held up."""
        self._driver, self._lifecycle, self._platform = driver, driver.lifecycle, platform
        self.decider, self._summarise, self._on_sample = decider, summarise, on_sample
        self._last_source: Source | None = None
        self.queue, self.deliveries = asyncio.Lock(), Deliveries()
        self.visibility_changes = 0

    @property
    def is_held_up(self) -> bool:
        return self._lifecycle.is_held_up

    async def ready(self) -> None:
        """Waits until a plan can take a frame. A frame that was taken while a plan is being found
        or timed would only go stale."""
        if self._lifecycle.serving and not (self.queue.locked() or self.is_held_up):
            return
        await self._driver.until(lambda: self._lifecycle.serving)
        async with self.queue:
            await self._driver.until(lambda: not self.is_held_up)

    async def answer(self, arrival: Arrival) -> Result:
        """The caller holds `queue`."""
        arrived_ms = self._platform.now_ms()
        return await self._driver.call(lambda live: self._process(live, arrival, arrived_ms))

    async def _process(self, live: LivePlan, arrival: Arrival, arrived_ms: float) -> Result:
        now, calm_before, plan = self._platform.now_ms, self._calm_spell(), live.life.plan
        frame, source, queued_ms, opening_ms = arrival
        config, began = self._driver.knowledge.config, now()
        is_read_here = live.batching or self.decider.reads_pixels or live.pipeline.wiring.reads_text
        await frame.load(for_gpu=plan.traits.takes_gpu_buffers and not is_read_here)
        preprocess_ms, turn_ms = now() - began, began - arrived_ms
        runner = Runner(partial(self._driver.run, live, config), now, config, live.batching)
        effort = self._driver.knowledge.effort if source.is_live else FULL_EFFORT
        budget_ms = config.budget_ms if source.is_live else math.inf
        if frame.follows_jump:
            source.note_jump()
        continuity = source.continuity.next_for(frame, plan.id, config)
        close_ups = source.hides_room and config.close_up
        passage = Passage(live.pipeline, frame, runner, continuity, effort, budget_ms, close_ups)
        found = await passage.results()
        if source.is_video:
            source.continuity = continuity
        decoded = now()
        took_ms = opening_ms + decoded - arrived_ms
        results, events = self.decider.decide(
            source.scenes, found, frame, config, queued_ms, plan.variant.id, took_ms
        )
        done = now()

        run_ms = 0.0
        for own in runner.times.values():
            preprocess_ms, run_ms = preprocess_ms + own.preprocess_ms, run_ms + own.run_ms
        # The page's figure may hold a wait behind another source, which this thread cannot see.
        has_waited, self._last_source = queued_ms or self._last_source not in (None, source), source
        if frame.was_held_up:
            self._on_sample(plan, None)
        elif calm_before and not passage.carried:
            judge = partial(self._judge, live, calm_before, runner, done, done - began)
            if has_waited:
                judge(0)
            else:
                self.deliveries.expect(frame.timestamp, opening_ms + turn_ms, judge)
        times = StepTimes(
            queue_ms=queued_ms + turn_ms,
            preprocess_ms=opening_ms + preprocess_ms,
            run_ms=run_ms,
            decode_ms=max(0, decoded - began - preprocess_ms - run_ms),
            decide_ms=done - decoded,
        )
        facts = FrameFacts(frame.width, frame.height, frame.timestamp)
        stages = runner.times if plan.variant.stages else None
        summary, carried = self._summarise(plan), tuple(dict.fromkeys(passage.carried))
        return Result(results, events, facts, times, summary, stages, carried, effort.objects)

    def _judge(
        self,
        live: LivePlan,
        calm_spell: tuple[int, int],
        runner: Runner,
        at_ms: float,
        took_ms: float,
        reported_ms: float,
    ) -> None:
        if calm_spell == self._calm_spell() and live.life is self._lifecycle.serving:
            plan, stages = live.life.plan, runner.times
            loads = {name: times.runs for name, times in stages.items()} | runner.loads
            once_ms = sum(times.run_ms for times in stages.values()) / workload(plan, loads)
            self._on_sample(plan, Sample(at_ms, max(took_ms, reported_ms), once_ms, stages, loads))

    def _calm_spell(self) -> tuple[int, int] | None:
        """Identifies the present period in which the tab is visible and no other plan is loading.
        It is None outside such a period."""
        if self._lifecycle.goal or self._driver.knowledge.hidden:
            return None
        return self._lifecycle.goals_set, self.visibility_changes
