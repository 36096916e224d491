"""Answers a source's frames one after another, at the pace that the config allows."""

import asyncio
from typing import Protocol

from tierwise.core.plans.driver import Driver
from tierwise.core.plans.platform import Frame, Platform
from tierwise.core.serve.result import Result
from tierwise.core.serve.serving import Arrival, Serving, Source
from tierwise.errors import as_plain
from tierwise.vision.decide.decider import Scenes

PAUSE_AFTER_A_BAD_FRAME_S = 0.5
# A load has many steps, and with no rest between frames, each step would wait for a whole frame.
DUTY_WHILE_STEPPING_DOWN = 0.5


class FrameSource(Protocol):
    """A live source gives its newest frame; any other gives each frame in turn."""

    @property
    def is_live(self) -> bool: ...

    async def next(self) -> Frame:
        """An earlier frame that got no answer was dropped. At the end, it raises
        `StopAsyncIteration`."""

    def deliver(self, frame: Frame | None, result: Result | None, goes_on: bool = False) -> None:
        """Hands over a frame's outcome. There is no result if the frame failed, and no frame if it
        could not be opened. `goes_on` says that the next frame is wanted at once."""


class Loop:
    def __init__(self, driver: Driver, platform: Platform, serving: Serving) -> None:
        self._driver, self._platform, self._serving = driver, platform, serving
        self._source: FrameSource | None = None
        self._changed = asyncio.Event()
        self._answering = 0
        self.paused_by_app = False
        self.hides_room = False

    @property
    def is_paused(self) -> bool:
        knowledge = self._driver.knowledge
        is_unseen = knowledge.hidden and knowledge.config.background == "pause"
        is_needless = is_unseen and self._source is not None and not self.hides_room
        return self.paused_by_app or is_needless

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def drain(self) -> None:
        """Waits for the frame that is being answered."""
        if self._answering:
            async with self._serving.queue:
                pass

    async def run(self, source: FrameSource, scenes: Scenes) -> None:
        self._source = source
        remembered = Source(scenes, True, source.is_live, self.hides_room)
        try:
            while True:
                await self._unpaused()
                await self._serving.ready()
                if frame := await self._next(source):
                    await self._handle(source, Arrival(frame, remembered))
        except StopAsyncIteration:
            return
        finally:
            if self._source is source:
                self._source = None

    async def _next(self, source: FrameSource) -> Frame | None:
        try:
            return await source.next()
        except StopAsyncIteration:
            raise
        except Exception as error:
            self._platform.emit("error", as_plain(error))
            source.deliver(None, None)
            await asyncio.sleep(PAUSE_AFTER_A_BAD_FRAME_S)
            return None

    async def _handle(self, source: FrameSource, arrival: Arrival) -> None:
        frame, now_ms = arrival.frame, self._platform.now_ms
        try:
            if source.is_live and (self.is_paused or self._serving.is_held_up):
                return  # it would be stale by its turn
            taken_ms, must_wait = now_ms(), self.is_paused or self._serving.queue.locked()
            await self._unpaused()
            started_ms = now_ms()
            self._answering += 1
            try:
                async with self._serving.queue:
                    if must_wait:
                        arrival = arrival._replace(queued_ms=now_ms() - taken_ms)
                    await self._answer(source, arrival, started_ms)
            finally:
                self._answering -= 1
        finally:
            frame.close()
        await self._rest(source, started_ms, now_ms() - started_ms)

    async def _answer(self, source: FrameSource, arrival: Arrival, started_ms: float) -> None:
        try:
            result = await self._serving.answer(arrival)
            busy_ms = self._platform.now_ms() - started_ms
            goes_on = not self.is_paused and self._period_ms(source, busy_ms) < busy_ms + 1
            source.deliver(arrival.frame, result, goes_on)
        except Exception as error:  # one bad frame must not end the loop
            self._platform.emit("error", as_plain(error))
            source.deliver(arrival.frame, None)

    async def _unpaused(self) -> None:
        while self.is_paused:
            await self._changed.wait()

    async def _rest(self, source: FrameSource, started_ms: float, busy_ms: float) -> None:
        while True:
            rest_ms = started_ms + self._period_ms(source, busy_ms) - self._platform.now_ms()
            if rest_ms < 1:
                return
            try:
                await asyncio.wait_for(self._changed.wait(), rest_ms / 1000)
            except TimeoutError:
                return

    def _period_ms(self, source: FrameSource, busy_ms: float) -> float:
        config = self._driver.knowledge.config
        max_fps = config.max_fps if source.is_live else None
        if self._driver.knowledge.hidden and source.is_live:  # nothing else paces a hidden page
            max_fps = max_fps or config.camera.fps
        duty_cycle = config.duty_cycle
        if source.is_live and self._driver.lifecycle.is_stepping_down:
            duty_cycle = min(duty_cycle, DUTY_WHILE_STEPPING_DOWN)
        return max(busy_ms / duty_cycle, 1000 / max_fps if max_fps else 0)
