"""Reads a picture through a matrix. One such step crops, turns, mirrors, scales and pads."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]
# These filters read only the four nearest pixels, however much the picture shrinks.
FOUR_PIXELS = ("linear", "warp")
ROUNDING = 1e-6
# OpenCV's warps read a picture at whole steps, of which a pixel has this many. The other filters
# have so many that it makes no difference.
WARP_STEPS, FINE_STEPS = 32, 1024


class Patch(NamedTuple):
    """An upright `box` of a picture, scaled to `width` by `height`, and the warp that reads it."""

    box: tuple[float, float, float, float]
    width: int
    height: int
    warp: "Warp"
    # Whether the warp only pads, mirrors and turns by right angles.
    is_exact: bool


class Warp(NamedTuple):
    """`matrix` maps each pixel of a `width` by `height` result to a position in the picture.

    Beyond the picture its edge is repeated. Everything outside `inner`, which is (left, top, right,
    bottom), is filled with `padding`. `filter` is the `interpolation` of an `InputSpec`.
    """

    matrix: Matrix
    width: int
    height: int
    inner: tuple[float, float, float, float]
    padding: int | tuple[int, ...] = 0
    filter: str = "linear"

    @classmethod
    def scaling(
        cls, size: tuple[int, int], width: int, height: int, filter: str = "linear"
    ) -> "Warp":
        """Of a whole picture of this size."""
        matrix = np.array([[size[0] / width, 0, 0], [0, size[1] / height, 0]])
        return cls(matrix, width, height, (0, 0, width, height), filter=filter)

    def through(self, to_other: Matrix) -> "Warp":
        """The same warp on another picture, given the matrix from this picture to that one."""
        return Warp(composed(to_other, self.matrix), *self[1:])

    def on_stored(self, to_stored: Matrix) -> "Warp":
        """Reads the very same pixels of a picture that is stored turned, flipped or scaled."""
        if self.filter == "warp":  # it counts from a pixel's centre, and the matrix from its corner
            to_stored = to_stored.copy()
            to_stored[:, 2] += (to_stored[:, :2].sum(1) - 1) / 2
        return self.through(to_stored)

    def patch(self, width: int, height: int) -> Patch | None:
        """Pillow's filters scale along a picture's axes only. So they scale the part that is wanted
        of a picture of this size, and a linear warp does the rest. None for the other filters."""
        if self.filter in FOUR_PIXELS:
            return None
        (a, b, c), (d, e, f) = self.matrix.tolist()
        corners = [(x, y) for x in self.inner[::2] for y in self.inner[1::2]]
        xs, ys = [a * x + b * y + c for x, y in corners], [d * x + e * y + f for x, y in corners]
        is_within = min(*xs, *ys, width - max(xs), height - max(ys)) > -ROUNDING
        is_exact = is_within and (b == d == 0 or a == e == 0)
        if is_exact:
            box = max(min(xs), 0), max(min(ys), 0), min(max(xs), width), min(max(ys), height)
            across, down = (round(self.inner[axis + 2] - self.inner[axis]) for axis in (0, 1))
            across, down = (across, down) if a else (down, across)
        else:
            box, shrink = self.area(width, height), max(1, min(math.hypot(a, d), math.hypot(b, e)))
            across, down = (math.ceil((box[axis + 2] - box[axis]) / shrink) for axis in (0, 1))
        zoom_x, zoom_y = across / (box[2] - box[0]), down / (box[3] - box[1])
        to_patch = np.array([[zoom_x, 0, -zoom_x * box[0]], [0, zoom_y, -zoom_y * box[1]]])
        return Patch(box, across, down, self.through(to_patch)._replace(filter="linear"), is_exact)

    @property
    def to_indices(self) -> tuple[float, ...]:
        """From a result's column and row to the picture's, where whole numbers are centres. It
        gives the matrix's six numbers, row by row."""
        (a, b, c), (d, e, f) = self.matrix.tolist()
        if self.filter == "warp":  # as OpenCV's warps do, which is half a pixel off centre
            return a, b, c, d, e, f
        return a, b, c + (a + b - 1) / 2, d, e, f + (d + e - 1) / 2

    @property
    def steps(self) -> int:
        return WARP_STEPS if self.filter == "warp" else FINE_STEPS

    @property
    def fade(self) -> tuple[float, float, float, float, float]:
        """The column or row where the picture begins to show on the left, top, right and bottom,
        and how much more of it shows in each next one. OpenCV's warps mix padding into an edge."""
        slope = math.hypot(*self.matrix[:, 0].tolist()) if self.filter == "warp" else 1
        (left, top, right, bottom), reach = self.inner, 1 / slope
        right += reach * (right > self.width - ROUNDING)
        bottom += reach * (bottom > self.height - ROUNDING)
        return left - reach, top - reach, right, bottom, slope

    @property
    def filled(self) -> tuple[int, int, int, int]:
        """The columns and rows that show any of the picture, as (left, top, right, bottom)."""
        left, top, right, bottom, _ = self.fade
        left, top = max(math.floor(left + ROUNDING) + 1, 0), max(math.floor(top + ROUNDING) + 1, 0)
        return left, top, min(math.ceil(right), self.width), min(math.ceil(bottom), self.height)

    def area(self, width: int, height: int) -> tuple[int, int, int, int]:
        """What it reads of a picture of this size, as (left, top, right, bottom)."""
        left, top, right, bottom = self.filled
        a, b, c, d, e, f = self.to_indices
        corners = [(x, y) for x in (left, right - 1) for y in (top, bottom - 1)]
        xs = [int(min(max(a * x + b * y + c, 0), width - 1)) for x, y in corners]
        ys = [int(min(max(d * x + e * y + f, 0), height - 1)) for x, y in corners]
        return min(xs), min(ys), min(max(xs) + 2, width), min(max(ys) + 2, height)


