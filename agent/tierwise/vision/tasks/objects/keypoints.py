"""Points on objects, such as joints or the landmarks of a face."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import Boxes, mapped
from tierwise.vision.tasks.objects.record import Record

# How far COCO's annotators differ on each of its 17 joints, as a share of a person's size.
COCO_SPREADS = (
    np.array([26, 25, 25, 35, 35, 79, 79, 72, 72, 62, 62, 107, 107, 87, 87, 89, 89]) / 1e3
)
USUAL_SPREAD = 0.05
# COCO's tolerances are relative to a person's area, which is about this share of the box's area.
AREA_SHARE = 0.53
VISIBLE = 0.5


@dataclass(frozen=True)
class Keypoints(Record):
    """`xy` has the shape (objects, points, 2), in the frame's pixels. `scores` and `z` have the
    shape (objects, points), if the model gives them. `z` has the same scale as `xy`, and is smaller
    towards the camera. `world` has the shape (objects, points, 3), in metres from the object's own
    centre, along the same axes. All values are NaN for an object that a landmark stage did not run
    on."""

    xy: NDArray[np.float32]
    scores: NDArray[np.float32] | None = None
    z: NDArray[np.float32] | None = None
    names: tuple[str, ...] = ()
    world: NDArray[np.float32] | None = None

    def __getitem__(self, rows: Any) -> "Keypoints":
        return self.changed(lambda _, values: values[rows])

    def changed(self, change: Callable[[str, NDArray[Any]], NDArray[Any]]) -> "Keypoints":
        """Applies `change` to each array that has a row for each object, with its name."""
        fields = vars(self).items()
        return self.replaced(**{k: change(k, one) for k, one in fields if type(one) is np.ndarray})

    def transformed(self, matrix: NDArray[Any]) -> "Keypoints":
        """Metres turn and mirror with the picture, but neither move nor grow."""
        (a, b, _), (d, e, _) = matrix.tolist()
        across, down, world = math.hypot(a, d), math.hypot(b, e), self.world
        if world is not None and (b or d or a < 0 or e < 0):
            turn = [[a / across, d / across, 0], [b / down, e / down, 0], [0, 0, 1]]
            world = world @ np.array(turn, np.float32)
        z = None if self.z is None else self.z * across
        return self.replaced(xy=mapped(self.xy, matrix), z=z, world=world)

    def are_known(self, row: int) -> bool:
        return not math.isnan(self.xy.item(row, 0, 0))

    def visible_at(self, row: int, point: str | int) -> NDArray[np.float32] | None:
        """Where one object's point is, by name or by number. None if it is unknown or hidden."""
        index = self.names.index(point) if point in self.names else point
        if isinstance(index, str) or index >= self.xy.shape[1] or not self.are_known(row):
            return None
        is_hidden = self.scores is not None and self.scores[row, index] < VISIBLE
        return None if is_hidden else np.asarray(self.xy[row, index])

    def columns(self, row: int, in_metres: bool = False) -> dict[str, NDArray[np.float32]]:
        if in_metres and self.world is not None:
            return dict(zip("xyz", self.world[row].T, strict=True))
        columns = {"x": self.xy[row, :, 0], "y": self.xy[row, :, 1]}
        others = (("z", self.z), ("score", self.scores))
        return columns | {key: values[row] for key, values in others if values is not None}

    def to_plain(self, row: int, in_metres: bool = False) -> list[dict[str, Any]]:
        columns = {key: values.tolist() for key, values in self.columns(row, in_metres).items()}
        if self.names:
            columns["name"] = self.names
        return [
            dict(zip(columns, point, strict=True)) for point in zip(*columns.values(), strict=True)
        ]

    @classmethod
    def from_plain(cls, objects: list[list[dict[str, Any]]]) -> "Keypoints":
        values = np.array(
            [[(p["x"], p["y"], p.get("score", 1)) for p in one] for one in objects], np.float32
        )
        return cls(values[..., :2], values[..., 2])


# Converts one object's keypoints for sending, as `Keypoints.to_plain` does. A platform may supply a
# faster converter.
KeypointWriter = Callable[[Keypoints, int, bool], Any]


def keypoint_similarity(ours: Keypoints, theirs: Keypoints, their_boxes: Boxes) -> NDArray[Any]:
    """COCO's object keypoint similarity (OKS) between each row of `ours` and the same row of
    `theirs`. Only points that are visible in `theirs` count."""
    count = theirs.xy.shape[1]
    spreads = COCO_SPREADS if count == len(COCO_SPREADS) else np.full(count, USUAL_SPREAD)
    areas = AREA_SHARE * (their_boxes[:, 2:] - their_boxes[:, :2]).prod(1, keepdims=True)
    squares = ((ours.xy - theirs.xy) ** 2).sum(2)
    closeness = np.exp(-squares / np.maximum(2 * areas * (2 * spreads) ** 2, 1e-9))
    counted = np.ones(squares.shape, bool) if theirs.scores is None else theirs.scores >= VISIBLE
    counted |= ~counted.any(1, keepdims=True)
    return np.asarray((closeness * counted).sum(1) / counted.sum(1))
