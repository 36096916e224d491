"""Operators that only move elements. Most become views, and the rest copies."""

from collections.abc import Callable, Sequence
from itertools import accumulate, pairwise

import numpy as np

from tierwise.compiler.operations import Graph
from tierwise.compiler.read.node import Node, Value, as_tensor
from tierwise.compiler.tensors import Shape, Tensor

CHANNELS_LAST = (0, 2, 3, 1)


def reshape(graph: Graph, x: Tensor, shape: Shape, order: Sequence[int] | None = None) -> Tensor:
    """If it takes a copy, the copy's axes lie in `order` where they can."""
    if x.can_reshape(shape):
        return x.reshaped(shape)
    result = Tensor.new(shape, order)
    result = result if result.can_reshape(x.shape) else Tensor.new(shape)
    graph.copy(x, result.reshaped(x.shape))
    return result


def with_last_axis_dense(graph: Graph, x: Tensor) -> Tensor:
    return x if x.strides[-1] == 1 or x.shape[-1] == 1 else graph.copy(x, Tensor.new(x.shape))


def _reshape(node: Node) -> Value:
    x, shape = node.tensor(), node.output_shape()
    is_a_shuffle = len(shape) == 4 and shape[-2:] == x.shape[-2:]
    return reshape(node.graph, x, shape, CHANNELS_LAST if is_a_shuffle else None)


def _transpose(node: Node) -> Value:
    x = node.tensor()
    return x.permuted(node.attributes.get("perm", range(len(x.shape))[::-1]))


def _expand(node: Node) -> Value:
    x = node.tensor()
    return x.broadcast(np.broadcast_shapes(x.shape, tuple(node.constant(1).tolist())))


def _tile(node: Node) -> Value:
    x, repeats = node.tensor(), node.constant(1).tolist()
    shape = [side for pair in zip(repeats, x.shape, strict=True) for side in pair]
    repeated = x.strided(shape, [step for stride in x.strides for step in (0, stride)])
    return reshape(node.graph, repeated, node.output_shape(), x.order)


def _slice(node: Node) -> Value:
    x, starts, ends = node.tensor(), node.setting("starts", 1), node.setting("ends", 2)
    axes = node.setting("axes", 3, range(len(starts)))
    steps = node.setting("steps", 4, [1] * len(starts))
    for axis, start, end, step in zip(axes, starts, ends, steps, strict=True):
        x = x.sliced(axis, slice(max(start, -x.shape[axis]), end, step))
    return x


