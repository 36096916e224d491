"""Tells what kind of source a name stands for, and gives a video's frames to the agent's loop."""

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
        """`publish` gets each result, the time when its frame was taken, and how many frames were
        dropped before it. Before each frame of a file, `has_room` waits for the reader of the
        output."""
        self._frames, self._publish, self._has_room = frames, publish, has_room
        # With how many frames were dropped before it, and when it was taken.
        self._unanswered: tuple[Frame, int, float] | None = None
        self._skipped = 0
        self.is_live = frames.is_live
        self.error: TierwiseError | None = None

    async def next(self) -> Frame:
        if not self.is_live:
            # A new release took over before this frame had its result. No frame of a file may be
            # skipped, so it is given again.
            if self._unanswered:
                return self._unanswered[0]
            await self._has_room()
        elif self._unanswered:
            self._skipped, self._unanswered = self._skipped + self._unanswered[1] + 1, None
        try:
            taken = await self._frames.take()
        except TierwiseError as error:
            if self.is_live:
                raise
            self.error, taken = error, None
        if not taken:
            raise StopAsyncIteration
        self._unanswered = (*taken, time.monotonic())
        return taken[0]

    def deliver(self, frame: Frame | None, result: Result | None, goes_on: bool = False) -> None:
        if not self._unanswered or self._unanswered[0] is not frame:
            return
        (_, dropped, taken_at), self._unanswered = self._unanswered, None
        if result:
            dropped, self._skipped = dropped + self._skipped, 0
            self._publish(result, taken_at, dropped)
