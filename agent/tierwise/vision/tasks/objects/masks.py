"""A matte for each object."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import Boxes
from tierwise.vision.tasks.scores import activate
from tierwise.vision.tasks.segment import Mask

HALF = 128
# Shapes are compared on a grid of this many points a side.
GRID = 32


@dataclass(frozen=True)
class InstanceMasks:
    """One matte for each object. Each has its own size and place, and is 0 beyond its edges."""

    mattes: tuple[Mask, ...]

    def __getitem__(self, rows: Any) -> "InstanceMasks":
        return InstanceMasks(tuple(self.mattes[row] for row in np.arange(len(self.mattes))[rows]))

    def transformed(self, matrix: NDArray[Any]) -> "InstanceMasks":
        moved = (
            replace(m, to_frame=matrix @ np.vstack([m.to_frame, (0, 0, 1)])) for m in self.mattes
        )
        return InstanceMasks(tuple(moved))

    def covers(self, row: int, points: NDArray[Any]) -> NDArray[np.bool_]:
        return np.asarray(self.mattes[row].at(points, outside=0) >= HALF)

    @classmethod
    def from_prototypes(
        cls, weights: NDArray[Any], prototypes: NDArray[Any], xyxy: Boxes, size: tuple[int, int]
    ) -> "InstanceMasks":
        """Each is a weighted sum of the (count, height, width) prototypes, within its box."""
        cells = np.array(prototypes.shape[:0:-1])
        cell_size, mattes = np.divide(size, cells), []
        windows = np.clip(np.rint(xyxy / np.tile(cell_size, 2)), 0, np.tile(cells, 2)).astype(
            np.intp
        )
        for own, (left, top, right, bottom) in zip(weights, windows.tolist(), strict=True):
            window = prototypes[:, top:bottom, left:right]
            logits = (own @ window.reshape(len(own), window[0].size)).reshape(window.shape[1:])
            # With an empty border it fades out, where it is drawn smoothly.
            data = np.zeros(np.add(logits.shape, 2), np.uint8)
            data[1:-1, 1:-1] = activate(logits, "sigmoid") * 255 + 0.5
            corner = cell_size * (left - 1, top - 1)
            mattes.append(Mask("matte", data, np.column_stack([np.diag(cell_size), corner])))
        return cls(tuple(mattes))


def points_in(box: NDArray[Any], side: int = GRID) -> NDArray[np.float64]:
    """An even grid over a box."""
    steps = (np.arange(side) + 0.5) / side
    return np.asarray(
        box[:2] + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2) * (box[2:] - box[:2])
    )


def mask_iou(ours: InstanceMasks, theirs: InstanceMasks, around: Boxes) -> NDArray[Any]:
    """Of each pair of rows, within a box that holds both."""
    ious = []
    for row, box in enumerate(around):
        a, b = (masks.covers(row, points_in(box)) for masks in (ours, theirs))
        ious.append((a & b).sum() / (a | b).sum() if (a | b).any() else 1)
    return np.array(ious)


def in_polygon(points: NDArray[Any], polygon: NDArray[Any]) -> NDArray[np.bool_]:
    """By the even-odd rule. Both are rows of (x, y)."""
    (x, y), (x1, y1), (x2, y2) = points.T[:, :, None], polygon.T, np.roll(polygon, -1, 0).T
    spans = (y1 > y) != (y2 > y)
    crossings = spans & (x < x1 + (y - y1) * (x2 - x1) / np.where(y1 == y2, 1, y2 - y1))
    return np.asarray(crossings.sum(1) % 2 == 1)


def polygon_matte(polygon: NDArray[Any], side: int = 2 * GRID) -> Mask:
    box = np.hstack([polygon.min(0), np.maximum(polygon.max(0), polygon.min(0) + 1e-6)])
    data = (in_polygon(points_in(box, side), polygon) * 255).astype(np.uint8).reshape(side, side)
    return Mask("matte", data, np.column_stack([np.diag((box[2:] - box[:2]) / side), box[:2]]))
