"""Packs weights in the order in which kernels read them, and stores them as small as is exact."""

import numpy as np

from tierwise.compiler.operations import Apply, Formula, Graph, Operation
from tierwise.compiler.tensors import Array, Tensor

LANES = 4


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


def _factored(panels: Array) -> tuple[Array, Array]:
    """Bytes, and each channel's greatest common divisor. If the weights were ever rounded to 8
    bits, the product of the two is exact, even where a channel has since lost its largest."""
    within = (2, 3, 4)
    units = np.spacing(np.abs(panels).max(within, keepdims=True))
    whole = (panels / units).astype(np.int32)
    divisors = np.maximum(np.gcd.reduce(whole, within, keepdims=True), 1)
    return (whole // divisors).astype(np.int8), divisors.astype(np.float32) * units


def _stored(panels: Array) -> Formula:
    with np.errstate(all="ignore"):
        numbers, scales = _factored(panels)
        halves = panels.astype(np.float16)
    if 4 * scales.size < panels.size and np.array_equal(numbers * scales, panels):
        factors = (Tensor.of(part, is_weights=True) for part in (numbers, scales))
        return Apply("Mul", tuple(factor.broadcast(panels.shape) for factor in factors))
    is_half = np.array_equal(halves, panels) and np.isfinite(halves).all()
    return Tensor.of(halves if is_half else panels, is_weights=True)
