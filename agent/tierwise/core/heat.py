"""The thermal state, from what the system says and from how far timings have drifted."""

from collections import deque
from statistics import median

from tierwise.formats.descriptor import THERMAL_ORDER, UNKNOWN, Thermal

# Heat builds slowly; anything shorter is another program's burst.
SUSTAINED_MS = 15_000
STATE_BY_DRIFT: tuple[tuple[float, Thermal], ...] = ((2, "serious"), (1.4, "fair"), (0, "nominal"))
# A state is left only once the drift is this far below its threshold.
HYSTERESIS = 0.85
# Pressure drops as soon as the load does. If the tier followed at once, it would flap.
LINGER_MS = 60_000


class Heat:
    def __init__(self) -> None:
        self.reported: Thermal = UNKNOWN
        self._inferred: Thermal = UNKNOWN
        self._left_at: dict[Thermal, float] = {}
        self._readings: deque[tuple[float, float]] = deque()

    def state(self, now_ms: float) -> Thermal:
        lingering = (state for state, at_ms in self._left_at.items() if now_ms - at_ms < LINGER_MS)
        states: tuple[Thermal, ...] = (self.reported, self._inferred, *lingering)
        return max(states, key=THERMAL_ORDER.index)

    def report(self, pressure: Thermal, now_ms: float) -> None:
        self._left_at[self.reported] = now_ms
        self.reported = pressure

    def observe(self, drift: float, now_ms: float) -> None:
        self._readings.append((now_ms, drift))
        while len(self._readings) > 3 and self._readings[1][0] <= now_ms - SUSTAINED_MS:
            self._readings.popleft()
        if self._readings[0][0] > now_ms - SUSTAINED_MS:
            return
        typical = median(drift for _, drift in self._readings)
        self._inferred = next(
            state
            for least, state in STATE_BY_DRIFT
            if typical >= least * (HYSTERESIS if state == self._inferred else 1)
        )
