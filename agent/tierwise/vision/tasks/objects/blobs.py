"""Finds the connected parts of a map of probabilities, as turned boxes. All of it works on whole
arrays of runs, which are the unbroken stretches of a row."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import NO_BOXES
from tierwise.vision.tasks.objects.oriented import OrientedBoxes

Indices = NDArray[np.intp]
# A thinner part is a speck. In pixels of the map.
LEAST_SIDE = 3
# The angles that are tried for each box, in radians. Each round looks around the last one's best.
ROUNDS = (np.arange(-15, 15) * 3, np.arange(-6, 7) / 2.5, np.arange(-5, 6) / 20)
# A box that is this many times higher than wide is taken to lie on its side.
STANDING = 1.5
# A line that is steeper than this many degrees is taken to run downwards, as a column does.
STEEP = 80


class Runs(NamedTuple):
    """In reading order. `last` is the last column that belongs to a run."""

    row: Indices
    first: Indices
    last: Indices


def blobs_in(plane: NDArray[Any], least: float, grow: float) -> tuple[OrientedBoxes, NDArray[Any]]:
    """The smallest box around each part that is over `least`, with a margin of `grow` times its
    area over its perimeter. A part's score is its own mean: its box's would fail a bent line."""
    runs = _runs_in(is_set := _spread(plane > least))
    if not len(runs.row):
        return OrientedBoxes(NO_BOXES, NO_BOXES[:, 0]), NO_BOXES[:, 0]
    parts, lengths = _parts_of(runs, plane.shape[1]), runs.last + 1 - runs.first
    sums = np.add.reduceat(plane[is_set], lengths.cumsum() - lengths)
    scores = np.bincount(parts, sums) / np.bincount(parts, lengths)
    boxes = _smallest_boxes(runs, parts)
    is_large = np.minimum(boxes[:, 2], boxes[:, 3]) >= LEAST_SIDE
    (x, y, width, height, turn), scores = boxes[is_large].T, scores[is_large]
    margins = grow * width * height / (width + height)
    width, height, angles = width + margins, height + margins, np.degrees(turn)
    stands = height >= STANDING * width
    angles = np.where(stands, (angles + 90 + STEEP) % 180 - STEEP, angles)
    sides = np.where(stands, (height, width), (width, height))
    return OrientedBoxes(np.array([x, y, *sides], np.float32).T, angles.astype(np.float32)), scores


def _spread(is_set: NDArray[np.bool_]) -> NDArray[np.bool_]:
    """Each pixel spreads to the right and down, which closes hairline gaps. That half pixel also
    moves a part to where its columns and rows count from a pixel's corner."""
    lower = is_set.copy()
    lower[1:] |= is_set[:-1]
    spread = lower.copy()
    spread[:, 1:] |= lower[:, :-1]
    return spread


def _runs_in(is_set: NDArray[np.bool_]) -> Runs:
    height, width = is_set.shape
    padded = np.zeros((height, width + 2), bool)
    padded[:, 1:-1] = is_set
    flat = padded.ravel()
    rows, columns = np.divmod(np.flatnonzero(flat[1:] != flat[:-1]), width + 2)
    return Runs(rows[::2], columns[::2], columns[1::2] - 1)


def _parts_of(runs: Runs, width: int) -> Indices:
    """For each run, the number of its part. Runs that touch at a corner are joined."""
    stride = width + 3
    starts, ends = runs.row * stride + runs.first, runs.row * stride + runs.last
    begin = np.searchsorted(ends, starts - stride - 1)
    counts = np.searchsorted(starts, ends - stride + 1, "right") - begin
    lower = np.repeat(np.arange(len(starts)), counts)
    upper = np.arange(len(lower)) + np.repeat(begin - (counts.cumsum() - counts), counts)
    roots = np.arange(len(starts))
    while (are_apart := roots[lower] != roots[upper]).any():
        lower, upper = roots[lower[are_apart]], roots[upper[are_apart]]
        np.minimum.at(roots, np.maximum(lower, upper), np.minimum(lower, upper))
        while ((further := roots[roots]) != roots).any():
            roots = further
    return np.asarray((roots == np.arange(len(roots))).cumsum()[roots] - 1)


def _smallest_boxes(runs: Runs, parts: Indices) -> NDArray[Any]:
    """A row for each part: its centre, its sides, and its turn of about 45 degrees or less."""
    order = parts.argsort(kind="stable")
    part, counts = parts[order], np.bincount(parts)
    starts = counts.cumsum() - counts
    first, last, y = (v[order, None].astype(np.float32) for v in (runs.first, runs.last, runs.row))
    each, turn = np.arange(len(starts)), np.zeros(len(starts))
    for steps in ROUNDS:
        turns = turn[:, None] + np.radians(steps)
        cosine, sine = (f(turns).astype(np.float32)[part] for f in (np.cos, np.sin))
        extents = []
        for of_x, of_y in ((cosine, sine), (-sine, cosine)):
            one, other = first * of_x + y * of_y, last * of_x + y * of_y
            extents.append(np.minimum.reduceat(np.minimum(one, other), starts))
            extents.append(np.maximum.reduceat(np.maximum(one, other), starts))
        best = ((extents[1] - extents[0]) * (extents[3] - extents[2])).argmin(1)
        turn = turns[each, best]
    left, right, top, bottom = (extent[each, best] for extent in extents)
    u, v, cosine, sine = (left + right) / 2, (top + bottom) / 2, np.cos(turn), np.sin(turn)
    return np.array(
        [u * cosine - v * sine, u * sine + v * cosine, right - left, bottom - top, turn]
    ).T
