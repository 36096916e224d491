"""One frame's way through the serving plan: preprocess, run, decode, decide."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from typing import NamedTuple

from tierwise.core.choose.plan import Plan
from tierwise.core.govern.window import Sample
from tierwise.core.plans.driver import Driver
from tierwise.core.plans.platform import Frame, Platform
from tierwise.core.plans.trial_runs import LivePlan
from tierwise.core.serve.result import FrameFacts, PlanSummary, Result, StepTimes
from tierwise.formats.config import Config
from tierwise.formats.descriptor import known
from tierwise.formats.model import Tensors
from tierwise.vision.decide.decider import Decider
from tierwise.vision.decide.scene import Scene
from tierwise.vision.input.geometry import View

# A frame that is prepared early waits a little, so it needs this much room in the budget.
ROOM_TO_OVERLAP = 1.5


class Prepared(NamedTuple):
    life: int
    config: Config
    feeds: Tensors
    view: View
    started_ms: float
    took_ms: float


class Arrival(NamedTuple):
    """A frame, its source's scene, and what it has been through already."""

    frame: Frame
    scene: Scene
    early: Prepared | None = None
    queued_ms: float = 0
    # No plan could decode a file faster, so the governor is not told of this part.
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
        self.queue = asyncio.Lock()
        self.visibility_changes = 0

    @property
    def is_held_up(self) -> bool:
        return self._lifecycle.is_held_up

    async def ready(self) -> None:
        """A frame that is taken while a plan is being found or timed would only go stale."""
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
        has_spare_core = known(knowledge.device.cores, 1) > live.life.plan.threads
        has_room = ROOM_TO_OVERLAP * (prepare_ms + run_ms) < knowledge.config.budget_ms
        may_overlap = has_spare_core and has_room and live.stage.can_prepare_early
        return (prepare_ms, run_ms) if may_overlap else None

    async def prepare_early(self, frame: Frame) -> Prepared | None:
        """A frame that cannot be prepared now is left for `answer`, which reports why."""
        with suppress(Exception):
            if serving := self._lifecycle.serving:
                return await self._prepare(self._driver.live(serving), frame)
        return None

    async def answer(self, arrival: Arrival) -> Result:
        """The caller holds `queue`."""
        arrived_ms = arrival.early.started_ms if arrival.early else self._platform.now_ms()
        return await self._driver.call(lambda live: self._process(live, arrival, arrived_ms))

    async def _process(self, live: LivePlan, arrival: Arrival, arrived_ms: float) -> Result:
        now, calm_before, frame = self._platform.now_ms, self._calm_spell(), arrival.frame
        prepared, config = arrival.early, self._driver.knowledge.config
        if not prepared or prepared.life != live.life.id or prepared.config is not config:
            prepared = await self._prepare(live, frame)
        began = now()
        outputs = await self._driver.run(live, prepared.feeds)
        ran = now()
        output = live.stage.decode(outputs, prepared.view, prepared.config)
        decoded = now()
        output, events = self.decider.decide(
            arrival.scene, output, frame, prepared.config, arrival.queued_ms
        )
        done = now()

        self._last = (live, prepared.took_ms, ran - began)
        if calm_before and calm_before == self._calm_spell():
            self._on_sample(
                live.life.plan, Sample(done, prepared.took_ms + done - began, ran - began)
            )
        times = StepTimes(
            queue_ms=arrival.queued_ms + max(0, began - arrived_ms - prepared.took_ms),
            preprocess_ms=arrival.opening_ms + prepared.took_ms,
            run_ms=ran - began,
            decode_ms=decoded - ran,
            decide_ms=done - decoded,
        )
        facts = FrameFacts(frame.width, frame.height, frame.timestamp)
        return Result(output, events, facts, times, self._summarise(live.life.plan))

    async def _prepare(self, live: LivePlan, frame: Frame) -> Prepared:
        config, started_ms = self._driver.knowledge.config, self._platform.now_ms()
        await frame.preload(live.stage.placement(frame, config))
        feeds, view = live.stage.prepare(frame, config)
        took_ms = self._platform.now_ms() - started_ms
        return Prepared(live.life.id, config, feeds, view, started_ms, took_ms)

    def _calm_spell(self) -> tuple[int, int] | None:
        """Names the present spell in which the tab is visible and no other plan is launching."""
        if self._lifecycle.goal or self._driver.knowledge.hidden:
            return None
        return self._lifecycle.goals_set, self.visibility_changes
