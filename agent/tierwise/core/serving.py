"""One frame's way through the serving plan: preprocess, run, decode, decide."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from tierwise.core.governor import Sample
from tierwise.core.launcher import HANG_FACTOR, LivePlan
from tierwise.core.platform import Frame, Platform
from tierwise.core.situation import Situation
from tierwise.core.supervisor import Supervisor
from tierwise.core.verification import require_finite
from tierwise.errors import TierwiseError
from tierwise.formats.config import Config
from tierwise.formats.descriptor import known
from tierwise.formats.model import Tensors

# A frame that brings down this many plans is the likelier culprit.
MOST_TRIES_OF_A_FRAME = 4
# A frame that is prepared early waits a little, so it needs this much room in the budget.
ROOM_TO_OVERLAP = 1.5


@dataclass(frozen=True)
class Prepared:
    live: LivePlan
    config: Config
    feeds: Tensors
    context: Any
    started_ms: float
    took_ms: float


class Serving:
    def __init__(
        self,
        situation: Situation,
        platform: Platform,
        supervisor: Supervisor,
        on_served: Callable[[LivePlan, Sample | None, dict[str, Any]], None],
    ) -> None:
        """`on_served` gets each result, with its timing if that was a fair one."""
        self._situation, self._platform, self._supervisor = situation, platform, supervisor
        self._on_served = on_served
        self._last: tuple[LivePlan, float, float] | None = None
        self.queue = asyncio.Lock()
        self.disturbances = 0

    @property
    def is_held_up(self) -> bool:
        return self._supervisor.turn.locked()

    async def ready(self) -> None:
        """A frame that is taken while a plan is being found or timed would only go stale."""
        await self._supervisor.serving(patient=True)
        async with self.queue, self._supervisor.turn:
            pass

    def pace(self) -> tuple[float, float] | None:
        """The last frame's times to prepare and to run, if the two may overlap."""
        if not self._last or self._last[0] is not self._supervisor.live or self._supervisor.is_busy:
            return None
        live, prepare_ms, run_ms = self._last
        has_spare_core = known(self._situation.device.cores, 1) > live.plan.threads
        has_room = ROOM_TO_OVERLAP * (prepare_ms + run_ms) < self._situation.config.budget_ms
        return (
            (prepare_ms, run_ms)
            if has_spare_core and has_room and live.pipeline.can_prepare_early
            else None
        )

    async def prepare_early(self, frame: Frame) -> Prepared | None:
        """A frame that cannot be prepared now is left for `answer`, which reports why."""
        with suppress(Exception):
            if live := self._supervisor.live:
                return await self._prepare(live, frame)
        return None

    async def _prepare(self, live: LivePlan, frame: Frame) -> Prepared:
        config, started_ms = self._situation.config, self._platform.now_ms()
        await frame.preload(live.pipeline.placement(frame, config))
        feeds, context = live.pipeline.prepare(frame, config)
        took_ms = self._platform.now_ms() - started_ms
        return Prepared(live, config, feeds, context, started_ms, took_ms)

    async def answer(self, frame: Frame, early: Prepared | None = None) -> dict[str, Any]:
        """The caller holds `queue`."""
        arrived_ms, tries = early.started_ms if early else self._platform.now_ms(), 0
        while True:
            live = await self._supervisor.serving()
            async with self._supervisor.turn:
                if live is not self._supervisor.live:
                    continue
                if early and (early.live is not live or early.config is not self._situation.config):
                    early = None
                try:
                    return await self._process(live, frame, early, arrived_ms)
                except _PlanFailedError as failure:
                    self._supervisor.report_failure(live, failure.cause)
                    if (tries := tries + 1) == MOST_TRIES_OF_A_FRAME:
                        raise failure.cause from None

    async def _process(
        self, live: LivePlan, frame: Frame, early: Prepared | None, arrived_ms: float
    ) -> dict[str, Any]:
        now, disturbances = self._platform.now_ms, self.disturbances + self._supervisor.is_busy
        prepared = early or await self._prepare(live, frame)
        config, began = prepared.config, now()
        outputs = await self._run(live, prepared.feeds)
        ran = now()
        result = live.pipeline.decode(outputs, prepared.context, config)
        decoded = now()
        plain = self._platform.decider.decide(result, frame, config)
        done = now()

        plain["timings"] = {
            "queueMs": max(0, began - arrived_ms - prepared.took_ms),
            "preprocessMs": prepared.took_ms,
            "runMs": ran - began,
            "decodeMs": decoded - ran,
            "decideMs": done - decoded,
        }
        plain["frame"] = {"width": frame.width, "height": frame.height}
        self._last = (live, prepared.took_ms, ran - began)
        is_calm = disturbances == self.disturbances and not self._supervisor.is_busy
        sample = Sample(done, prepared.took_ms + done - began, ran - began)
        self._on_served(live, sample if is_calm and not self._situation.hidden else None, plain)
        return plain

    async def _run(self, live: LivePlan, feeds: Tensors) -> Tensors:
        drift = self._situation.ledger.drift.get(live.plan.engine, 1)
        timeout_ms = max(self._situation.config.run_timeout_ms, HANG_FACTOR * live.run_ms * drift)
        try:
            outputs = await live.session.run(feeds, timeout_ms)
            require_finite(outputs, code="non_finite")
        except TierwiseError as error:
            raise _PlanFailedError(error) from None
        return outputs


class _PlanFailedError(Exception):
    """Sets a runtime's failures apart from those of the frame or of the user's code."""

    def __init__(self, cause: TierwiseError) -> None:
        self.cause = cause
