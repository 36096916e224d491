"""Makes a frame's timing cover its way from the app and back, which only the app can measure."""

from collections import deque
from collections.abc import Callable
from typing import NamedTuple

from tierwise.core.govern.window import Sample

# The page reports no latency for a result that it no longer wants.
MOST_AWAITED = 8


class _Awaited(NamedTuple):
    timestamp: float
    sample: Sample
    excused_ms: float
    judge: Callable[[Sample], None]


class Deliveries:
    """A box hands its results over in the same process, and so reports nothing."""

    def __init__(self) -> None:
        self._awaited: deque[_Awaited] = deque(maxlen=MOST_AWAITED)
        self._are_reported = False

    def expect(
        self, timestamp: float, sample: Sample, excused_ms: float, judge: Callable[[Sample], None]
    ) -> None:
        """Calls `judge` once the frame's whole latency is known. `excused_ms` is the part of it
        that no plan could shorten."""
        if self._are_reported:
            self._awaited.append(_Awaited(timestamp, sample, excused_ms, judge))
        else:
            judge(sample)

    def report(self, timestamp: float, latency_ms: float) -> None:
        self._are_reported = True
        if found := next((one for one in self._awaited if one.timestamp == timestamp), None):
            self._awaited.remove(found)
            whole_ms = max(found.sample.latency_ms, latency_ms - found.excused_ms)
            found.judge(found.sample._replace(latency_ms=whole_ms))
