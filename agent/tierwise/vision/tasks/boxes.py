"""Arithmetic on boxes, as rows of (left, top, right, bottom)."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Boxes = NDArray[Any]


def to_xyxy(boxes: Boxes, box_format: str) -> Boxes:
    if box_format == "cxcywh":
        half = boxes[:, 2:] / 2
        return np.hstack([boxes[:, :2] - half, boxes[:, :2] + half])
    return boxes[:, [1, 0, 3, 2]] if box_format == "yxyx" else boxes


def iou(first: Boxes, second: Boxes) -> NDArray[Any]:
    """The matrix of intersections over unions."""
    (l1, t1, r1, b1), (l2, t2, r2, b2) = first.T[:, :, None], second.T
    shared = np.maximum(np.minimum(r1, r2) - np.maximum(l1, l2), 0)
    shared = shared * np.maximum(np.minimum(b1, b2) - np.maximum(t1, t2), 0)
    union = (r1 - l1) * (b1 - t1) + (r2 - l2) * (b2 - t2) - shared
    return np.asarray(shared / np.maximum(union, 1e-12))


def suppress(boxes: Boxes, classes: NDArray[Any], most_overlap: float, limit: int) -> list[int]:
    """Class-aware NMS on boxes that are sorted best first. Returns the rows to keep."""
    kept: list[int] = []
    alive = np.ones(len(boxes), bool)
    while len(kept) < limit and alive.any():
        best = int(alive.argmax())
        kept.append(best)
        rivals = np.flatnonzero(alive & (classes == classes[best]))
        alive[rivals] = iou(boxes[best : best + 1], boxes[rivals])[0] <= most_overlap
        alive[best] = False
    return kept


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
