"""What a stage's keypoints mean: its skeleton, measures and gestures, with points by number."""

from dataclasses import dataclass, field
from typing import Any, Literal

# The keypoints in the picture, in the picture with their depth, or in metres.
Space = Literal["xy", "xyz", "world"]
NO_GESTURE = "none"


@dataclass(frozen=True)
class Measure:
    """A ratio and an angle have two lines, and a distance and a tilt have one. `ends` has the start
    and the end of each line, each as the points whose centre it is. The other kinds choose among
    the measures in `of`."""

    name: str
    kind: Literal["distance", "ratio", "angle", "tilt", "largest", "smallest"]
    ends: tuple[tuple[int, ...], ...] = ()
    space: Space = "xy"
    of: tuple[str, ...] = ()


@dataclass(frozen=True, kw_only=True)
class Limits:
    """Conditions on measures, by their names. All must hold."""

    below: dict[str, float] = field(default_factory=dict)
    above: dict[str, float] = field(default_factory=dict)

    def require_limits(self) -> None:
        if not (self.below or self.above):
            raise ValueError("it needs below or above, as in below = { left_knee = 110 }.")
        for name, limit in (*self.below.items(), *self.above.items()):
            if limit <= 0:
                raise ValueError(f"no measure is negative, so give {name} a limit above 0.")
            if name in self.below and self.below[name] <= self.above.get(name, 0):
                problem = f"{name} cannot be below {self.below[name]:g} and above"
                raise ValueError(f"{problem} {self.above[name]:g}. Exchange the two.")


@dataclass(frozen=True)
class Examples:
    """Gestures that were learned from pictures. Each example has a label, and the coordinates of
    `points` in `space` and in the upright picture. `reach` is how far a shape may be from one."""

    points: tuple[int, ...]
    space: Space
    labels: tuple[str, ...]
    # Nested lists, which are not checked number by number, because that would delay the start.
    shapes: Any
    pictured: Any
    reach: float


@dataclass(frozen=True)
class Head:
    """`fit` has a row of weights for each of the head's three axes. The weighted sum of `points`
    is that axis as the picture shows it, by least squares."""

    points: tuple[int, ...]
    fit: tuple[tuple[float, ...], ...]


@dataclass(frozen=True)
class Anatomy:
    keypoints: int
    # The named groups, in the form in which a page gets them. The agent does not read them.
    skeleton: dict[str, Any] = field(default_factory=dict)
    # A list, because a release sorts a table's keys, and a measure may rest on those before it.
    measures: tuple[Measure, ...] = ()
    gestures: dict[str, Limits] = field(default_factory=dict)
    examples: Examples | None = None
    head: Head | None = None

    @property
    def gesture_labels(self) -> list[str]:
        labels = [*(self.examples.labels if self.examples else ()), *self.gestures]
        return list(dict.fromkeys([*labels, NO_GESTURE])) if labels else []
