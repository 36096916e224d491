"""The grid of anchors that a detector's rows belong to."""

import math
from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

# Log sizes are capped here to avoid overflow. e to this power is already larger than any picture.
LARGEST_LOG_SIZE = 20


def anchor_grid(
    size: tuple[int, int], strides: Sequence[int], per_cell: Sequence[int] = ()
) -> NDArray[np.float32]:
    """One row of (x, y, stride) for each anchor, with its cell's centre in the input's pixels.
    `size` is the input's width and height. Each stride has one anchor a cell, or `per_cell`."""
    return _grid(tuple(size), tuple(strides), tuple(per_cell) or (1,) * len(strides)).copy()


def cell_counts(size: tuple[int, int], stride: int) -> tuple[int, int]:
    return math.ceil(size[0] / stride), math.ceil(size[1] / stride)


def exp_sizes(logarithms: NDArray[np.floating]) -> NDArray[np.floating]:
    return np.asarray(np.exp(np.minimum(logarithms, LARGEST_LOG_SIZE)))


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


@lru_cache(maxsize=8)
def anchor_table(
    size: tuple[int, int],
    strides: tuple[int, ...],
    per_cell: tuple[int, ...],
    anchor_sizes: tuple[tuple[float, ...], ...],
    variances: tuple[float, ...],
    axes: tuple[str, ...],
) -> tuple[NDArray[np.float32], NDArray[np.float32] | None]:
    """What to add to each value of each anchor's row, and with `anchor_sizes` what to multiply it
    by first. `axes` says which values are an "x" or a "y"."""
    columns = [{"x": 0, "y": 1}.get(axis, 2) for axis in axes]

    def spread(pairs: NDArray[np.floating], otherwise: float) -> NDArray[np.float32]:
        table = np.column_stack([pairs, np.full(len(pairs), otherwise)])
        return np.ascontiguousarray(table[:, columns], np.float32)

    centres = spread(anchor_grid(size, strides, per_cell)[:, :2], 0)
    if not anchor_sizes:
        return centres, None
    layers = np.split(np.array(anchor_sizes), np.cumsum(per_cell)[:-1])
    cells = (math.prod(cell_counts(size, stride)) for stride in strides)
    own = np.vstack([np.tile(one, (count, 1)) for one, count in zip(layers, cells, strict=True)])
    return centres, spread(own * variances[0], 1)
