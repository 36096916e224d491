"""The agent: answers frames with whichever plan is serving, and reports what changes."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, assert_never

from tierwise.core.choose import facts
from tierwise.core.choose.knowledge import Knowledge
from tierwise.core.choose.plan import Plan
from tierwise.core.govern.decisions import Prefetch
from tierwise.core.govern.governor import Governor
from tierwise.core.govern.window import Sample
from tierwise.core.plans import actions, events
from tierwise.core.plans.downloads import OptionalDownloads
from tierwise.core.plans.driver import Driver
from tierwise.core.plans.platform import Frame, Platform
from tierwise.core.serve.loop import FrameSource, Loop
from tierwise.core.serve.reporting import Reporter
from tierwise.core.serve.result import Result
from tierwise.core.serve.serving import Arrival, Serving, Source
from tierwise.errors import TierwiseError, as_plain
from tierwise.formats.config import Layers
from tierwise.formats.descriptor import Thermal
from tierwise.formats.release import ModelVariant, Release
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.decide.decider import Decider, Scenes
from tierwise.vision.decide.hooks import Script
from tierwise.vision.pipeline.pipeline import Wiring
from tierwise.vision.stage import Stage

# Starting the agent is enough work to raise Compute Pressure, so early pressure says nothing about
# the device.
OWN_LOAD_S = 3


class Agent:
    def __init__(
        self,
        knowledge: Knowledge,
        platform: Platform,
        script: Script,
        stage_of: Callable[[Release, ModelVariant, Script], Stage] = Stage.of,
    ) -> None:
        release, self._platform = knowledge.release, platform
        script.require_stages((FIRST_STAGE, *release.stages), Wiring(release.stages).crops)
        self._driver = driver = Driver(
            knowledge, platform, lambda variant: stage_of(release, variant, script), self._hear
        )
        self._lifecycle, self._governor = driver.lifecycle, Governor()
        self._downloads = OptionalDownloads(driver, platform)
        self._reporter = Reporter(driver, platform, is_paused=lambda: self._loop.is_paused)
        self.decider = decider = Decider(
            script, lambda error: platform.emit("error", as_plain(error)), release.anatomy
        )
        self._serving = Serving(driver, platform, decider, self._reporter.summary_of, self._govern)
        self._loop: Loop = Loop(driver, platform, self._serving)
        # Calls of `infer` are one source, and each watch is another.
        self.calls = Source(decider.new_scenes())
        self._pressure: Thermal = "unknown"
        self._is_starting = True

    @property
    def knowledge(self) -> Knowledge:
        return self._driver.knowledge

    @property
    def failure(self) -> TierwiseError | None:
        """Why no plan can serve, if none can."""
        return self._lifecycle.failure

    async def start(self) -> None:
        lifecycle, platform = self._lifecycle, self._platform
        self._driver.tell(facts.FilesCached([*filter(platform.has, self.knowledge.release.files)]))
        opening = self._governor.opening(self.knowledge, platform.has_head_start)
        self._driver.tell(events.Start(opening))
        await self._driver.until(lambda: lifecycle.serving or lifecycle.ended_by)
        if lifecycle.ended_by:
            self._reporter.remember(is_urgent=True)
            raise lifecycle.ended_by
        asyncio.get_running_loop().call_later(OWN_LOAD_S, self._believe_pressure)

    def stop(self) -> None:
        self._reporter.remember(is_urgent=True)
        self._downloads.stop()
        self._driver.tell(events.Stop())

    async def infer(
        self, open_frame: Callable[[], Awaitable[Frame]], queued_ms: float = 0
    ) -> Result:
        """The frame is opened when its turn comes, so that a long queue holds few pixels.
        `queued_ms` is how long the call has waited already."""
        called_ms, must_wait = self._platform.now_ms(), self._serving.queue.locked()
        async with self._serving.queue:
            began_ms = self._platform.now_ms()
            frame = await open_frame()
            queued_ms += began_ms - called_ms if must_wait else 0
            opening_ms = self._platform.now_ms() - began_ms
            try:
                arrival = Arrival(frame, self.calls, queued_ms, opening_ms)
                return await self._serving.answer(arrival)
            finally:
                frame.close()

    def delivered(self, timestamp: float, latency_ms: float) -> None:
        """Takes the latency with which a frame's result reached the app."""
        self._serving.deliveries.report(timestamp, latency_ms)

    async def watch(
        self, source: FrameSource, hides_room: bool = False, scenes: Scenes | None = None
    ) -> None:
        """Starts a watch. One that `hides_room` is for `background()`. Other people see its
        results, so it goes on while this tab is hidden."""
        scenes = self.decider.new_scenes(is_video=True) if scenes is None else scenes
        self._loop.hides_room = hides_room
        self._loop.wake()
        try:
            await self._loop.run(source, scenes)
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
        earlier, was_serving = self.knowledge.layers, self._lifecycle.serving is not None
        await self._apply(layers)
        if (failure := self.failure) and was_serving and self.knowledge.layers is layers:
            await self._apply(earlier)
            raise failure

    def signal(self, hidden: bool, pressure: Thermal, came_online: bool = False) -> None:
        self._serving.visibility_changes += hidden != self.knowledge.hidden
        self._pressure = pressure
        news: list[events.Event] = [facts.VisibilityChanged(hidden)]
        if not (self._is_starting and pressure in ("serious", "critical")):
            news.append(facts.PressureReported(pressure))
        if came_online:
            news.append(events.RetryDue())
        self._driver.tell(*news)
        self._loop.wake()

    def explain(self) -> dict[str, Any]:
        return {**self._reporter.explanation(), "p95Ms": self._governor.p95_ms()}

    async def _apply(self, layers: Layers) -> None:
        would_be = self.knowledge.after(facts.Configured(layers))
        would_be.require_a_plan()
        if would_be.config.selects_differently_from(self.knowledge.config):
            self._governor.config_changed()
        self._driver.tell(facts.Configured(layers))
        self._loop.wake()
        await self._driver.until(lambda: self._lifecycle.goal is None or self.failure)

    def _believe_pressure(self) -> None:
        self._is_starting = False
        self.signal(self.knowledge.hidden, self._pressure)

    def _govern(self, plan: Plan, sample: Sample | None) -> None:
        news: list[events.Event] = []
        for decision in self._governor.observe(self.knowledge, plan, sample) if sample else ():
            if isinstance(decision, Prefetch):
                self._downloads.fetch(decision.plan)
            else:
                news.append(decision)
        if news:
            self._driver.tell(*news)
            self._reporter.remember()
        self._downloads.keep_fallbacks_ready(plan)

    def _hear(self, news: actions.News | None) -> None:
        match news:
            case None:
                self._reporter.status()
            case actions.Promoted(plan, change):
                self._governor.plan_changed(change, self._platform.now_ms())
                self._reporter.plan_changed(plan, change)
            case actions.TrialLost(trial):
                self._governor.trial_lost(trial, self._platform.now_ms())
            case actions.Barred(plan, error):
                self._reporter.plan_failed(plan, error)
            case actions.OutOfPlans(error):
                self._platform.emit("error", as_plain(error))
            case _:
                assert_never(news)
