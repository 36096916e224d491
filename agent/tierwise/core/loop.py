"""Pulls frames from a source, one at a time, so that there is never a backlog."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from tierwise.core.platform import Frame, Platform
from tierwise.core.situation import Situation
from tierwise.errors import as_plain

PAUSE_AFTER_A_BAD_FRAME_S = 0.5


class FrameSource(Protocol):
    """A live source gives its newest frame; any other gives each frame in turn."""

    @property
    def is_live(self) -> bool: ...

    async def next(self) -> Frame | None:
        """None means "ask again". At the end, it raises `StopAsyncIteration`."""

    def deliver(self, result: dict[str, Any] | None) -> None:
        """Answers the last frame; None says that it failed."""


class Loop:
    def __init__(self, situation: Situation, platform: Platform, turn: asyncio.Lock) -> None:
        self._situation, self._platform, self._turn = situation, platform, turn
        self._source: FrameSource | None = None
        self._changed = asyncio.Event()
        self._in_flight = asyncio.Lock()
        self.paused_by_app = False

    @property
    def is_paused(self) -> bool:
        situation = self._situation
        is_unseen = situation.hidden and situation.config.background == "pause"
        return self.paused_by_app or (is_unseen and self._source is not None)

    def wake(self) -> None:
        self._changed.set()
        self._changed = asyncio.Event()

    async def drain(self) -> None:
        async with self._in_flight:
            pass

    async def run(
        self,
        source: FrameSource,
        ready: Callable[[], Awaitable[None]],
        answer: Callable[[Frame], Awaitable[dict[str, Any]]],
    ) -> None:
        self._source = source
        try:
            while True:
                await self._unpaused()
                await ready()
                if frame := await self._next(source):
                    await self._handle(source, frame, answer)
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
            source.deliver(None)
            await asyncio.sleep(PAUSE_AFTER_A_BAD_FRAME_S)
            return None

    async def _handle(
        self,
        source: FrameSource,
        frame: Frame,
        answer: Callable[[Frame], Awaitable[dict[str, Any]]],
    ) -> None:
        try:
            if source.is_live and (self.is_paused or self._turn.locked()):
                return  # it would be stale by its turn
            await self._unpaused()
            started_ms = self._platform.now_ms()
            async with self._in_flight:
                try:
                    source.deliver(await answer(frame))
                except Exception as error:  # one bad frame must not end the loop
                    self._platform.emit("error", as_plain(error))
                    source.deliver(None)
        finally:
            frame.close()
        await self._rest(source, started_ms, self._platform.now_ms() - started_ms)

    async def _unpaused(self) -> None:
        while self.is_paused:
            await self._changed.wait()

    async def _rest(self, source: FrameSource, started_ms: float, busy_ms: float) -> None:
        while True:
            config = self._situation.config
            max_fps = config.max_fps if source.is_live else None
            if self._situation.hidden and source.is_live:  # nothing else paces a hidden page
                max_fps = max_fps or config.camera.fps
            period_ms = max(busy_ms / config.duty_cycle, 1000 / max_fps if max_fps else 0)
            rest_ms = started_ms + period_ms - self._platform.now_ms()
            if rest_ms < 1:
                return
            try:
                await asyncio.wait_for(self._changed.wait(), rest_ms / 1000)
            except TimeoutError:
                return
