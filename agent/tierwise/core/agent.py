"""The agent: answers frames with whichever plan is serving, and reports what changes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from tierwise.core.config import Layers
from tierwise.core.descriptor import Thermal
from tierwise.core.governor import Sample
from tierwise.core.launcher import HANG_FACTOR, LivePlan
from tierwise.core.loop import FrameSource, Loop
from tierwise.core.platform import Frame, Platform
from tierwise.core.reporting import Reporter
from tierwise.core.situation import Situation
from tierwise.core.steering import Steering
from tierwise.core.supervisor import Change, Supervisor
from tierwise.core.verification import require_finite
from tierwise.errors import TierwiseError
from tierwise.spec import Tensors

# A frame that brings down this many plans is the likelier culprit.
MOST_TRIES_OF_A_FRAME = 4
# Starting up is work enough to raise Compute Pressure, and that says nothing of the device.
OWN_LOAD_S = 3


class Agent:
    def __init__(self, situation: Situation, platform: Platform) -> None:
        self._situation, self._platform = situation, platform
        self._supervisor = Supervisor(situation, platform, self._changed)
        self._steering = Steering(situation, self._supervisor, platform)
        self._loop = Loop(situation, platform, self._supervisor.turn)
        self._reporter = Reporter(situation, platform, self._supervisor, self._loop)
        self._queue = asyncio.Lock()
        self._disturbances = 0
        self._pressure: Thermal = "unknown"
        self._is_starting = True

    async def start(self) -> None:
        try:
            await self._supervisor.start()
        finally:
            self._reporter.remember()
        asyncio.get_running_loop().call_later(OWN_LOAD_S, self._believe_pressure)

    def stop(self) -> None:
        self._steering.downloads.stop()
        self._supervisor.stop()

    async def infer(self, open_frame: Callable[[], Awaitable[Frame]]) -> dict[str, Any]:
        """The frame is opened when its turn comes, so that a long queue holds few pixels."""
        called_ms = self._platform.now_ms()
        async with self._queue:
            opening_ms = self._platform.now_ms()
            frame = await open_frame()
            opened_ms = self._platform.now_ms()
            try:
                result = await self._answer(frame)
            finally:
                frame.close()
        result["timings"]["queueMs"] += opening_ms - called_ms
        # No plan could decode a file faster, so the governor is not told of this part.
        result["timings"]["preprocessMs"] += opened_ms - opening_ms
        return result

    async def watch(self, source: FrameSource) -> None:
        async def ready() -> None:
            # A frame that is taken while a plan is being found or timed would only go stale.
            await self._supervisor.serving(patient=True)
            async with self._queue, self._supervisor.turn:
                pass

        async def answer(frame: Frame) -> dict[str, Any]:
            async with self._queue:
                return await self._answer(frame)

        try:
            async with self._queue:
                self._platform.decider.new_scene()
            await self._loop.run(source, ready, answer)
        finally:
            self._reporter.status()

    async def pause(self, paused: bool) -> None:
        self._loop.paused_by_app = paused
        self._loop.wake()
        self._reporter.status()
        if paused:
            await self._loop.drain()

    async def configure(self, layers: Layers) -> None:
        """Returns once the plan suits the new settings."""
        before = self._situation.config
        self._situation.configure(layers, self._platform.now_ms())
        self._loop.wake()
        if self._situation.config.selects_differently_from(before):
            self._steering.governor.forgive()
            self._supervisor.reselect(Change("config", "the config changed"))
        self._reporter.status()
        await self._supervisor.settled()

    def signal(self, hidden: bool, pressure: Thermal, came_online: bool = False) -> None:
        situation, before = self._situation, self._situation.config
        self._disturbances += hidden != situation.hidden
        situation.hidden = hidden
        self._pressure = pressure
        if not (self._is_starting and pressure in ("serious", "critical")):
            situation.heat.report(pressure, self._platform.now_ms())
        situation.refresh(self._platform.now_ms())
        if self._supervisor.live and situation.config.selects_differently_from(before):
            self._supervisor.reselect(Change("config", f"the tier is now {situation.device.tier}"))
        if came_online:
            self._supervisor.retry_now()
        self._loop.wake()
        self._reporter.status()

    def explain(self) -> dict[str, Any]:
        return {**self._reporter.explanation(), "p95Ms": self._steering.governor.p95_ms()}

    def _believe_pressure(self) -> None:
        self._is_starting = False
        self.signal(self._situation.hidden, self._pressure)

    async def _answer(self, frame: Frame) -> dict[str, Any]:
        arrived_ms, tries = self._platform.now_ms(), 0
        while True:
            live = await self._supervisor.serving()
            async with self._supervisor.turn:
                if live is not self._supervisor.live:
                    continue
                queue_ms = self._platform.now_ms() - arrived_ms
                try:
                    result = await self._process(live, frame)
                except _PlanFailedError as failure:
                    self._supervisor.report_failure(live, failure.cause)
                    if (tries := tries + 1) == MOST_TRIES_OF_A_FRAME:
                        raise failure.cause from None
                    continue
            result["timings"]["queueMs"] = queue_ms
            return result

    async def _process(self, live: LivePlan, frame: Frame) -> dict[str, Any]:
        config, now = self._situation.config, self._platform.now_ms
        disturbances, started = self._disturbances + self._supervisor.is_busy, now()
        feeds, context = live.pipeline.prepare(frame, config)
        prepared = now()
        outputs = await self._run(live, feeds)
        ran = now()
        result = live.pipeline.decode(outputs, context, config)
        decoded = now()
        plain = self._platform.decider.decide(result, frame, config)
        done = now()

        is_fair = disturbances == self._disturbances and not self._supervisor.is_busy
        if is_fair and not self._situation.hidden:
            self._observe(live, Sample(done, done - started, ran - prepared))
        plain["timings"] = {
            "preprocessMs": prepared - started,
            "runMs": ran - prepared,
            "decodeMs": decoded - ran,
            "decideMs": done - decoded,
        }
        plain["frame"] = {"width": frame.width, "height": frame.height}
        plain["plan"] = self._reporter.plan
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

    def _observe(self, live: LivePlan, sample: Sample) -> None:
        if self._steering.observe(live.plan, sample):
            self._reporter.status()
            self._reporter.remember()
        self._steering.downloads.keep_fallbacks_ready(live.plan)

    def _changed(self, change: Change | None) -> None:
        self._disturbances += 1
        if change:
            self._steering.governor.restart(self._platform.now_ms(), change.reason == "headroom")
        self._reporter.status(change)


class _PlanFailedError(Exception):
    """Sets a runtime's failures apart from those of the frame or of the user's code."""

    def __init__(self, cause: TierwiseError) -> None:
        self.cause = cause
