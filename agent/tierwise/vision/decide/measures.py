"""Computes the declared angles, distances and ratios of all objects in a frame."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.anatomy import Measure, Space
from tierwise.formats.settings import Camera
from tierwise.vision.tasks.objects.keypoints import VISIBLE, Keypoints

Line = Sequence[float]
# None stands for a measure that is unknown, because one of its points is hidden.
Values = dict[str, float | None]
# Which way is up in the frame, for each `camera.rotation`.
UP = {0: (0, -1), 90: (-1, 0), 180: (0, 1), 270: (1, 0)}


def _angle(one: Line, other: Line) -> float:
    a, b, c = math.hypot(*one), math.hypot(*other), math.dist(one, other)
    return math.degrees(math.acos(min(max((a * a + b * b - c * c) / (2 * a * b), -1), 1)))


# Each gets a measure's first line, and its second line or else the upward direction.
FORMULAS: dict[str, Callable[[Line, Line], float]] = {
    "distance": lambda line, _: math.hypot(*line),
    "ratio": lambda line, unit: math.hypot(*line) / math.hypot(*unit),
    "angle": _angle,
    "tilt": _angle,
}
CHOICES = {"largest": max, "smallest": min}


def coordinates(points: Keypoints, space: Space, numbers: NDArray[np.intp]) -> NDArray[Any] | None:
    """Some of the keypoints of every object, or None if they do not have that space."""
    if space == "world":
        return None if points.world is None else points.world.take(numbers, 1)
    xy = points.xy.take(numbers, 1)
    if space == "xy":
        return xy
    return None if points.z is None else np.concatenate((xy, points.z[:, numbers, None]), 2)


class Ruler:
    """One product of matrices gives every line of every object. The few numbers that are left are
    quicker to work out one by one than with numpy."""

    def __init__(self, measures: Sequence[Measure]) -> None:
        self._names = dict.fromkeys(measure.name for measure in measures)
        self._choices = [(m.name, CHOICES[m.kind], m.of) for m in measures if m.of]
        used = sorted({point for m in measures for end in m.ends for point in end})
        self._used = np.array(used, np.intp)
        # Each row of weights turns the points into one line.
        weights: list[NDArray[Any]] = []
        self._formulas: dict[Space, list[tuple[str, Callable[..., float], int, int]]] = {}
        for measure in measures:
            if not measure.of:
                centres = np.array(
                    [[(point in end) / len(end) for point in used] for end in measure.ends]
                )
                first = len(weights)
                weights += list(centres[1::2] - centres[::2])
                formula = measure.name, FORMULAS[measure.kind], first, len(weights) - 1
                self._formulas.setdefault(measure.space, []).append(formula)
        self._weights = np.array(weights, np.float32)
        self._touches = self._weights.T != 0

    def measure(self, points: Keypoints, camera: Camera) -> list[Values]:
        found: list[Values] = [self._names.copy() for _ in range(len(points.xy))]
        if not self._formulas:
            return found
        up, hidden = UP[camera.rotation], self._hidden_lines(points)
        for space, formulas in self._formulas.items():
            if (placed := coordinates(points, space, self._used)) is None:
                continue
            for row, lines in enumerate((self._weights @ placed).tolist()):
                values = found[row]
                for name, formula, first, last in formulas:
                    if hidden and (hidden[row][first] or hidden[row][last]):
                        continue
                    try:
                        value = formula(lines[first], up if first == last else lines[last])
                    except ZeroDivisionError:  # two points in one place make no line
                        continue
                    values[name] = value if math.isfinite(value) else None
        for values in found:
            for name, choose, among in self._choices:
                known = [one for other in among if (one := values[other]) is not None]
                values[name] = choose(known) if known else None
        return found

    def _hidden_lines(self, points: Keypoints) -> Any:
        if points.scores is None:
            return None
        return ((points.scores.take(self._used, 1) < VISIBLE) @ self._touches).tolist()
