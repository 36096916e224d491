"""One tracked object: where it has been, and where it is expected.

Boxes are plain numbers here. For the few objects of most frames, numpy takes several times as long.
"""

import math
from collections import deque
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.objects.detections import Detections, points_on

# Left, top, right and bottom, in shares of the frame.
Box = tuple[float, float, float, float]
LONGEST_PREDICTION_MS = 1_000
# An object's course is a straight line through this much of its past. It needs a few sightings, so
# that a stray detection has none.
COURSE_MS, SIGHTINGS_FOR_A_COURSE = 1_500, 3
# How far ahead a course is trusted, and so how long an object can stay hidden behind another.
LONGEST_COURSE_MS = 3_000


@dataclass(eq=False)
class Track:
    id: int
    name: str
    box: Box
    score: float = 0
    seen_at_ms: float = 0
    # When it was last known to be there: seen, hidden behind another object, or skipped.
    present_at_ms: float = 0
    missed_frames: int = 0
    is_skipped: bool = False
    # How long the frame in which it was last seen had waited in the queue, and then took.
    queued_ms: float = 0
    took_ms: float = 0
    velocity: tuple[float, float] = (0, 0)
    # Where it was last seen: the frame's objects, its row in them, and that frame's size.
    seen_in: tuple[Detections, int, tuple[int, int]] | None = None
    _past: deque[tuple[float, Box]] = field(default_factory=deque)

    def __reduce__(self) -> tuple[type["Track"], tuple[int, str, Box, float, float]]:
        """A saved track is used after a gap, so its movement is of no use."""
        return Track, (self.id, self.name, self.box, self.score, -math.inf)

    def keypoint(self, point: str | int) -> NDArray[np.float64] | None:
        if not self.seen_in or not (keypoints := self.seen_in[0].keypoints):
            return None
        xy = keypoints.visible_at(self.seen_in[1], point)
        return None if xy is None else np.divide(xy, self.seen_in[2], dtype=np.float64)

    def body(self) -> NDArray[np.float64]:
        """Points spread evenly over the object, in shares of the frame."""
        assert self.seen_in
        found, row, size = self.seen_in
        return np.asarray(points_on(found, row) / size)

    def has_course(self, now_ms: float) -> bool:
        is_known = len(self._past) >= SIGHTINGS_FOR_A_COURSE
        return is_known and now_ms - self._past[-1][0] <= LONGEST_COURSE_MS

    def predicted(self, now_ms: float) -> Box:
        """Where its latest movement leads."""
        elapsed_ms = min(now_ms - self.seen_at_ms, LONGEST_PREDICTION_MS)
        return _shifted(self.box, self.velocity[0] * elapsed_ms, self.velocity[1] * elapsed_ms)

    def on_course(self, now_ms: float) -> Box:
        """Where its course leads. Two objects distort each other's boxes as they meet, which
        spoils their latest movement, but hardly their courses."""
        times, boxes = map(np.array, zip(*self._past, strict=True))
        offsets, centres = times - times.mean(), boxes.reshape(-1, 2, 2).mean(1)
        velocity = offsets @ centres / max(offsets @ offsets, 1e-9)
        return _shifted(boxes.mean(0).tolist(), *(velocity * (now_ms - times.mean())).tolist())

    def move(self, box: Box, now_ms: float, keeps_course: bool) -> None:
        if self._past and now_ms > self.seen_at_ms:
            last, twice_ms = self.box, 2 * (now_ms - self.seen_at_ms)
            across = (box[0] + box[2] - last[0] - last[2]) / twice_ms
            down = (box[1] + box[3] - last[1] - last[3]) / twice_ms
            earlier = self.velocity if any(self.velocity) else (across, down)
            self.velocity = (earlier[0] + across) / 2, (earlier[1] + down) / 2
        self.box, self.seen_at_ms = box, now_ms
        self.note_present(now_ms)
        if not (keeps_course and self.has_course(now_ms)):
            self._past.append((now_ms, box))
        while (
            len(self._past) > SIGHTINGS_FOR_A_COURSE
            and self._past[0][0] < self._past[-1][0] - COURSE_MS
        ):
            self._past.popleft()

    def note_present(self, now_ms: float) -> None:
        self.present_at_ms, self.missed_frames = now_ms, 0


def _shifted(box: Box, across: float, down: float) -> Box:
    return box[0] + across, box[1] + down, box[2] + across, box[3] + down
