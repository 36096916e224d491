"""Recomputes constants that hold a value for each grid cell: strides, grids, priors and
embeddings."""

from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np
from PIL import Image

from tierwise.build.graphs.resize.axes import (
    Array,
    Axes,
    Axis,
    Factor,
    FixedSizeError,
    blockwise,
    old_length,
    top_left,
    varies,
)

# Anchor sizes are in pixels, or else in shares of the picture with their columns in this order.
AnchorUnit = Literal["pixels", "xy", "yx"]
# A grid in shares of the picture spans 1, or 2 if it starts at -1. A grid in cells or pixels spans
# more than this.
LARGEST_SHARE_SPAN = 2.5
LEAST_EMBEDDING_WIDTH = 8
# RT-DETR ignores the cells whose centre is within this share of an edge.
EDGE = 0.01


@dataclass(frozen=True)
class Frame:
    """The picture's own two axes."""

    x: Factor
    y: Factor

    def shrinkage(self, direction: str) -> float:
        side = self.x if direction == "x" else self.y
        return side.old / side.new


def remade(
    table: Array, axes: Axes, operator: str, frame: Frame, unit: AnchorUnit
) -> tuple[Array, bool]:
    """Returns the table for the new size, and whether its values depend on the cell's position."""
    values, blocks = table.astype(np.float64), _blocks(table.astype(np.float64), axes)
    width = int(np.prod([old_length(axis) for axis in axes if not varies(axis)]))
    lines = [(block, at) for block, factors in blocks for at in _spatial(factors)]
    is_uniform = all((block == block.take([0], at)).all() for block, at in lines)
    if is_uniform:
        result = blockwise(values, axes, top_left)
        if unit != "pixels" and operator == "Mul" and 0 < values.min() <= values.max() <= 1:
            result = result * _shrinkage_by_column(axes, frame, unit)
    elif all(_is_straight(block, at) for block, at in lines):
        is_in_shares = 0 < np.abs(spans(values, axes)).max() <= LARGEST_SHARE_SPAN
        result = blockwise(values, axes, partial(_respanned, frame) if is_in_shares else top_left)
    elif operator == "Add" and width >= LEAST_EMBEDDING_WIDTH and _has_one_grid(blocks):
        result = blockwise(values, axes, _embedding)
    elif all(np.array_equal(block, _edge_mask(block, factors)) for block, factors in blocks):
        result = blockwise(
            values, axes, lambda b, factors: _edge_mask(top_left(b, factors), factors)
        )
    elif all(_are_query_anchors(*found) for found in blocks):
        result = blockwise(values, axes, partial(_query_anchors, values.max()))
    else:
        raise FixedSizeError("uses a table of values for each cell that follows no known rule")
    return result.astype(table.dtype), not is_uniform


def spans(values: Array, axes: Axes) -> Array:
    """How far each column moves across the whole of the finest grid, along each direction."""
    block, factors = max(_blocks(values, axes), key=lambda found: found[0].size)
    across = tuple(_spatial(factors))
    steps = [np.diff(block, axis=at).mean(across) * factors[at].old for at in across]
    return np.array(steps or [0.0])


def _blocks(values: Array, axes: Axes) -> list[tuple[Array, Axis]]:
    found = []

    def note(block: Array, factors: Axis) -> Array:
        found.append((block, factors))
        return top_left(block, factors)

    blockwise(values, axes, note)
    return found


def _spatial(factors: Axis) -> list[int]:
    return [at for at, factor in enumerate(factors) if varies((factor,)) and factor.old > 1]


def _is_straight(block: Array, at: int) -> bool:
    if not np.isfinite(block).all():
        return False
    steps = np.diff(block, axis=at)
    return bool(np.abs(steps - steps.mean(at, keepdims=True)).max() <= 0.02 * np.abs(steps).max())


def _has_one_grid(blocks: list[tuple[Array, Axis]]) -> bool:
    kinds = [factors[at].kind for _, factors in blocks for at in _spatial(factors)]
    return sorted(kinds) == ["x", "y"]


def _shrinkage_by_column(axes: Axes, frame: Frame, unit: AnchorUnit) -> Array:
    """An anchor keeps its size in pixels, which is a larger share of a smaller picture."""
    ratios = [frame.shrinkage(direction) for direction in unit]
    shape = [1 if varies(axis) else old_length(axis) for axis in axes]
    return np.resize(ratios, shape)


