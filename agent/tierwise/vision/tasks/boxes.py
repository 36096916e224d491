"""Arithmetic on boxes, as rows of (left, top, right, bottom).

What is done once for each of a frame's objects uses plain numbers. In a browser, a call of numpy
costs as much as a hundred operations on those.
"""

from collections.abc import Iterable, Sequence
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
    return np.concatenate([np.minimum.reduce(points, 1), np.maximum.reduce(points, 1)], 1)


def mapped(points: NDArray[Any], matrix: NDArray[Any]) -> NDArray[np.float32]:
    """Applies a 2 by 3 matrix to rows of (x, y) points. The result keeps a row's x together in
    memory, and its y, because numpy is slow along an axis of length 2."""
    matrix = matrix.astype(np.float32)
    moved = matrix[:, :2] @ points.swapaxes(-1, -2)
    moved += matrix[:, 2:]
    return np.asarray(moved.swapaxes(-1, -2), np.float32)


def mapped_boxes(boxes: Boxes, matrix: NDArray[Any]) -> Boxes:
    """The upright box around each box, after a 2 by 3 matrix."""
    (a, b, c), (d, e, f) = matrix.tolist()
    rows = []
    for left, top, right, bottom in boxes.tolist():
        x, y, across, down = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        x, y = a * x + b * y + c, d * x + e * y + f
        across, down = (abs(a * across) + abs(b * down)) / 2, (abs(d * across) + abs(e * down)) / 2
        rows.append((x - across, y - down, x + across, y + down))
    return as_boxes(rows)


def clipped(boxes: Boxes, left: float, top: float, right: float, bottom: float) -> Boxes:
    def within(x: float, y: float) -> tuple[float, float]:
        return min(max(x, left), right), min(max(y, top), bottom)

    return as_boxes([within(a, b) + within(c, d) for a, b, c, d in boxes.tolist()])


def as_boxes(rows: Sequence[Sequence[float]]) -> Boxes:
    return np.array(rows, np.float32).reshape(-1, 4)


def iou(first: Boxes, second: Boxes) -> NDArray[Any]:
    """The intersection over union of each box in `first` with each box in `second`."""
    (l1, t1, r1, b1), (l2, t2, r2, b2) = first.T[:, :, None], second.T
    shared = np.maximum(np.minimum(r1, r2) - np.maximum(l1, l2), 0)
    shared = shared * np.maximum(np.minimum(b1, b2) - np.maximum(t1, t2), 0)
    union = (r1 - l1) * (b1 - t1) + (r2 - l2) * (b2 - t2) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))


def overlap(first: Sequence[float], second: Sequence[float]) -> float:
    """`iou`, for one pair."""
    (l1, t1, r1, b1), (l2, t2, r2, b2) = first, second
    shared = max(min(r1, r2) - max(l1, l2), 0) * max(min(b1, b2) - max(t1, t2), 0)
    return shared / max((r1 - l1) * (b1 - t1) + (r2 - l2) * (b2 - t2) - shared, 1e-12)


def match(similarity: NDArray[Any], least: float) -> list[tuple[int, int]]:
    """The best pairs of the rows and columns that are at least this similar."""
    rows, columns = np.nonzero(similarity >= least)
    values = similarity[rows, columns].tolist()
    return best_pairs(zip(values, rows.tolist(), columns.tolist(), strict=True))


def best_pairs(candidates: Iterable[tuple[float, int, int]]) -> list[tuple[int, int]]:
    """From (similarity, row, column), it pairs rows with columns: the most similar first, and each
    at most once."""
    pairs: dict[int, int] = {}
    taken: set[int] = set()
    for _, row, column in sorted([(-value, row, column) for value, row, column in candidates]):
        if row not in pairs and column not in taken:
            pairs[row] = column
            taken.add(column)
    return list(pairs.items())
