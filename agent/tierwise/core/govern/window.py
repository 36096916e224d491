"""The serving plan's latest frames, and whether they are over the budget."""

from collections import deque
from collections.abc import Mapping, Sequence
from statistics import median
from types import MappingProxyType
from typing import NamedTuple

from tierwise.vision.pipeline.runner import StageTimes

WINDOW_FRAMES, WINDOW_MS = 100, 20_000
# Old frames stay while the window is this short, so that rare calls of infer() are governed too.
SHORTEST_WINDOW = 20
RECENT_FRAMES = 9

SEVERE_FRAMES, SEVERE_FACTOR = 2, 2.0
LATE_FRAMES = 5
# On a device that has slowed or is under pressure, fewer frames are judged. Frames from before the
# slow-down would only dilute the late ones.
LATE_FRAMES_IF_STRAINED, WINDOW_IF_STRAINED = 3, 40


class Sample(NamedTuple):
    """The timing of a frame on which no result was carried over from an earlier frame.

    `run_ms` is what one run of each stage would have taken at this frame's speed, and `stages` has
    the times of the stages that ran.
    """

    at_ms: float
    latency_ms: float
    run_ms: float
    stages: Mapping[str, StageTimes] = MappingProxyType({})
    # Their runs, with those on wider inputs counted for more.
    loads: Mapping[str, float] = MappingProxyType({})

    @property
    def overhead_ms(self) -> float:
        return self.latency_ms - (sum(t.run_ms for t in self.stages.values()) or self.run_ms)


class Pace(NamedTuple):
    """The medians of some frames."""

    run_ms: float
    overhead_ms: float
    samples: Sequence[Sample] = ()

    @property
    def latency_ms(self) -> float:
        return median(sample.latency_ms for sample in self.samples)

    @classmethod
    def of(cls, samples: Sequence[Sample]) -> "Pace":
        overheads = (sample.overhead_ms for sample in samples)
        return cls(median(sample.run_ms for sample in samples), median(overheads), tuple(samples))


class Window:
    def __init__(self) -> None:
        self.samples: deque[Sample] = deque(maxlen=WINDOW_FRAMES)

    def add(self, sample: Sample) -> None:
        self.samples.append(sample)
        oldest_ms = sample.at_ms - WINDOW_MS
        while len(self.samples) > SHORTEST_WINDOW and self.samples[0].at_ms < oldest_ms:
            self.samples.popleft()

    def pace(self) -> Pace | None:
        recent = list(self.samples)[-RECENT_FRAMES:]
        return Pace.of(recent) if len(recent) == RECENT_FRAMES else None

    def p95_ms(self) -> float | None:
        """The window's p95. The two slowest frames never count, since they may be lone spikes."""
        latencies = sorted(sample.latency_ms for sample in self.samples)
        spared = max(2, len(latencies) // 20)
        return latencies[-1 - spared] if len(latencies) >= RECENT_FRAMES else None

    def overrun(self, budget_ms: float, is_strained: bool) -> Pace | None:
        """The pace of the late frames, if they are reason enough to step down."""
        if not self.samples or self.samples[-1].latency_ms <= budget_ms:
            return None
        window = list(self.samples)
        last = window[-SEVERE_FRAMES:]
        if sum(s.latency_ms > SEVERE_FACTOR * budget_ms for s in last) == SEVERE_FRAMES:
            return Pace.of(last)
        late = [sample for sample in window if sample.latency_ms > budget_ms]
        if len(late) >= LATE_FRAMES and len(late) > 0.05 * len(window):
            return Pace.of(late[-LATE_FRAMES:])
        lately = [s for s in window[-WINDOW_IF_STRAINED:] if s.latency_ms > budget_ms]
        if is_strained and len(lately) >= LATE_FRAMES_IF_STRAINED:
            return Pace.of(lately[-LATE_FRAMES_IF_STRAINED:])
        return None
