"""The grid of anchors that a detector's rows belong to."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray


def anchor_grid(
    size: tuple[int, int], strides: Sequence[int], per_cell: Sequence[int] = ()
) -> NDArray[np.float32]:
    """One row of (x, y, stride) for each anchor, with its cell's centre in the input's pixels.
    `size` is the input's width and height. Each stride has one anchor a cell, or `per_cell`."""
    return _grid(tuple(size), tuple(strides), tuple(per_cell) or (1,) * len(strides)).copy()


def cell_counts(size: tuple[int, int], stride: int) -> tuple[int, int]:
    return math.ceil(size[0] / stride), math.ceil(size[1] / stride)


@lru_cache(maxsize=8)
def _grid(
    size: tuple[int, int], strides: tuple[int, ...], per_cell: tuple[int, ...]
) -> NDArray[np.float32]:
    layers = []
    for stride, count in zip(strides, per_cell, strict=True):
        across, down = cell_counts(size, stride)
        x, y = np.meshgrid((np.arange(across) + 0.5) / across, (np.arange(down) + 0.5) / down)
        cells = np.column_stack([x.ravel() * size[0], y.ravel() * size[1], np.full(x.size, stride)])
        layers.append(cells.repeat(count, axis=0))
    return np.vstack(layers).astype(np.float32)