def _split(node: Node) -> list[Value]:
    x, axis, count = node.tensor(), node.axis(0), len(node.proto.output)
    lengths = node.setting("split", 1, [-(-x.shape[axis] // count)] * count)
    return [x.sliced(axis, slice(*ends)) for ends in pairwise(accumulate(lengths, initial=0))]


def _concat(node: Node) -> Value:
    parts, axis = [node.value(i) for i in range(len(node.inputs))], node.axis(0)
    tensors = [part for part in parts if isinstance(part, Tensor)]
    order = max(tensors, key=lambda tensor: tensor.size).order
    shape = list(tensors[0].shape)
    shape[axis] = sum(part.shape[axis] for part in parts)
    result, start = Tensor.new(tuple(shape), order), 0
    for part in parts:
        if part.size:
            place = result.sliced(axis, slice(start, start + part.shape[axis]))
            node.graph.copy(as_tensor(part, order), place)
        start += part.shape[axis]
    return result


def _pad(node: Node) -> Value:
    x, pads, mode = node.tensor(), node.setting("pads", 1), node.attributes.get("mode", "constant")
    axes = [axis % len(x.shape) for axis in node.setting("axes", 3, range(len(x.shape)))]
    margins = [(0, 0)] * len(x.shape)
    for axis, before, after in zip(axes, pads[: len(axes)], pads[len(axes) :], strict=True):
        x = x.sliced(axis, slice(max(-before, 0), x.shape[axis] + min(after, 0)))
        margins[axis] = max(before, 0), max(after, 0)
    if mode == "constant":
        filler = np.ravel(node.setting("value", 2, 0))
        return _surrounded(node.graph, x, margins, float(filler[0]) if filler.size else 0.0)
    for axis, margin in enumerate(margins):
        if any(margin):
            x = take(node.graph, x, axis, np.pad(np.arange(x.shape[axis]), margin, mode))
    return x


def _surrounded(graph: Graph, x: Tensor, margins: list[tuple[int, int]], filler: float) -> Tensor:
    shape = tuple(side + sum(margin) for side, margin in zip(x.shape, margins, strict=True))
    inner = result = Tensor.new(shape, x.order)
    for axis, (before, _) in enumerate(margins):
        end = before + x.shape[axis]
        for border in (inner.sliced(axis, slice(before)), inner.sliced(axis, slice(end, None))):
            if border.size:
                graph.copy(filler, border)
        inner = inner.sliced(axis, slice(before, end))
    graph.copy(x, inner)
    return result


def take(graph: Graph, x: Tensor, axis: int, indices: Value) -> Tensor:
    """numpy's function of that name."""
    before, after, count = x.shape[:axis], x.shape[axis + 1 :], len(indices.shape)
    shape = (*before, *indices.shape, *after)
    strides = (*x.strides[:axis], *[0] * count, *x.strides[axis + 1 :])
    choices = x.strided((*shape, x.shape[axis]), (*strides, x.strides[axis]))
    chosen = as_tensor(indices)
    chosen = chosen.strided(shape, (*[0] * len(before), *chosen.strides, *[0] * len(after)))
    return graph.add(
        "lookup", (choices, chosen), Tensor.new(shape, x.order if count == 1 else None)
    )


def take_along(graph: Graph, x: Tensor, axis: int, indices: Tensor) -> Tensor:
    strides = [0 if other == axis else stride for other, stride in enumerate(x.strides)]
    choices = x.strided((*indices.shape, x.shape[axis]), (*strides, x.strides[axis]))
    return graph.add("lookup", (choices, indices), Tensor.new(indices.shape))


def _gather(node: Node) -> Value:
    x, axis, indices = node.tensor(), node.axis(0), node.value(1)
    if isinstance(indices, np.ndarray) and not indices.shape:
        return x.sliced(axis, indices.item())
    return take(node.graph, x, axis, indices)


def _scatter(node: Node) -> Value:
    """Only as PyTorch exports `x[..., 2:4] = y`, which the heads of YOLOv5 and YOLOX do."""
    x, indices = node.tensor(), node.constant(1)
    places = indices.reshape(-1, indices.shape[-1]) % x.shape[: indices.shape[-1]]
    first, sides = places[0], np.maximum(places[-1] - places[0] + 1, 0)
    is_a_box = np.array_equal(places, first + np.argwhere(np.ones(sides, bool)))
    if not is_a_box or node.attributes.get("reduction", "none") != "none":
        raise node.refusal("but to replace a slice")
    result = node.graph.copy(x, Tensor.new(x.shape, x.order))
    box = result[tuple(map(slice, first, first + sides))]
    node.graph.copy(reshape(node.graph, node.tensor(2), box.shape), box)
    return result


def _depth_to_space(node: Node) -> Value:
    x, side = node.tensor(), node.attributes["blocksize"]
    batch, channels, rows, columns = x.shape
    channels //= side**2
    if node.attributes.get("mode", "DCR") == "DCR":
        split = x.reshaped((batch, side, side, channels, rows, columns)).permuted(
            [0, 3, 4, 1, 5, 2]
        )
    else:
        split = x.reshaped((batch, channels, side, side, rows, columns)).permuted(
            [0, 1, 4, 2, 5, 3]
        )
    return reshape(node.graph, split, (batch, channels, rows * side, columns * side), CHANNELS_LAST)


def _space_to_depth(node: Node) -> Value:
    x, side = node.tensor(), node.attributes["blocksize"]
    batch, channels, rows, columns = x.shape
    split = x.reshaped((batch, channels, rows // side, side, columns // side, side))
    return reshape(
        node.graph, split.permuted([0, 3, 5, 1, 2, 4]), node.output_shape(), CHANNELS_LAST
    )


def _shape(node: Node) -> Value:
    part = slice(node.attributes.get("start"), node.attributes.get("end"))
    return np.array(node.value(0).shape[part], np.int64)


OPERATORS: dict[str, Callable[[Node], Value | list[Value]]] = {
    **dict.fromkeys(("Reshape", "Flatten", "Squeeze", "Unsqueeze"), _reshape),
    "Identity": lambda node: node.value(0),
    "Dropout": lambda node: [node.value(0), np.ones(node.value(0).shape, bool)],
    "Transpose": _transpose,
    "Expand": _expand,
    "Tile": _tile,
    "Slice": _slice,
    "Split": _split,
    "Concat": _concat,
    "Pad": _pad,
    "Gather": _gather,
    "GatherElements": lambda n: take_along(n.graph, n.tensor(), n.axis(0), n.tensor(1)),
    "ScatterND": _scatter,
    "DepthToSpace": _depth_to_space,
    "SpaceToDepth": _space_to_depth,
    "Shape": _shape,
    "Size": lambda node: np.array(node.value(0).size, np.int64),
}