def composed(outer: Matrix, inner: Matrix) -> Matrix:
    """Two 2 by 3 matrices as one. `inner` acts first."""
    # For so few numbers, numpy is several times slower than this.
    ((a, b, c), (d, e, f)), ((p, q, r), (s, t, u)) = outer.tolist(), inner.tolist()
    first = a * p + b * s, a * q + b * t, a * r + b * u + c
    return np.array([first, (d * p + e * s, d * q + e * t, d * r + e * u + f)], np.float64)


def inverse(matrix: Matrix) -> Matrix:
    (a, b, c), (d, e, f) = matrix.tolist()
    return np.asarray(np.divide([[e, -b, b * f - c * e], [-d, a, c * d - a * f]], a * e - b * d))


def warp_pixels(rgbx: NDArray[Any], warp: Warp, corner: tuple[int, int] = (0, 0)) -> NDArray[Any]:
    """`rgbx` is the part of the picture that begins at `corner`, with four bytes for each pixel.
    It works on whole words and on planes, because numpy is slow along an axis of length 3."""
    a, b, c, d, e, f = warp.to_indices
    filled, steps, (height, width, _) = warp.filled, warp.steps, rgbx.shape
    columns, rows = (np.arange(*filled[axis::2], dtype=np.float32) for axis in (0, 1))
    x = np.clip(a * columns + (b * rows + c - corner[0])[:, None], 0, width - 1)
    y = np.clip(d * columns + (e * rows + f - corner[1])[:, None], 0, height - 1)
    x, y = np.rint(x * steps) / steps, np.rint(y * steps) / steps
    left, top, words = np.floor(x), np.floor(y), rgbx.view("<u4").ravel()
    upper, across, down = top.astype(np.intp) * width + left.astype(np.intp), x - left, y - top

    def planes(offset: int) -> NDArray[np.float32]:
        """Whatever lies beyond the last column or row has no weight."""
        pixels = words.take(upper + offset, mode="clip")[..., None].view(np.uint8)
        return np.asarray(pixels.transpose(2, 0, 1)[:3].astype(np.float32, order="C"))

    def mixed(first: NDArray[Any], second: NDArray[Any], share: NDArray[Any]) -> NDArray[Any]:
        second -= first
        second *= share
        return np.asarray(np.add(first, second, out=first))

    above, below = (mixed(planes(row), planes(row + 1), across) for row in (0, width))
    levels = mixed(above, below, down)
    padding = np.reshape(warp.padding, (-1, 1, 1)).astype(np.float32)
    if warp.inner != (0, 0, warp.width, warp.height):
        *edges, slope = warp.fade
        shown = [
            (np.minimum(places - edges[axis], edges[axis + 2] - places) * slope).clip(0, 1)
            for axis, places in enumerate((columns, rows))
        ]
        levels += (1 - np.outer(shown[1], shown[0])) * (padding - levels)
    result = np.full((3, warp.height, warp.width), padding, np.uint8)
    result[:, slice(*filled[1::2]), slice(*filled[::2])] = levels + 0.5
    return result.transpose(1, 2, 0)
