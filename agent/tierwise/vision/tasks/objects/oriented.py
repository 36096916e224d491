"""Boxes that are turned to fit their objects."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import mapped

FIELDS = ("cx", "cy", "width", "height")


@dataclass(frozen=True)
class OrientedBoxes:
    """`cxcywh` is (objects, 4): the centre, and the size before turning, in the frame's pixels.
    `angles` are degrees, clockwise."""

    cxcywh: NDArray[np.float32]
    angles: NDArray[np.float32]

    def __getitem__(self, rows: Any) -> "OrientedBoxes":
        return OrientedBoxes(self.cxcywh[rows], self.angles[rows])

    @property
    def corners(self) -> NDArray[np.float64]:
        """The corners in clockwise order, as (objects, 4, 2)."""
        signs = np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)]) / 2
        return np.asarray(
            self.cxcywh[:, None, :2] + signs @ (self._axes() * self.cxcywh[:, 2:, None])
        )

    @classmethod
    def from_corners(cls, corners: NDArray[Any]) -> "OrientedBoxes":
        along, across = corners[:, 1] - corners[:, 0], corners[:, 3] - corners[:, 0]
        width, turn = np.linalg.norm(along, axis=1), np.arctan2(along[:, 1], along[:, 0])
        # Stretching a turned box makes it a parallelogram. This height keeps its area.
        height = np.abs(_cross(along, across)) / np.maximum(width, 1e-12)
        cxcywh = np.column_stack([corners.mean(1), width, height])
        return cls(cxcywh.astype(np.float32), np.degrees(turn).astype(np.float32))

    def transformed(self, matrix: NDArray[Any]) -> "OrientedBoxes":
        """A box that is mirrored keeps its top."""
        (a, b, _), (d, e, _) = matrix.tolist()
        corners = mapped(self.corners, matrix)
        return self.from_corners(corners if a * e >= b * d else corners[:, [1, 0, 3, 2]])

    def quarter_turned(self, turns: NDArray[Any]) -> "OrientedBoxes":
        """The same areas, each with the side as its top that lies so many turns clockwise."""
        cxcywh = np.where(turns[:, None] % 2, self.cxcywh[:, [0, 1, 3, 2]], self.cxcywh)
        angles = np.where(turns, (self.angles + 90 * turns + 180) % 360 - 180, self.angles)
        return OrientedBoxes(cxcywh, angles.astype(np.float32))

    def covers(self, row: int, points: NDArray[Any]) -> NDArray[np.bool_]:
        offsets = (points - self.cxcywh[row, :2]) @ self._axes()[row].T
        return np.asarray((np.abs(offsets) <= self.cxcywh[row, 2:] / 2).all(1))

    def to_plain(self, row: int) -> dict[str, float]:
        return {
            **dict(zip(FIELDS, self.cxcywh[row].tolist(), strict=True)),
            "angle": float(self.angles[row]),
        }

    @classmethod
    def from_plain(cls, boxes: list[dict[str, float]]) -> "OrientedBoxes":
        values = np.array([[box[key] for key in (*FIELDS, "angle")] for box in boxes], np.float32)
        return cls(values[:, :4], values[:, 4])

    def _axes(self) -> NDArray[np.float64]:
        """(objects, 2, 2): the directions of the width and of the height."""
        turns = np.radians(self.angles.astype(np.float64))
        cosine, sine = np.cos(turns), np.sin(turns)
        return np.stack([cosine, sine, -sine, cosine], -1).reshape(-1, 2, 2)


def rotated_iou(first: NDArray[Any], second: NDArray[Any]) -> NDArray[Any]:
    """The IoU of turned boxes, given as corners of shape (..., 4, 2). The arguments broadcast."""
    origin = first.mean(-2, keepdims=True)
    # One box is enlarged very slightly, so that an edge that both share is not counted twice.
    first, second = (first - origin) * (1 + 1e-7), second - origin
    shared = np.maximum(_area_within(first, second) + _area_within(second, first), 0)
    areas = [_cross(corners, np.roll(corners, -1, -2)).sum(-1) / 2 for corners in (first, second)]
    return np.asarray(np.minimum(shared / np.maximum(areas[0] + areas[1] - shared, 1e-12), 1))


def _area_within(polygon: NDArray[Any], window: NDArray[Any]) -> NDArray[Any]:
    """The shoelace sum over those parts of the polygon's edges that lie inside a convex window."""
    ends, sides = np.roll(polygon, -1, -2), (np.roll(window, -1, -2) - window)[..., None, :, :]
    at_start, at_end = (
        _cross(sides, p[..., None, :] - window[..., None, :, :]) for p in (polygon, ends)
    )
    crossing = at_start / np.where(at_start == at_end, 1, at_start - at_end)
    enters = np.where(at_start < 0, np.where(at_end < 0, 1, crossing), 0).max(-1)
    leaves = np.where(at_end < 0, crossing, 1).min(-1)
    return np.asarray((np.maximum(leaves - enters, 0) * _cross(polygon, ends)).sum(-1) / 2)


def _cross(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    return np.asarray(a[..., 0] * b[..., 1] - a[..., 1] * b[..., 0])
