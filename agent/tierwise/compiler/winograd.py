"""Rewrites 3 by 3 convolutions as Winograd's, wherever that should be quicker. A tile of 4 by 4
outputs then takes 36 multiplications for each pair of channels, in place of 144."""

from dataclasses import replace

import numpy as np

from tierwise.compiler.operations import (
    POINTWISE,
    WORK_OF_AN_ELEMENT,
    Graph,
    Operation,
    Window,
    with_leaves,
)
from tierwise.compiler.tensors import Tensor

# By the side of a tile, what takes a filter's row to the tile's basis.
FILTER_BASES = {
    2: np.array([[2, 0, 0], [1, 1, 1], [1, -1, 1], [0, 0, 2]]) / 2,
    4: np.array([[6, 0, 0], [-4, -4, -4], [-4, 4, -4], [1, 2, 4], [1, -2, 4], [0, 0, 24]]) / 24,
}
# Bringing a weight from main memory, in multiply-adds. It is set high, since larger weights also
# take more memory.
WORK_OF_A_WEIGHT = 10


def with_winograd(graph: Graph) -> Graph:
    result = replace(graph, setup=list(graph.setup), operations=[])
    for operation in graph.operations:
        if _is_plain_3_by_3(operation) and (side := _best_side(operation)):
            _add_tiled(result, operation, side)
        else:
            result.operations.append(operation)
    return result


def _is_plain_3_by_3(operation: Operation) -> bool:
    windows = [window[:3] for window in operation.settings if isinstance(window, Window)]
    is_one_picture = operation.output.shape[:-3] == (1, 1)
    return operation.kind == "convolve" and windows == [(3, 1, 1)] * 2 and is_one_picture


def _best_side(operation: Operation) -> int:
    return min((0, *FILTER_BASES), key=lambda side: _work(operation, side))


def _work(operation: Operation, side: int) -> int:
    """With tiles of this side, or with none."""
    (rows, columns, outputs), inputs = operation.output.shape[2:], operation.inputs[0].shape[-1]
    if not side:
        return inputs * outputs * ((3 * rows - 2) * (3 * columns - 2) + 9 * WORK_OF_A_WEIGHT)
    tiles = -(-rows // side) * -(-columns // side)
    products = inputs * outputs * (tiles + WORK_OF_A_WEIGHT)
    return (side + 2) ** 2 * (products + tiles * (inputs + outputs) * WORK_OF_AN_ELEMENT)


def _add_tiled(graph: Graph, operation: Operation, side: int) -> None:
    (x, weights), output = (t[0, 0] for t in operation.inputs), operation.output[0, 0]
    rows, columns, points = -(-output.shape[0] // side), -(-output.shape[1] // side), side + 2

    def new_tiles(channels: int) -> Tensor:
        return Tensor.new((rows, columns, points, points, channels), order=(2, 3, 0, 1, 4))

    def by_point(tiles: Tensor) -> Tensor:
        return tiles.reshaped((1, rows * columns, points**2, tiles.shape[-1])).permuted(
            [2, 0, 1, 3]
        )

    befores = (window.before for window in operation.settings if isinstance(window, Window))
    windows = (Window(points, side, 1, before) for before in befores)
    tiles = graph.add("to_tiles", (x,), new_tiles(x.shape[-1]), *windows)
    products = new_tiles(output.shape[-1])
    filters = _filters_in_basis(graph, weights, side)
    graph.add("convolve", (by_point(tiles), filters), by_point(products), *POINTWISE)
    formula = with_leaves(operation.formula, lambda t: t[0, 0] if isinstance(t, Tensor) else t)
    graph.add("from_tiles", (products,), output, formula=formula)


def _filters_in_basis(graph: Graph, weights: Tensor, side: int) -> Tensor:
    """They are larger than the filters, so the device computes them, as one more matrix product."""
    panels, _, _, inputs, width = weights.shape
    basis = np.kron(FILTER_BASES[side], FILTER_BASES[side]).astype(np.float32)
    points = len(basis)
    result = Tensor.new((points, panels, 1, 1, inputs, width))
    factors = (
        Tensor.of(basis).broadcast((panels, 1, points, 9)),
        weights.reshaped((panels, 1, 1, 9, inputs, width)).permuted([0, 4, 1, 2, 3, 5]),
    )
    target = result.reshaped((points, panels, 1, inputs * width)).permuted([1, 2, 0, 3])
    # Right after the filters are unpacked, so that the next ones can take their memory.
    unpacking = [one.output.buffer for one in graph.setup].index(weights.buffer)
    graph.setup.insert(unpacking + 1, Operation("convolve", factors, target, settings=POINTWISE))
    return result
