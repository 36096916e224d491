"""When the detector runs, while a landmark stage follows its subjects."""

import math
from typing import NamedTuple

from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.tracker import is_forgotten

# With the time that a frame takes, a newcomer then appears within 300 ms.
SEARCH_EVERY_MS = 250
# Searches that the budget has no room for come on fewer than one frame in twenty, which leaves the
# 95th percentile of the latency alone.
RARE_SEARCH_FRAMES = 25


class Search(NamedTuple):
    searched_at_ms: float = -math.inf
    frames_since: int = 0
    # How many subjects there were before any went missing, when that was, and how many frames ago.
    expected: int = 0
    complete_at_ms: float = 0
    frames_missing: int = 0

    def is_due(self, next_ms: float, is_affordable: bool, settings: VisionSettings) -> bool:
        """Whether to look for newcomers on this frame. The next frame would come at `next_ms`."""
        if settings.detect_every:
            return self.frames_since + 1 >= settings.detect_every
        is_timely = is_affordable and next_ms - self.searched_at_ms > SEARCH_EVERY_MS
        return is_timely or self.frames_since + 1 >= RARE_SEARCH_FRAMES

    @property
    def misses_someone(self) -> bool:
        """Whether a subject has gone that could still come back under its id."""
        return self.frames_missing > 0

    def after(
        self, has_searched: bool, in_view: int, now_ms: float, settings: VisionSettings
    ) -> "Search":
        searched = (now_ms, 0) if has_searched else (self.searched_at_ms, self.frames_since + 1)
        frames, missing_ms = self.frames_missing + 1, now_ms - self.complete_at_ms
        if in_view >= self.expected or is_forgotten(missing_ms, frames, settings):
            return Search(*searched, in_view, now_ms)
        return Search(*searched, self.expected, self.complete_at_ms, frames)
