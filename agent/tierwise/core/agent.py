"""The agent: answers frames with whichever plan is serving, and reports what changes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any

from tierwise.core.governor import Sample
from tierwise.core.launcher import LivePlan
from tierwise.core.loop import FrameSource, Loop
from tierwise.core.platform import Frame, Platform
from tierwise.core.reporting import Reporter
from tierwise.core.serving import Serving
from tierwise.core.situation import Situation
from tierwise.core.steering import Steering
from tierwise.core.supervisor import Change, Supervisor
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.descriptor import Thermal

# Starting up is work enough to raise Compute Pressure, and that says nothing of the device.
OWN_LOAD_S = 3


class Agent:
    def __init__(self, situation: Situation, platform: Platform) -> None:
        self._situation, self._platform = situation, platform
        self._supervisor = Supervisor(situation, platform, self._changed)
        self._steering = Steering(situation, self._supervisor, platform)
        self._serving = Serving(situation, platform, self._supervisor, self._served)
        self._loop = Loop(situation, platform, self._serving)
        self._reporter = Reporter(situation, platform, self._supervisor, self._loop)
        self._pressure: Thermal = "unknown"
        self._is_starting = True

    @property
    def failure(self) -> TierwiseError | None:
        """Why no plan can serve, if none can."""
        return self._supervisor.failure

    async def start(self) -> None:
        try:
            await self._supervisor.start(self._steering.opening())
        finally:
            self._reporter.remember()
        asyncio.get_running_loop().call_later(OWN_LOAD_S, self._believe_pressure)

    def stop(self) -> None:
        self._reporter.remember(is_urgent=True)
        self._steering.downloads.stop()
        self._supervisor.stop()

    async def infer(self, open_frame: Callable[[], Awaitable[Frame]]) -> dict[str, Any]:
        """The frame is opened when its turn comes, so that a long queue holds few pixels."""
        called_ms = self._platform.now_ms()
        async with self._serving.queue:
            opening_ms = self._platform.now_ms()
            frame = await open_frame()
            opened_ms = self._platform.now_ms()
            try:
                result = await self._serving.answer(frame)
            finally:
                frame.close()
        result["timings"]["queueMs"] += opening_ms - called_ms
        # No plan could decode a file faster, so the governor is not told of this part.
        result["timings"]["preprocessMs"] += opened_ms - opening_ms
        return result

    async def watch(self, source: FrameSource) -> None:
        try:
            async with self._serving.queue:
                self._platform.decider.new_scene()
            await self._loop.run(source)
        finally:
            self._reporter.status()

    async def pause(self, paused: bool) -> None:
        self._loop.paused_by_app = paused
        self._loop.wake()
        self._reporter.status()
        if paused:
            await self._loop.drain()

    async def configure(self, layers: Layers) -> None:
        """Returns once the plan suits the new settings. If none can, the old ones stay."""
        earlier, was_serving = self._situation.layers, self._supervisor.live is not None
        await self._apply(layers)
        if (failure := self.failure) and was_serving and self._situation.layers is layers:
            await self._apply(earlier)
            raise failure

    def signal(self, hidden: bool, pressure: Thermal, came_online: bool = False) -> None:
        situation, before = self._situation, self._situation.config
        self._serving.disturbances += hidden != situation.hidden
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

    async def _apply(self, layers: Layers) -> None:
        earlier, before = self._situation.layers, self._situation.config
        self._situation.configure(layers, self._platform.now_ms())
        try:
            self._situation.require_a_plan()
        except TierwiseError:
            self._situation.configure(earlier, self._platform.now_ms())
            raise
        self._loop.wake()
        if self._situation.config.selects_differently_from(before):
            self._steering.governor.forgive()
            self._supervisor.reselect(Change("config", "the config changed"))
        self._reporter.status()
        await self._supervisor.settled()

    def _believe_pressure(self) -> None:
        self._is_starting = False
        self.signal(self._situation.hidden, self._pressure)

    def _served(self, live: LivePlan, sample: Sample | None, result: dict[str, Any]) -> None:
        if sample:
            if self._steering.observe(live.plan, sample):
                self._reporter.status()
                self._reporter.remember()
            self._steering.downloads.keep_fallbacks_ready(live.plan)
        result["plan"] = self._reporter.plan

    def _changed(self, change: Change | None) -> None:
        self._serving.disturbances += 1
        if change:
            self._steering.governor.restart(self._platform.now_ms(), change.reason == "headroom")
        self._reporter.status(change)
