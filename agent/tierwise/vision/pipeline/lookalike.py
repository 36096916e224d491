"""Tells whether a part of a frame still shows what it showed, although it may have moved."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.warp import Matrix, Warp, composed

PLANES = InputSpec(scale=1)
# A region is read at this many rows, as finely as a text model sees it, and kept at half of that.
ROWS, MOST_COLUMNS = 48, 4096
# In heights of the region. A character that is added at an end appears there.
MARGIN = 0.75
# Two views of the same thing may differ in a place by the sum of these: some grey levels, a
# multiple of the usual difference, which is noise, and a share of the contrast there.
LEVELS, NOISE_FACTOR, CONTRAST_SHARE = 3, 6, 0.2
# The first two together are at most this share of the best contrast. A change to faint or blurred
# text could otherwise hide in the noise.
MOST_SLACK = 0.15
# The factor by which the exposure may change.
MOST_GAIN = 1.25
MOST_STEPS, BLURS = 5, 2
# In kept pixels. A smaller step of the alignment would change nothing.
SETTLED = 0.05


class Look(NamedTuple):
    """What a region showed, as (colours, rows, columns)."""

    region: Matrix
    levels: NDArray[np.float32]

    @classmethod
    def of(cls, frame: Picture, region: Matrix) -> "Look":
        length = _length(region)
        columns = min(math.ceil(ROWS * (length + 2 * MARGIN) / 2), MOST_COLUMNS // 2)
        return cls(region, _levels(frame, region, _widening(length), columns))

    def is_at(self, frame: Picture, region: Matrix) -> bool:
        return self._matches(self._seen(frame, region))

    def found_near(self, frame: Picture, region: Matrix) -> Matrix | None:
        """Where the frame shows the same, if that is within a few pixels of the region. It aligns
        the two by the method of Lucas and Kanade."""
        grey = _blurred(self.levels)
        rows, columns = grey.shape
        across = (grey[1:-1, 2:] - grey[1:-1, :-2]) / 2
        down = (grey[2:, 1:-1] - grey[:-2, 1:-1]) / 2
        x = np.linspace(-0.5, 0.5, columns, dtype=np.float32)[1:-1]
        y = np.linspace(-0.5, 0.5, rows, dtype=np.float32)[1:-1, None]
        inner = grey[1:-1, 1:-1]
        slopes = [across * x, across * y, across, down * x, down * y, down]
        # The last two take up a change of exposure.
        terms = np.array([*slopes, inner - inner.mean(), np.ones_like(inner)]).reshape(8, -1)
        solver = _inverted(terms @ terms.T + np.eye(8))
        widening = _widening(_length(self.region))
        for _ in range(MOST_STEPS):
            seen = self._seen(frame, region)
            if self._matches(seen):
                return region
            moves = (solver @ (terms @ (inner - _blurred(seen)[1:-1, 1:-1]).ravel()))[:6]
            if abs(moves).max() < SETTLED:
                break
            # From kept pixels about the centre to shares of the region.
            (a, b, c), (d, e, f) = moves.reshape(2, 3) * [[widening.item(0) / columns], [1 / rows]]
            a, d = a / widening.item(0), d / widening.item(0)
            step = np.array([[1 + a, b, c - (a + b) / 2], [d, 1 + e, f - (d + e) / 2]])
            region = composed(region, step)
        return None

    def _seen(self, frame: Picture, region: Matrix) -> NDArray[np.float32]:
        return _levels(frame, region, _widening(_length(self.region)), self.levels.shape[2])

    def _matches(self, seen: NDArray[np.float32]) -> bool:
        """Every place must match. A mean would hide one changed digit in a long line."""
        if (seen == self.levels).all():
            return True
        before, now = (one - one.mean((1, 2), keepdims=True) for one in (self.levels, seen))
        gain = float(np.vdot(before, now)) / max(float(np.vdot(before, before)), 1)
        if not 1 / MOST_GAIN < gain < MOST_GAIN:
            return False
        differences = abs(_around(np.add, now - gain * before)) / 4
        some = differences.ravel()[::7]
        noise = float(np.partition(some, len(some) // 2)[len(some) // 2])
        contrast = _around(np.maximum, self.levels) - _around(np.minimum, self.levels)
        contrast = np.maximum.reduce(contrast)
        contrast[1:-1, 1:-1] = _around(np.maximum, _around(np.maximum, contrast))
        slack = min(LEVELS + NOISE_FACTOR * noise, MOST_SLACK * float(contrast.max()))
        return bool((differences <= slack + CONTRAST_SHARE * contrast).all())


def _blurred(levels: NDArray[np.float32]) -> NDArray[np.float32]:
    """In grey. Soft edges pull from further away than sharp ones, and do not overshoot."""
    grey = levels.sum(0)
    for _ in range(BLURS):
        grey[1:-1, 1:-1] = _around(np.add, _around(np.add, grey)) / 16
    return np.asarray(grey)


def _inverted(matrix: NDArray[Any]) -> NDArray[Any]:
    """For a positive definite matrix. A release may lack numpy's own solvers."""
    both = np.hstack([matrix, np.eye(len(matrix))])
    for at in range(len(matrix)):
        pivot = both[at] / both[at, at]
        both -= np.outer(both[:, at], pivot)
        both[at] = pivot
    return both[:, len(matrix) :]


def _length(region: Matrix) -> float:
    (a, b, _), (d, e, _) = region.tolist()
    return math.hypot(a, d) / math.hypot(b, e)


def _widening(length: float) -> Matrix:
    return np.array([[1 + 2 * MARGIN / length, 0, -MARGIN / length], [0, 1, 0]])


def _levels(frame: Picture, region: Matrix, widening: Matrix, columns: int) -> NDArray[np.float32]:
    matrix = composed(region, widening) / (2 * columns, ROWS, 1)
    planes = frame.read(Warp(matrix, 2 * columns, ROWS, (0, 0, 2 * columns, ROWS)), PLANES)[0]
    halved = planes[:, ::2] + planes[:, 1::2]
    return np.asarray((halved[..., ::2] + halved[..., 1::2]) / 4)


def _around(join: np.ufunc, values: NDArray[Any]) -> NDArray[Any]:
    """Joins the four values around each corner between pixels."""
    pairs = join(values[..., 1:, :], values[..., :-1, :])
    return np.asarray(join(pairs[..., 1:], pairs[..., :-1]))
