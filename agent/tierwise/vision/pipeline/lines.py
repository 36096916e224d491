"""The lines of text that a stage has read, and which of them a new frame still shows."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.warp import Matrix, composed, inverse
from tierwise.vision.pipeline.lookalike import Look
from tierwise.vision.pipeline.regions import Regions
from tierwise.vision.tasks.boxes import best_pairs
from tierwise.vision.tasks.text import Text

# In heights of a line: how far it may move between two frames, and how much its box may grow.
FURTHEST_MOVE, MOST_GROWTH = 3, 0.75
# The cosine of the largest angle between lines that run the same way.
SAME_WAY = 0.9


class Line(NamedTuple):
    """`look` is from the frame on which the line was read, so that slow changes add up."""

    text: Text
    # By how many quarter turns its box was turned to read it.
    turns: int
    look: Look
    read_at_ms: float
    # What read it. A better model may read it otherwise.
    reader: str
    # Where that look was last found, and where the detector placed the line on that frame.
    found_at: Matrix
    box: Matrix

    def is_in_place(self, frame: Picture) -> bool:
        return self.look.is_at(frame, self.found_at)

    def followed_to(self, frame: Picture, box: Matrix) -> "Line | None":
        """The line as it is in this box, or None if it has changed. A detector's boxes shake, so a
        line is first looked for where it was."""
        found_at: Matrix | None = self.found_at
        if not self.is_in_place(frame):
            moved = self.found_at.copy()
            moved[:, 2] += _centre(box) - _centre(self.box)
            found_at = self.look.found_near(frame, moved)
        if found_at is None or not _is_same_line(found_at, box):
            return None
        return self._replace(found_at=found_at, box=box)


def nearest_lines(lines: Sequence[Line], boxes: Regions) -> dict[int, Line]:
    """The line that each box may hold, by the box's row."""
    if not lines or not len(boxes):
        return {}
    before = np.array([line.box for line in lines])
    moves = _centre(boxes)[:, None] - _centre(before)
    changes = (boxes[:, None] - before)[..., 0]
    distances = np.hypot(*moves.T) + np.hypot(*changes.T)
    columns, rows = np.nonzero(distances < FURTHEST_MOVE * np.hypot(*boxes[..., 1].T))
    candidates = zip(
        (-distances[columns, rows]).tolist(), rows.tolist(), columns.tolist(), strict=True
    )
    return {row: lines[column] for row, column in best_pairs(candidates)}


def reading_order(regions: Regions) -> list[int]:
    """Row by row from the top, and along each row. Both follow the way that most lines run."""
    if not len(regions):
        return []
    heights, ways = np.hypot(*regions[..., 1].T).tolist(), regions[..., 0]
    ways = ways / np.hypot(*ways.T)[:, None]
    are_alike = ways @ ways.T > SAME_WAY
    right, down = regions[are_alike[are_alike.sum(1).argmax()], :, :2].sum(0).T
    across = np.array([-right[1], right[0]]) / max(math.hypot(*right), 1e-9)
    centres = _centre(regions)
    xs, ys = (centres @ right).tolist(), (centres @ across * np.copysign(1, across @ down)).tolist()
    tops, first = {}, None
    for row in sorted(range(len(ys)), key=ys.__getitem__):
        if first is None or ys[row] - ys[first] > min(heights[row], heights[first]) / 2:
            first = row
        tops[row] = ys[first]
    return sorted(tops, key=lambda row: (tops[row], xs[row]))


def _centre(regions: Regions) -> Matrix:
    return np.asarray(regions @ (0.5, 0.5, 1))


def _is_same_line(region: Matrix, box: Matrix) -> bool:
    """Whether the box holds what was read in the region, and no more than its look covers."""
    (a, b, c), (d, e, f) = composed(inverse(region), box).tolist()
    length = math.hypot(*region[:, 0].tolist()) / math.hypot(*region[:, 1].tolist())
    ends = abs(c + b / 2) * length, abs(a + c + b / 2 - 1) * length
    sides = abs(f + e / 2 - 0.5), abs(d + f + e / 2 - 0.5), abs(e - 1)
    return bool(max(ends) <= MOST_GROWTH and max(sides) <= MOST_GROWTH / 2)
