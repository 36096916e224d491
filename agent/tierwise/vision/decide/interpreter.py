"""Adds measures, a gesture and a head pose to each object that has keypoints."""

import math
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.anatomy import NO_GESTURE, Anatomy
from tierwise.formats.settings import Camera
from tierwise.vision.decide.head_pose import HeadFitter
from tierwise.vision.decide.likeness import Likeness
from tierwise.vision.decide.limits import room
from tierwise.vision.decide.measures import Ruler, Values, coordinates
from tierwise.vision.input.geometry import orientation
from tierwise.vision.tasks.objects.detections import Detections, Gesture
from tierwise.vision.tasks.objects.keypoints import VISIBLE, Keypoints

# A gesture scores 0.5 where it just fits, and 1 where it meets every limit by this share.
SURE_ROOM = 0.25
# With more of its points hidden than this share, an object is like no example.
MOST_HIDDEN = 0.25
UNKNOWN = NO_GESTURE, 0.0


class Interpreter:
    def __init__(self, anatomy: Anatomy) -> None:
        self._anatomy, self._ruler = anatomy, Ruler(anatomy.measures)
        self._has_gestures = bool(anatomy.gesture_labels)
        self._head = anatomy.head and HeadFitter(anatomy.head)
        if examples := anatomy.examples:
            self._likeness, self._compared = Likeness(examples), np.array(examples.points, np.intp)

    def interpret(self, found: Detections, camera: Camera) -> Detections:
        points, anatomy = found.keypoints, self._anatomy
        if not (points and len(found) and (anatomy.measures or self._has_gestures or self._head)):
            return found
        if points.xy.shape[1] != anatomy.keypoints:
            problem = f"The decode hook gave {points.xy.shape[1]} keypoints for each object"
            cure = f"tierwise.toml declares {anatomy.keypoints}. Make the two agree."
            raise TierwiseError("hook_error", f"{problem}, and {cure}")
        measures, gestures = self._ruler.measure(points, camera), None
        if self._has_gestures:
            learned = self._learned(points, camera) if anatomy.examples else [UNKNOWN] * len(found)
            gestures = np.array(list(map(self._gesture, measures, learned)), object)
        values = np.array(measures, object) if anatomy.measures else None
        poses = np.array(self._head.poses(points, camera), object) if self._head else None
        return replace(found, measures=values, gestures=gestures, head_poses=poses)

    def _gesture(self, values: Values, learned: tuple[str, float]) -> Gesture:
        """The user's own examples come before the declared gestures."""
        label, score = learned
        if score < 0.5:
            for name, limits in self._anatomy.gestures.items():
                share = room(limits, values, floor=(2 * score - 1) * SURE_ROOM)
                if share is not None and (own := 0.5 + 0.5 * share / SURE_ROOM) > score:
                    label, score = name, own
        if score < 0.5:
            return {"label": NO_GESTURE, "score": 1 - score}
        return {"label": label, "score": min(score, 1.0)}

    def _learned(self, points: Keypoints, camera: Camera) -> list[tuple[str, float]]:
        examples, numbers = self._anatomy.examples, self._compared
        assert examples
        learned = [UNKNOWN] * len(points.xy)
        if (placed := coordinates(points, examples.space, numbers)) is None:
            return learned
        pictured: NDArray[Any] = points.xy.take(numbers, 1)
        if camera.rotation or camera.mirror:
            pictured = pictured @ np.transpose(orientation(camera))
        for row, distances in enumerate(self._likeness.distances(placed)):
            hidden = 0 if points.scores is None else (points.scores[row, numbers] < VISIBLE).sum()
            example, distance = self._likeness.best(distances, pictured[row], examples.reach)
            label = "" if example is None else examples.labels[example]
            if label != NO_GESTURE and hidden <= MOST_HIDDEN * len(numbers):
                score = 1 - 0.5 * distance / examples.reach
                learned[row] = (label, max(score, 0)) if math.isfinite(score) else UNKNOWN
        return learned
