"""Reads a picture at places that the model itself computes."""

from collections.abc import Callable
from functools import partial, reduce
from itertools import product

from tierwise.compiler.read.elementwise import apply
from tierwise.compiler.read.movement import CHANNELS_LAST, reshape, take_along
from tierwise.compiler.read.node import Node, Value
from tierwise.compiler.tensors import Tensor, inverse


def _grid_sample(node: Node) -> Value:
    graph, x, grid = node.graph, node.tensor(), node.tensor(1)
    is_linear = node.attributes.get("mode", "linear") in ("linear", "bilinear")
    if len(x.shape) != 4 or not is_linear or node.attributes.get("padding_mode") == "reflection":
        raise node.refusal("but a bilinear one of a picture, with zeros or its border around it")
    (batch, channels, height, width), (_, rows, columns, _) = x.shape, grid.shape
    pixels = reshape(graph, x.permuted(CHANNELS_LAST), (batch, height * width, channels))
    places, compute = reshape(graph, grid, (batch, rows * columns, 2)), partial(apply, graph)
    across, down = (
        _neighbours(node, places[:, :, :1], width),
        _neighbours(node, places[:, :, 1:], height),
    )
    terms = []
    for (column, its_share), (row, rows_share) in product(across, down):
        index = compute("Add", compute("Mul", row, width), column)
        values = take_along(graph, pixels, 1, index.broadcast((batch, rows * columns, channels)))
        terms.append(compute("Mul", values, compute("Mul", its_share, rows_share)))
    samples = reduce(partial(compute, "Add"), terms)
    return reshape(graph, samples, (batch, rows, columns, channels)).permuted(
        inverse(CHANNELS_LAST)
    )


def _neighbours(node: Node, places: Tensor, length: int) -> list[tuple[Tensor, Tensor]]:
    """Along one axis, the two pixels around each place from -1 to 1, with their weights."""
    compute, middle = partial(apply, node.graph), (length - 1) / 2
    reach = middle if node.attributes.get("align_corners") else length / 2
    position = compute("Add", compute("Mul", places, reach), middle)
    before = compute("Floor", position)
    beyond = compute("Sub", position, before)
    neighbours = []
    for pixel, weight in (before, compute("Sub", 1, beyond)), (compute("Add", before, 1), beyond):
        within = compute("Min", compute("Max", pixel, 0), length - 1)
        if node.attributes.get("padding_mode", "zeros") == "zeros":
            neighbours.append((within, compute("Mul", weight, compute("Equal", within, pixel))))
        else:
            neighbours.append((within, weight))
    return neighbours


OPERATORS: dict[str, Callable[[Node], Value]] = {"GridSample": _grid_sample}