def _respanned(frame: Frame, block: Array, factors: Axis) -> Array:
    """Spreads cell centres, which are in shares of the picture, over fewer cells."""
    result = top_left(block, factors)
    for at in _spatial(factors):
        old, new = factors[at].old, factors[at].new
        step = np.abs(np.diff(block, axis=at)).max()
        if step == 0:
            continue
        extent = 2 if block.min() < -0.4 and step * old > 1.5 else 1
        if np.isclose(step * old, extent, rtol=1e-3):
            stretch = old / new
        elif np.isclose(step * (old - 1), extent, rtol=1e-3) and new > 1:
            stretch = (old - 1) / (new - 1)
        elif abs(step * old - extent) <= step:  # strides that do not divide the side
            stretch = frame.shrinkage(factors[at].kind)
        else:
            raise FixedSizeError("uses a grid whose unit is unclear")
        moves = np.ptp(block, axis=at, keepdims=True) > 0
        moves = moves[tuple(slice(length) for length in result.shape)]
        result = np.where(moves, (result + extent - 1) * stretch + 1 - extent, result)
    return result


def _centres(block: Array, factors: Axis) -> dict[str, Array]:
    """The middle of each of the block's cells along x and y, in shares of the picture."""
    numbers = np.indices(block.shape)
    return {factors[at].kind: (numbers[at] + 0.5) / block.shape[at] for at in _spatial(factors)}


def _edge_mask(block: Array, factors: Axis) -> Array:
    """RT-DETR's mask, which is 0 for the cells at the very edge of the picture."""
    inside = [np.abs(centres - 0.5) < 0.5 - EDGE for centres in _centres(block, factors).values()]
    return np.asarray(np.all([np.ones(block.shape), *inside], axis=0), float)


def _are_query_anchors(block: Array, factors: Axis) -> bool:
    if [factor.kind for factor in factors] != ["y", "x", "fixed"] or block.shape[-1] != 4:
        return False
    same = tuple(replace(factor, new=factor.old) for factor in factors)
    return np.allclose(_query_anchors(block.max(), block, same), block, atol=1e-2)


def _query_anchors(masked: float, block: Array, factors: Axis) -> Array:
    """RT-DETR's anchors: the logits of each cell's centre, and of a size in shares of the
    picture."""
    anchors = top_left(block, factors).copy()
    anchors[..., 2:] = block[block.shape[0] // 2, block.shape[1] // 2, 2:]
    for direction, centres in _centres(anchors, factors).items():
        anchors[..., "xy".index(direction)] = np.log(centres / (1 - centres))[..., 0]
    return np.where(_edge_mask(anchors, factors), anchors, masked)


def _embedding(block: Array, factors: Axis) -> Array:
    across = _spatial(factors)
    if not across:
        return block  # a class token's
    moves = [np.ptp(block, axis=at, keepdims=True).max(tuple(across)) > 1e-6 for at in across]
    is_learnt = (moves[0] & moves[1]).any()
    for at in across:
        lines = np.moveaxis(block, at, -1)
        lines = _interpolated(lines, factors[at]) if is_learnt else _waves(lines, factors[at])
        block = np.moveaxis(lines, -1, at)
    return block


def _interpolated(lines: Array, factor: Factor) -> Array:
    """Bicubic and antialiased, as timm resizes a learnt embedding."""
    identity = Image.fromarray(np.eye(factor.old, dtype=np.float32))
    weights = identity.resize((factor.new, factor.old), Image.Resampling.BICUBIC)
    return np.asarray(lines @ np.asarray(weights))


def _waves(lines: Array, factor: Factor) -> Array:
    """Recomputes a sine and cosine position embedding. Its fastest wave must advance by one radian
    for each cell or, as in DETR, by one full turn across the picture."""
    before, middle, after = lines[..., :-2], lines[..., 1:-1], lines[..., 2:]
    energy = np.maximum((middle**2).sum(-1, keepdims=True), 1e-30)
    cosine = ((before + after) * middle).sum(-1, keepdims=True) / energy / 2
    if factor.old < 5 or np.abs(before + after - 2 * cosine * middle).max() > 1e-3:
        raise FixedSizeError("adds a position embedding that follows no known rule")
    fastest = np.arccos(cosine[np.ptp(lines, axis=-1, keepdims=True) > 0.5].min(initial=1))
    if np.isclose(fastest, 1, rtol=1e-3):
        return lines[..., : factor.new]
    # The angles are read from the pairs of a sine and a cosine, counted from the first cell.
    rate = np.arccos(np.clip(cosine, -1, 1))
    if not np.isclose(fastest * factor.old, 2 * np.pi, rtol=1e-3):
        raise FixedSizeError("adds a position embedding that follows no known rule")
    cells, stretch = np.arange(1, factor.old + 1), factor.old / factor.new
    is_sine = np.abs(lines - np.sin(rate * cells)).max(-1, keepdims=True) < 0.02
    is_cosine = np.abs(lines - np.cos(rate * cells)).max(-1, keepdims=True) < 0.02
    is_level = np.ptp(lines, axis=-1, keepdims=True) < 1e-6
    if not (is_sine | is_cosine | is_level).all():
        raise FixedSizeError("adds a position embedding that follows no known rule")
    angles = rate * cells[: factor.new] * stretch
    waves = np.where(is_sine, np.sin(angles), np.cos(angles))
    return np.where(is_level, lines[..., : factor.new], waves)
