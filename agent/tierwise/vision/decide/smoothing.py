"""Steadies keypoints over time, with the One Euro filter of Casiez, Roussel and Vogel."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.settings import Smoothing
from tierwise.vision.input.geometry import Picture
from tierwise.vision.tasks.objects.detections import Detections

SPEED_CUTOFF_HZ = 1
# At 30 frames a second, a keypoint's score moves a tenth of the way on each frame, as in MediaPipe.
SCORE_TIME_CONSTANT_MS = 316
# An object whose centre moves by this share of its size in one frame begins afresh, as after a cut.
JUMP = 0.25


class Steadied(NamedTuple):
    """One object's filter, after a frame."""

    at_ms: float
    measured: NDArray[Any]
    smooth: NDArray[Any]
    speed: NDArray[Any] | float


def steadied(
    last: Steadied | None, measured: NDArray[Any], size: Any, now_ms: float, settings: Smoothing
) -> Steadied:
    """`size` is the object's size, or a size for each row of `measured`."""
    if last is None or now_ms <= last.at_ms:
        return Steadied(now_ms, measured, measured, 0)
    seconds = (now_ms - last.at_ms) / 1000
    turn = 2 * math.pi * seconds
    share = 1 / (1 + 1 / (turn * SPEED_CUTOFF_HZ))
    speed = (measured - last.measured) * (share / seconds / size) + last.speed * (1 - share)
    # The share of the last value that is kept is 1 over this.
    divisor = abs(speed) * (turn * settings.beta) + (turn * settings.min_cutoff + 1)
    smooth = measured + (last.smooth - measured) / divisor
    return Steadied(now_ms, measured, smooth, speed)


class Smoother:
    """One filter for each track. An object that was missing from a frame begins afresh."""

    def __init__(self) -> None:
        self._filters: dict[tuple[int, ...], tuple[Steadied, Any, tuple[float, float]]] = {}

    def update(self, found: Detections, frame: Picture, settings: bool | Smoothing) -> Detections:
        earlier, self._filters, points = self._filters, {}, found.keypoints
        if not settings or not points or found.track_ids is None:
            return found
        settings = Smoothing() if settings is True else settings
        # An object's values are (kinds, points), which is how they lie in memory.
        kinds = [points.xy.swapaxes(1, 2)] + ([] if points.z is None else [points.z[:, None]])
        kinds += [] if points.world is None else [points.world.swapaxes(1, 2)]
        values = np.concatenate(kinds, 1)
        scores = None if points.scores is None else points.scores.copy()
        boxes = found.xyxy.tolist()
        for row, track_id in enumerate(found.track_ids.tolist()):
            if not points.are_known(row):
                continue
            key = (track_id, frame.width, frame.height, *values.shape[1:])
            left, top, right, bottom = boxes[row]
            centre = (left + right) / 2, (top + bottom) / 2
            size: Any = max(right - left, bottom - top, 1)
            last, last_scores, last_centre = earlier.get(key, (None, None, centre))
            last = last if math.dist(centre, last_centre) < JUMP * size else None
            if points.world is not None:
                metres = max(1e-3, *(max(axis) - min(axis) for axis in values[row, -3:].tolist()))
                size = np.array([[size]] * (values.shape[1] - 3) + [[metres]] * 3, np.float32)
            now = steadied(last, values[row].copy(), size, frame.timestamp, settings)
            if last and last_scores is not None and scores is not None and now.at_ms > last.at_ms:
                kept = math.exp((last.at_ms - now.at_ms) / SCORE_TIME_CONSTANT_MS)
                scores[row] += (last_scores - scores[row]) * kept
            values[row] = now.smooth
            self._filters[key] = now, None if scores is None else scores[row].copy(), centre
        values = values.swapaxes(1, 2)
        z = None if points.z is None else values[..., 2]
        world = None if points.world is None else values[..., -3:]
        points = points.replaced(xy=values[..., :2], z=z, scores=scores, world=world)
        return found.replaced(keypoints=points)
