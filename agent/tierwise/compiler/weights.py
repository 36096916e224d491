"""Packs weights in the order in which kernels read them, and stores them as small as is exact."""

import numpy as np

from tierwise.compiler.operations import Apply, Formula, Graph, Operation
from tierwise.compiler.tensors import Array, Tensor

LANES = 4
LARGEST_INT8 = 127


def panel_width(channels: int, is_one_pixel: bool = False) -> int:
    """How many output channels a convolution computes at once."""
    vectors = -(-channels // LANES)
    if is_one_pixel:
        return LANES * -(-vectors // -(-vectors // 8))
    return LANES * (1 if vectors == 1 else 2 if vectors % 2 == 0 else 3)


def packed(graph: Graph, filters: Array, width: int) -> Tensor:
    """From [groups, outputs, inputs, rows, columns] to [groups, panels, rows, columns, inputs,
    width]."""
    groups, outputs, *rest = filters.shape
    padded = np.pad(filters.astype(np.float32), [(0, 0), (0, -outputs % width), *[(0, 0)] * 3])
    panels = padded.reshape(groups, -1, width, *rest).transpose(0, 1, 4, 5, 3, 2)
    widened = Tensor.new(panels.shape)
    graph.setup.append(Operation("map", (), widened, _stored(panels)))
    return widened


def in_int8(values: Array, channel_axes: tuple[int, ...]) -> tuple[Array, Array]:
    """Whole numbers, and each channel's scale. A scale has so few bits that their product is
    exact, and that rounding the product again finds the same two."""
    others = tuple(axis for axis in range(values.ndim) if axis not in channel_axes)
    mantissas, exponents = np.frexp(np.abs(values).max(others, keepdims=True) / LARGEST_INT8)
    scales = np.ldexp(np.round(mantissas * 2**12), exponents - 12).astype(np.float32)
    numbers = np.round(values / np.where(scales, scales, 1))
    return numbers.clip(-LARGEST_INT8, LARGEST_INT8).astype(np.int8), scales


def _stored(panels: Array) -> Formula:
    with np.errstate(all="ignore"):
        numbers, scales = in_int8(panels, channel_axes=(0, 1, 5))
        halves = panels.astype(np.float16)
    if 4 * scales.size < panels.size and np.array_equal(numbers * scales, panels):
        factors = (Tensor.of(part, is_weights=True) for part in (numbers, scales))
        return Apply("Mul", tuple(factor.broadcast(panels.shape) for factor in factors))
    is_half = np.array_equal(halves, panels) and np.isfinite(halves).all()
    return Tensor.of(halves if is_half else panels, is_weights=True)
