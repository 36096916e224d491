"""Which way a head is turned, from where some of its keypoints lie in the picture.

It does without `z`, which the face mesh gives too flat: a yaw of 30 degrees would come out as 23.
"""

import math

import numpy as np

from tierwise.formats.anatomy import Head
from tierwise.formats.settings import Camera
from tierwise.vision.input.geometry import orientation
from tierwise.vision.tasks.objects.detections import HeadPose
from tierwise.vision.tasks.objects.keypoints import VISIBLE, Keypoints

Vector = list[float]


class HeadFitter:
    def __init__(self, head: Head) -> None:
        self._used, self._fit = np.array(head.points, np.intp), np.array(head.fit, np.float32).T

    def poses(self, points: Keypoints, camera: Camera) -> list[HeadPose | None]:
        """None stands for a head with a hidden point."""
        # For each head, how far its own three axes reach across the picture, and how far down.
        reaches = points.xy.take(self._used, 1).transpose(0, 2, 1) @ self._fit
        if camera.rotation or camera.mirror:
            reaches = orientation(camera) @ reaches
        if points.scores is not None:
            reaches[points.scores.take(self._used, 1).min(1) < VISIBLE] = 0
        return [_pose(*rows) for rows in reaches.tolist()]


def _pose(across: Vector, down: Vector) -> HeadPose | None:
    """The two rows are made square to each other, which makes them rows of a rotation."""
    try:
        right, down = _bisectors(*_bisectors(_unit(across), _unit(down)))
    except ZeroDivisionError:
        return None
    depth = right[0] * down[1] - right[1] * down[0]
    if math.isnan(depth):
        return None
    return {
        "yaw": math.degrees(math.atan2(-right[2], depth)),
        "pitch": math.degrees(math.atan2(down[2], math.hypot(down[0], down[1]))),
        "roll": math.degrees(math.atan2(down[0], down[1])),
    }


def _bisectors(one: Vector, other: Vector) -> tuple[Vector, Vector]:
    (a, b, c), (d, e, f) = one, other
    return _unit([a + d, b + e, c + f]), _unit([a - d, b - e, c - f])


def _unit(vector: Vector) -> Vector:
    (x, y, z), length = vector, math.hypot(*vector)
    return [x / length, y / length, z / length]
