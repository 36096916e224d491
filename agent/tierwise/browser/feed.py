"""The page's video, as a source of frames."""

from math import inf

from tierwise.browser.channel import Channel
from tierwise.browser.decoding import open_frame
from tierwise.browser.frames import WebFrame
from tierwise.browser.results import for_the_page
from tierwise.core.plans.platform import Frame
from tierwise.core.serve.result import Result


class PageFeed:
    def __init__(self, page: Channel, feed_id: int, is_live: bool, with_pillow: bool) -> None:
        self._page, self._id, self._with_pillow = page, feed_id, with_pillow
        self.is_live = is_live
        self._jumps, self._jumped_at, self._answered_at = 0, -inf, -inf

    async def next(self) -> Frame | None:
        offer = await self._page.call("frame", self._id)
        if offer == "end":
            raise StopAsyncIteration
        if not offer:
            return None
        frame = await open_frame(offer["image"], offer["timestamp"], self._with_pillow)
        # A frame may be dropped, so the jump stands until a frame after it has been answered.
        if (jumps := offer.get("jumps", 0)) != self._jumps:
            self._jumps, self._jumped_at = jumps, frame.timestamp
        frame.follows_jump = self._answered_at < self._jumped_at
        if isinstance(frame, WebFrame):
            frame.takes_drawn_matte = offer.get("takesDrawnMatte", False)
        return frame

    def deliver(self, frame: Frame | None, result: Result | None) -> None:
        timestamp = frame.timestamp if frame else None
        if frame and result:
            self._answered_at = frame.timestamp
        plain = for_the_page(result) if result else None
        self._page.notify("result", {"feed": self._id, "timestamp": timestamp, "result": plain})
