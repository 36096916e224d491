"""Steadies keypoints over time, with the One Euro filter of Casiez, Roussel and Vogel."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.settings import Smoothing
from tierwise.vision.input.geometry import Picture
from tierwise.vision.tasks.objects.detections import Detections

SPEED_CUTOFF_HZ = 1


class _Filter(NamedTuple):
    at_ms: float
    measured: NDArray[Any]
    smooth: NDArray[Any]
    speed: NDArray[Any] | float


class Smoother:
    """One filter for each track. An object that was missing from a frame begins afresh."""

    def __init__(self) -> None:
        self._filters: dict[tuple[int, ...], _Filter] = {}

    def update(self, found: Detections, frame: Picture, settings: bool | Smoothing) -> Detections:
        earlier, self._filters, points = self._filters, {}, found.keypoints
        if not settings or not points or found.track_ids is None:
            return found
        settings = Smoothing() if settings is True else settings
        values = points.xy.copy() if points.z is None else np.dstack([points.xy, points.z])
        sizes = (found.xyxy[:, 2:] - found.xyxy[:, :2]).mean(1).tolist()
        for row, track_id in enumerate(found.track_ids.tolist()):
            if points.are_known(row):
                key = (track_id, frame.width, frame.height, *values.shape[1:])
                measured, size = values[row].copy(), max(sizes[row], 1)
                now = _stepped(earlier.get(key), measured, size, frame.timestamp, settings)
                self._filters[key], values[row] = now, now.smooth
        z = None if points.z is None else values[..., 2]
        return replace(found, keypoints=replace(points, xy=values[..., :2], z=z))


def _stepped(
    last: _Filter | None, measured: NDArray[Any], size: float, now_ms: float, settings: Smoothing
) -> _Filter:
    if last is None or now_ms <= last.at_ms:
        return _Filter(now_ms, measured, measured, 0)
    seconds = (now_ms - last.at_ms) / 1000

    def low_pass(earlier: Any, value: Any, cutoff_hz: Any) -> Any:
        return earlier + (value - earlier) / (1 + 1 / (2 * math.pi * seconds * cutoff_hz))

    speed = low_pass(last.speed, (measured - last.measured) / (size * seconds), SPEED_CUTOFF_HZ)
    smooth = low_pass(last.smooth, measured, settings.min_cutoff + settings.beta * abs(speed))
    return _Filter(now_ms, measured, smooth, speed)
