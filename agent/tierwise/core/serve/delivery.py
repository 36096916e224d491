"""Makes a frame's timing cover its way from the app and back, which only the app can measure."""

from collections import deque
from collections.abc import Callable

# The page reports no latency for a result that it no longer wants.
MOST_AWAITED = 8


class Deliveries:
    """A box hands its results over in the same process, and so reports nothing."""

    def __init__(self) -> None:
        self._awaited: deque[tuple[float, float, Callable[[float], None]]] = deque(
            maxlen=MOST_AWAITED
        )
        self._are_reported = False

    def expect(self, timestamp: float, excused_ms: float, judge: Callable[[float], None]) -> None:
        """Calls `judge` with the frame's whole latency once that is known, or with 0 if it never
        will be. `excused_ms` is the part of it that no plan could shorten, and is left out."""
        if self._are_reported:
            self._awaited.append((timestamp, excused_ms, judge))
        else:
            judge(0)

    def report(self, timestamp: float, latency_ms: float) -> None:
        self._are_reported = True
        if found := next((one for one in self._awaited if one[0] == timestamp), None):
            self._awaited.remove(found)
            _, excused_ms, judge = found
            judge(latency_ms - excused_ms)
