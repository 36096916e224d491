"""Arithmetic on boxes, as rows of (left, top, right, bottom)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[Any]
NO_BOXES = np.empty((0, 4), np.float32)


def to_xyxy(boxes: Boxes, box_format: str) -> Boxes:
    if box_format in ("yxyx", "cycxhw"):
        boxes = boxes[:, [1, 0, 3, 2]]
    if box_format in ("cxcywh", "cycxhw"):
        half = boxes[:, 2:] / 2
        return np.concatenate([boxes[:, :2] - half, boxes[:, :2] + half], 1)
    return boxes


def bounds(points: NDArray[Any]) -> Boxes:
    """The upright box around each row of (x, y) points."""
    return np.concatenate([points.min(1), points.max(1)], 1)


def mapped(points: NDArray[Any], matrix: NDArray[Any]) -> NDArray[np.float32]:
    """Applies a 2 by 3 matrix to (x, y) points."""
    return np.asarray(points @ matrix[:, :2].T + matrix[:, 2], np.float32)


def iou(first: Boxes, second: Boxes) -> NDArray[Any]:
    """The intersection over union of each box in `first` with each box in `second`."""
    (l1, t1, r1, b1), (l2, t2, r2, b2) = first.T[:, :, None], second.T
    shared = np.maximum(np.minimum(r1, r2) - np.maximum(l1, l2), 0)
    shared = shared * np.maximum(np.minimum(b1, b2) - np.maximum(t1, t2), 0)
    union = (r1 - l1) * (b1 - t1) + (r2 - l2) * (b2 - t2) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))


def match(similarity: NDArray[Any], least: float) -> list[tuple[int, int]]:
    """Pairs rows with columns, the most similar first, each at most once."""
    rows, columns = np.nonzero(similarity >= least)
    order = np.argsort(-similarity[rows, columns], kind="stable")
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for row, column in zip(rows[order].tolist(), columns[order].tolist(), strict=True):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())
