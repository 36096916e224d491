"""Non-maximum suppression: of the boxes on one object, one remains."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from tierwise.vision.tasks import boxes

Rows = NDArray[np.intp]


def nms(
    xyxy: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = None,
    iou: float = 0.45,
    limit: int = 100,
) -> Rows:
    """The rows to keep, best first. Boxes of different classes never suppress each other."""
    return np.array([rows[0] for rows in _box_clusters(xyxy, scores, classes, iou, limit)], np.intp)


def weighted_nms(
    xyxy: ArrayLike,
    scores: ArrayLike,
    classes: ArrayLike | None = None,
    iou: float = 0.3,
    limit: int = 100,
) -> tuple[Rows, NDArray[np.float32]]:
    """Like `nms`, but also returns a matrix of weights. `weights @ xyxy` averages each kept box
    with the boxes that it suppressed, weighted by their scores. The weights work for any other
    values of the rows too."""
    found, scores = list(_box_clusters(xyxy, scores, classes, iou, limit)), np.asarray(scores)
    weights = np.zeros((len(found), len(scores)), np.float32)
    for index, rows in enumerate(found):
        own = np.maximum(scores[rows], 1e-12)
        weights[index, rows] = own / sum(own.tolist())
    return np.array([rows[0] for rows in found], np.intp), weights


def clusters(
    scores: NDArray[Any],
    classes: NDArray[Any],
    overlap: Callable[[int, Rows], NDArray[Any]],
    most_overlap: float,
) -> Iterator[Rows]:
    """Yields groups of rows. The first row of a group is kept, and suppresses the others."""
    alive = (-scores).argsort(kind="stable")
    while len(alive):
        is_member = classes[alive] == classes.item(alive.item(0))
        is_member[is_member] = overlap(alive.item(0), alive[is_member]) > most_overlap
        is_member[0] = True
        yield alive[is_member]
        alive = alive[~is_member]


def _box_clusters(
    xyxy: ArrayLike, scores: ArrayLike, classes: ArrayLike | None, iou: float, limit: int
) -> Iterator[Rows]:
    corners, scores = np.asarray(xyxy).reshape(-1, 4), np.asarray(scores)
    classes = np.zeros(len(scores)) if classes is None else np.asarray(classes)

    def overlap(best: int, rivals: Rows) -> NDArray[Any]:
        return np.asarray(boxes.iou(corners[best : best + 1], corners[rivals])[0])

    return islice(clusters(scores, classes, overlap, iou), limit)
