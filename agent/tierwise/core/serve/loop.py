"""Pulls frames from a source as they are needed, so that there is never a backlog."""

import asyncio
from typing import Protocol

from tierwise.core.plans.driver import Driver
from tierwise.core.plans.platform import Frame, Platform
from tierwise.core.serve.result import Result
from tierwise.core.serve.serving import Arrival, Early, Serving, Source
from tierwise.errors import as_plain

PAUSE_AFTER_A_BAD_FRAME_S = 0.5
# The next frame is asked for this long before preparing it has to begin.
LEAD_MS = 4
# A prepared frame that has waited for this share of a run gives way to a newer one.
STALE_SHARE = 0.25


class FrameSource(Protocol):
    """A live source gives its newest frame; any other gives each frame in turn."""

    @property
    def is_live(self) -> bool: ...

    async def next(self) -> Frame | None:
        """None means "ask again". At the end, it raises `StopAsyncIteration`."""

    def deliver(self, frame: Frame | None, result: Result | None) -> None:
        """Hands over a frame's outcome. There is no result if the frame failed, and no frame if it
        could not be opened. Earlier frames that got no answer were dropped."""


class Loop:
    def __init__(self, driver: Driver, platform: Platform, serving: Serving) -> None:
        self._driver, self._platform, self._serving = driver, platform, serving
        self._source: FrameSource | None = None
        self._changed = asyncio.Event()
        self._in_flight = asyncio.Lock()
        self.paused_by_app = False
        self.continues_hidden = False

    @property
    def is_paused(self) -> bool:
        knowledge = self._driver.knowledge
        is_unseen = knowledge.hidden and knowledge.config.background == "pause"
        is_needless = is_unseen and self._source is not None and not self.continues_hidden
        return self.paused_by_app or is_needless

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def drain(self) -> None:
        async with self._in_flight:
            pass

    async def run(self, source: FrameSource) -> None:
        self._source = source
        remembered = Source(self._serving.decider.new_scenes(is_video=True), True, source.is_live)
        ahead: Early | None = None
        frame: Frame | None = None
        try:
            while True:
                if not frame:
                    await self._unpaused()
                    await self._serving.ready()
                    frame = await self._next(source)
                if frame:
                    frame, ahead = await self._step(source, Arrival(frame, remembered, ahead))
        except StopAsyncIteration:
            return
        finally:
            if self._source is source:
                self._source = None

    async def _step(
        self, source: FrameSource, arrival: Arrival
    ) -> tuple[Frame | None, Early | None]:
        """Answers a frame. Where it can, it prepares the next one just as that run ends."""
        pace = self._serving.pace()
        if not pace or not source.is_live or self._period_ms(source, busy_ms=1) > 1:
            await self._handle(source, arrival)
            return None, None
        prepare_ms, run_ms = pace
        handling = asyncio.create_task(self._handle(source, arrival))
        following = None
        try:
            until_ms = run_ms - LEAD_MS - (prepare_ms if arrival.early else 0)
            await asyncio.wait([handling], timeout=max(0, until_ms) / 1000)
            if handling.done() or not (following := await self._next(source)):
                return None, None
            ahead = await self._serving.prepare_early(following)
            stale_at_ms = self._platform.now_ms() + LEAD_MS + STALE_SHARE * run_ms
            await handling
            if self._platform.now_ms() > stale_at_ms:
                return None, None
            fresh, following = following, None
            return fresh, ahead
        except asyncio.CancelledError:
            handling.cancel()
            raise
        finally:
            if following:
                following.close()
            await handling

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
        frame = arrival.frame
        try:
            if source.is_live and (self.is_paused or self._serving.is_held_up):
                return  # it would be stale by its turn
            taken_ms = self._platform.now_ms()
            must_wait = self.is_paused or self._serving.queue.locked()
            await self._unpaused()
            started_ms = self._platform.now_ms()
            async with self._in_flight, self._serving.queue:
                if must_wait:
                    arrival = arrival._replace(queued_ms=self._platform.now_ms() - taken_ms)
                try:
                    source.deliver(frame, await self._serving.answer(arrival))
                except Exception as error:  # one bad frame must not end the loop
                    self._platform.emit("error", as_plain(error))
                    source.deliver(frame, None)
        finally:
            frame.close()
        await self._rest(source, started_ms, self._platform.now_ms() - started_ms)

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
        return max(busy_ms / config.duty_cycle, 1000 / max_fps if max_fps else 0)
