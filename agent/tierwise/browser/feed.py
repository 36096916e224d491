"""The page's video, as a source of frames."""

from typing import Any

from tierwise.browser.channel import Channel
from tierwise.browser.frames import WebFrame
from tierwise.core.platform import Frame


class PageFeed:
    def __init__(self, page: Channel, feed_id: int, is_live: bool) -> None:
        self._page, self._id = page, feed_id
        self.is_live = is_live

    async def next(self) -> WebFrame | None:
        offer = await self._page.call("frame", self._id)
        if offer == "end":
            raise StopAsyncIteration
        return WebFrame(offer["image"], offer["timestamp"]) if offer else None

    def deliver(self, frame: Frame, result: dict[str, Any] | None) -> None:
        self._page.notify("result", {"feed": self._id, "result": result})
