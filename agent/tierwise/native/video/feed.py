"""A video as the loop's source of frames, and what kind of source a name is."""

import time
from collections.abc import Awaitable, Callable
from pathlib import PurePath
from typing import Protocol
from urllib.parse import urlsplit

from PIL import Image

from tierwise.core.plans.platform import Frame
from tierwise.core.serve.result import Result
from tierwise.errors import TierwiseError

VIDEO_SUFFIXES = {".mp4", ".m4v", ".mov", ".webm", ".mkv", ".ogv", ".avi"}


def is_live(name: str) -> bool:
    if "://" in name:
        address = urlsplit(name)
        suffix = PurePath(address.path).suffix.lower()
        is_a_download = address.scheme in ("http", "https") and suffix in (
            *VIDEO_SUFFIXES,
            ".jpg",
            ".jpeg",
            ".png",
        )
        return not (is_a_download or address.scheme == "file")
    return name == "camera" or name.startswith(("/dev/video", "/dev/v4l/"))


def is_image(name: str) -> bool:
    suffix = PurePath(name).suffix.lower()
    return "://" not in name and Image.registered_extensions().get(suffix, "MPEG") != "MPEG"


class Frames(Protocol):
    @property
    def is_live(self) -> bool: ...
    async def take(self) -> tuple[Frame, int] | None:
        """A frame and the number dropped before it, or None at the end."""


class Feed:
    def __init__(
        self,
        frames: Frames,
        publish: Callable[[Result, float, int], None],
        has_room: Callable[[], Awaitable[None]],
    ) -> None:
        """`publish` also gets the time when the frame was taken, and how many were dropped before
        it. A file waits for `has_room`."""
        self._frames, self._publish, self._has_room = frames, publish, has_room
        self._unanswered: list[tuple[Frame, int, float]] = []
        self._skipped = 0
        self.is_live = frames.is_live
        self.error: TierwiseError | None = None

    async def next(self) -> Frame:
        if not self.is_live:
            if self._unanswered:  # another release has taken over, and every frame counts
                return self._unanswered[0][0]
            await self._has_room()
        self._skip(len(self._unanswered) - 1)  # the loop holds one frame at most besides this one
        try:
            taken = await self._frames.take()
        except TierwiseError as error:
            if self.is_live:
                raise
            self.error, taken = error, None
        if not taken:
            raise StopAsyncIteration
        self._unanswered.append((*taken, time.monotonic()))
        return taken[0]

    def deliver(self, frame: Frame | None, result: Result | None) -> None:
        if frame is None:
            return
        self._skip(next((i for i, (one, *_) in enumerate(self._unanswered) if one is frame), 0))
        _, dropped, taken_at = self._unanswered.pop(0)
        if result:
            dropped, self._skipped = dropped + self._skipped, 0
            self._publish(result, taken_at, dropped)

    def _skip(self, count: int) -> None:
        for _ in range(count):
            self._skipped += self._unanswered.pop(0)[1] + 1
