"""A matte for each object."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import Boxes
from tierwise.vision.tasks.scores import activate
from tierwise.vision.tasks.segment import Mask

HALF = 128
# Shapes are compared on a grid of this many points a side.
GRID = 32
# A matte has one value for each input pixel, up to this many a side. It never has fewer values than
# the prototypes have cells under the box.
FINE_SIDE = 64
# That of an object which has no mask, among others that have.
NO_MATTE = Mask("matte", np.zeros((1, 1), np.uint8), np.eye(2, 3))


@dataclass(frozen=True)
class InstanceMasks:
    """One matte for each object. Each has its own size and place, and is 0 beyond its edges."""

    mattes: tuple[Mask, ...]

    def __getitem__(self, rows: Any) -> "InstanceMasks":
        return InstanceMasks(tuple(self.mattes[row] for row in np.arange(len(self.mattes))[rows]))

    def transformed(self, matrix: NDArray[Any]) -> "InstanceMasks":
        return InstanceMasks(tuple(matte.transformed(matrix) for matte in self.mattes))

    def covers(self, row: int, points: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(self.mattes[row].at(points, outside=0) >= HALF)

    @classmethod
    def from_prototypes(
        cls, weights: NDArray[Any], prototypes: NDArray[Any], xyxy: Boxes, size: tuple[int, int]
    ) -> "InstanceMasks":
        """Makes each object's matte as a weighted sum of the prototypes, cut to the object's box.
        `prototypes` has the shape (count, height, width)."""
        boxes = np.clip(np.nan_to_num(xyxy), 0, (*size, *size)).tolist()
        pairs = zip(weights, boxes, strict=True)
        return cls(tuple(_matte(own, prototypes, box, size) for own, box in pairs))


def _matte(
    weights: NDArray[Any], prototypes: NDArray[Any], box: list[float], size: tuple[int, int]
) -> Mask:
    """One object's matte, on a grid that is aligned with its box. If the matte were cut along the
    prototypes' coarse cells instead, a small object could gain or lose half of its area."""
    columns, across = _interpolation(box[0], box[2], size[0], prototypes.shape[2])
    rows, down = _interpolation(box[1], box[3], size[1], prototypes.shape[1])
    logits = down @ np.tensordot(weights, prototypes[:, rows, columns], 1) @ across.T
    # An empty border makes the matte fade out at its edges when it is drawn with smoothing.
    data = np.zeros(np.add(logits.shape, 2), np.uint8)
    data[1:-1, 1:-1] = activate(logits, "sigmoid") * 255 + 0.5
    steps = np.maximum(np.subtract(box[2:], box[:2]), 1e-6) / logits.shape[::-1]
    return Mask("matte", data, np.column_stack([np.diag(steps), box[:2] - steps]))


def _interpolation(start: float, end: float, pixels: int, cells: int) -> tuple[slice, NDArray[Any]]:
    """For one axis of a box, gives the prototype cells that it covers, and the weights that
    interpolate those cells at each of the matte's points."""
    length, scale = max(end - start, 0), cells / pixels
    count = max(math.ceil(length * scale), min(math.ceil(length), FINE_SIDE), 1)
    centres = start + (np.arange(count) + 0.5) * length / count
    places = (centres * scale - 0.5).clip(0, cells - 1)
    first, last = int(places[0]), math.ceil(places[-1])
    weights = 1 - np.abs(places[:, None] - np.arange(first, last + 1))
    return slice(first, last + 1), weights.clip(0).astype(np.float32)


def points_in(box: NDArray[Any], side: int = GRID) -> NDArray[np.float64]:
    """An even grid over a box."""
    steps = (np.arange(side) + 0.5) / side
    return np.asarray(
        box[:2] + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * (box[2:] - box[:2])
    )


def mask_iou(ours: InstanceMasks, theirs: InstanceMasks, around: Boxes) -> NDArray[Any]:
    """The IoU of each mask in `ours` with the same row of `theirs`. `around` has a box for each
    pair that contains both masks."""
    ious = []
    for row, box in enumerate(around):
        a, b = (masks.covers(row, points_in(box)) for masks in (ours, theirs))
        ious.append((a & b).sum() / (a | b).sum() if (a | b).any() else 1)
    return np.array(ious)


def in_polygon(points: NDArray[Any], polygon: NDArray[Any]) -> NDArray[np.bool_]:
    """Says which points lie in the polygon, by the even-odd rule. Both are rows of (x, y)."""
    (x, y), (x1, y1), (x2, y2) = points.T[:, :, None], polygon.T, np.roll(polygon, -1, 0).T
    spans = (y1 > y) != (y2 > y)
    crossings = spans & (x < x1 + (y - y1) * (x2 - x1) / np.where(y1 == y2, 1, y2 - y1))
    return np.asarray(crossings.sum(1) % 2 == 1)


def polygon_matte(polygon: NDArray[Any], side: int = 2 * GRID) -> Mask:
    box = np.hstack([polygon.min(0), np.maximum(polygon.max(0), polygon.min(0) + 1e-6)])
    data = (in_polygon(points_in(box, side), polygon) * 255).astype(np.uint8).reshape(side, side)
    return Mask("matte", data, np.column_stack([np.diag((box[2:] - box[:2]) / side), box[:2]]))
