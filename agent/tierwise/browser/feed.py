"""The page's video, as a source of frames.

The page sends a frame as soon as it has the last one's result, so there is never a backlog. It has
to be asked only at first, and after Python has held it back or has dropped a frame.
"""

import asyncio
from collections.abc import Callable
from math import inf
from typing import TYPE_CHECKING

from tierwise.browser.channel import Channel
from tierwise.browser.frames import TurnedFrame, WebFrame
from tierwise.browser.results import for_the_page
from tierwise.browser.trial import Trial
from tierwise.core.plans.platform import Frame
from tierwise.core.serve.result import Result

if TYPE_CHECKING:
    from tierwise.formats.messages import FeedFrame


class PageFeed:
    def __init__(
        self,
        page: Channel,
        feed_id: int,
        is_live: bool,
        trial: Trial,
        keep: Callable[[Result], None],
    ) -> None:
        self._page, self.id, self.is_live, self._trial = page, feed_id, is_live, trial
        self._keep = keep
        self._jumps, self._jumped_at, self._answered_at = 0, -inf, -inf
        self._awaited: asyncio.Future[FeedFrame | None] | None = None
        self._is_coming = self._has_dropped = self._is_over = False
        self._timestamp = 0.0

    def receive(self, offer: "FeedFrame") -> None:
        """A frame that nothing waits for would go stale, so it is dropped."""
        if not offer["image"]:
            self.end()
        elif self._awaited and not self._awaited.done():
            self._awaited.set_result(offer)
        else:
            offer["image"].close()
            self._has_dropped = True
        self._is_coming = False

    def end(self) -> None:
        self._is_over = True
        if self._awaited and not self._awaited.done():
            self._awaited.set_result(None)

    async def next(self) -> Frame:
        if self._is_over:
            raise StopAsyncIteration
        if not self._is_coming:
            self._page.notify("next_frame", self.id)
        self._awaited, self._has_dropped = asyncio.get_running_loop().create_future(), False
        if not (offer := await self._awaited):
            raise StopAsyncIteration
        self._timestamp = offer["timestamp"]
        stored = WebFrame(offer["image"], self._timestamp, self._trial)
        frame: Frame = TurnedFrame(stored, turn) if (turn := offer.get("turn")) else stored
        # A frame may be dropped, so the jump stands until a frame after it has been answered.
        if offer["jumps"] != self._jumps:
            self._jumps, self._jumped_at = offer["jumps"], frame.timestamp
        frame.follows_jump = self._answered_at < self._jumped_at
        return frame

    def deliver(self, frame: Frame | None, result: Result | None, goes_on: bool = False) -> None:
        if frame and result:
            self._answered_at = frame.timestamp
            self._keep(result)
        self._is_coming = goes_on and not self._has_dropped
        answer = {"feed": self.id, "timestamp": self._timestamp, "goesOn": self._is_coming}
        self._page.notify("result", {**answer, "result": for_the_page(result) if result else None})
