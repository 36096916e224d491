"""Cuts a line that is too long for a model's widest input into pieces that overlap."""

import math

import numpy as np

from tierwise.vision.input.crop import Crop
from tierwise.vision.input.geometry import Picture

# In heights of the line. A model misreads the characters at a cut, so another piece gives those.
OVERLAP = 4

Span = tuple[float, float]


def spans_of(line: Picture, longest: float) -> list[Span]:
    """Where each piece begins and ends. These and `longest` are in heights of the line."""
    length, overlap = line.width / line.height, min(OVERLAP, longest / 2)
    # Up to a pixel too long will do, since a piece's size is rounded.
    count = max(1, math.ceil((length - overlap - 1 / line.height) / (longest - overlap)))
    step = (length - overlap) / count
    return [(at * step, (at + 1) * step + overlap) for at in range(count)]


def piece_of(line: Picture, span: Span) -> Crop:
    start, end = (place * line.height for place in span)
    return Crop.of(line, np.array([[end - start, 0, start], [0, line.height, 0]]))
