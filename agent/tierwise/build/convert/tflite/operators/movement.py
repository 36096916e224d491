"""Operators that move, pick or repeat elements, and those that make shapes."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tierwise.build.convert.tflite.flatbuffer import Operator, Tensor, UnsupportedError
from tierwise.build.convert.tflite.graph import TO_NHWC, Graph, Value

TO_THE_END = 2**31 - 1
REFLECT = 0


def _reshaped(graph: Graph, source: Tensor, shape: Sequence[int]) -> Value:
    before = graph.shape(source)
    if tuple(shape) == before:
        return graph.value(source)
    is_pooled = len(before) == 4 and before[1:3] == (1, 1)  # the same in both layouts
    name = graph.value(source).name if is_pooled else graph.plain(source)
    return Value(graph.reshaped(name, shape, _likely_free_axis(before, shape)))


def _likely_free_axis(before: Sequence[int], after: Sequence[int]) -> int | None:
    """Guesses which axis of a reshape depends on the picture's size, so that it can be written as
    -1. Any single axis is correct at this size. If axes are merged, the merged axis is chosen."""
    changed = [axis for axis, side in enumerate(after) if side != [*before, *after][axis]]
    if changed and len(after) < len(before):
        return changed[0]
    return int(np.argmax(after)) if after else None


def reshape(graph: Graph, operator: Operator) -> Value:
    source, *given = operator.inputs
    if given and len(graph.shape(given[0])) == 1:
        shape = graph.integers(given[0])
    else:
        sides = operator.options.newShape
        shape = [] if sides is None else [int(side) for side in sides if side]
    rest = math.prod(graph.shape(source)) // abs(math.prod(shape))
    return _reshaped(graph, source, [rest if side < 0 else side for side in shape])


def squeeze(graph: Graph, operator: Operator) -> Value:
    shape = graph.shape(operator.inputs[0])
    listed = getattr(operator.options, "squeezeDims", None)
    axes = {int(axis) % len(shape) for axis in (() if listed is None else listed)}
    kept = [s for axis, s in enumerate(shape) if (axis not in axes if axes else s != 1)]
    return _reshaped(graph, operator.inputs[0], kept)


def expand_dims(graph: Graph, operator: Operator) -> Value:
    source, axis = operator.inputs
    return Value(graph.add("Unsqueeze", graph.plain(source), graph.integers(axis)))


def transpose(graph: Graph, operator: Operator) -> Value:
    source, given = operator.inputs
    x, rank = graph.value(source), len(graph.shape(source))
    order = tuple(x.axis(axis, rank) for axis in graph.integers(given))
    if order in (tuple(range(rank)), TO_NHWC):  # only the name of the layout changes
        return Value(x.name, order == TO_NHWC)
    return Value(graph.add("Transpose", x.name, perm=order))


def concatenation(graph: Graph, operator: Operator) -> Value:
    parts, is_nchw = graph.alike(operator.inputs)
    axis = Value("", is_nchw).axis(operator.options.axis, len(graph.sides(parts[0])))
    return Value(graph.add("Concat", *parts, axis=axis), is_nchw)


def pack(graph: Graph, operator: Operator) -> Value:
    axis = operator.options.axis
    parts = [graph.add("Unsqueeze", graph.plain(tensor), [axis]) for tensor in operator.inputs]
    return Value(graph.add("Concat", *parts, axis=axis))


def unpack(graph: Graph, operator: Operator) -> list[Value]:
    source, axis = graph.plain(operator.inputs[0]), operator.options.axis
    indices = range(len(operator.outputs))
    return [Value(graph.add("Gather", source, np.array(i, np.int64), axis=axis)) for i in indices]


def pad(graph: Graph, operator: Operator) -> Value:
    source, amounts, *fill = operator.inputs
    x = graph.value(source)
    before, after = zip(*x.ordered(graph.known(amounts).tolist()), strict=True)
    if operator.kind != "MIRROR_PAD":
        value = [graph.reshaped(graph.plain(tensor), []) for tensor in fill]
        return Value(graph.add("Pad", x.name, before + after, *value), x.is_nchw)
    if operator.options.mode == REFLECT:
        return Value(graph.add("Pad", x.name, before + after, mode="reflect"), x.is_nchw)
    name = x.name
    for axis, side in enumerate(graph.sides(name)):
        if before[axis] or after[axis]:
            indices = np.pad(np.arange(side), (before[axis], after[axis]), "symmetric")
            name = graph.add("Gather", name, indices.tolist(), axis=axis)
    return Value(name, x.is_nchw)


def _sliced(graph: Graph, x: Value, cuts: dict[int, slice]) -> Value:
    """`cuts` is keyed by TFLite's axes. An axis that is kept whole is left out of the Slice, so
    that it can have any length."""
    sides = graph.sides(x.name)
    rows = []
    for given, cut in cuts.items():
        axis = x.axis(given, len(sides))
        start, stop, step = cut.indices(sides[axis])
        if (start, stop, step) != (0, sides[axis], 1):
            rows.append((start, -TO_THE_END if stop < 0 else stop, axis, step))
    return Value(graph.add("Slice", x.name, *zip(*rows, strict=True)), x.is_nchw) if rows else x


def plain_slice(graph: Graph, operator: Operator) -> Value:
    source, starts, sizes = operator.inputs
    pairs = zip(graph.integers(starts), graph.integers(sizes), strict=True)
    cuts = [slice(start, None if size < 0 else start + size) for start, size in pairs]
    return _sliced(graph, graph.value(source), dict(enumerate(cuts)))


def strided_slice(graph: Graph, operator: Operator) -> Value:
    source, options = operator.inputs[0], operator.options
    shape = graph.shape(source)
    index: list[Any] = []
    rows = zip(*map(graph.integers, operator.inputs[1:]), strict=True)
    for position, (start, stop, step) in enumerate(rows):
        bit = 1 << position
        first = None if options.beginMask & bit else start
        last = None if options.endMask & bit else stop + start * options.offset
        if options.ellipsisMask & bit:
            index.append(...)
        elif options.newAxisMask & bit:
            index.append(None)
        else:
            index.append((first or 0) if options.shrinkAxisMask & bit else slice(first, last, step))
    wanted = np.broadcast_to(0, shape)[tuple(index)].shape
    picks = [item for item in index if item is not None]
    if ... in picks:
        at = picks.index(...)
        picks[at : at + 1] = [slice(None)] * (len(shape) - len(picks) + 1)
    cuts = {a: p if isinstance(p, slice) else slice(p, p + 1 or None) for a, p in enumerate(picks)}
    if all(item is ... or isinstance(item, slice) for item in index):
        return _sliced(graph, graph.value(source), cuts)
    return Value(graph.reshaped(_sliced(graph, Value(graph.plain(source)), cuts).name, wanted))


def split(graph: Graph, operator: Operator) -> list[Value]:
    """Splits with Slice nodes, because the WebGL backend has no Split at this opset."""
    if operator.kind == "SPLIT":
        along, source = operator.inputs
        axis, count = graph.integers(along)[0], len(operator.outputs)
        sizes = [graph.shape(source)[axis] // count] * count
    else:
        source, given, along = operator.inputs
        axis, sizes = graph.integers(along)[0], graph.integers(given)
        sizes = [graph.shape(source)[axis] - sum(sizes) - 1 if s < 0 else s for s in sizes]
    ends = zip(np.cumsum(sizes).tolist(), sizes, strict=True)
    return [_sliced(graph, graph.value(source), {axis: slice(e - s, e)}) for e, s in ends]


def reverse(graph: Graph, operator: Operator) -> Value:
    source, axes = operator.inputs
    cuts = dict.fromkeys(graph.integers(axes), slice(None, None, -1))
    return _sliced(graph, graph.value(source), cuts)


def gather(graph: Graph, operator: Operator) -> Value:
    source, indices = map(graph.plain, operator.inputs)
    sides = graph.sides(source)
    axis = getattr(operator.options, "axis", 0) % len(sides)
    batch = getattr(operator.options, "batchDims", 0)
    batch += len(graph.sides(indices)) if batch < 0 else 0
    if math.prod(sides[:batch]) != 1:
        raise UnsupportedError("over a batch of several")
    indices = graph.reshaped(indices, graph.sides(indices)[batch:])
    return Value(graph.add("Gather", source, indices, axis=axis))


def gather_nd(graph: Graph, operator: Operator) -> Value:
    source, indices = map(graph.plain, operator.inputs)
    return Value(graph.add("GatherND", source, graph.cast(indices, "int64")))


def tile(graph: Graph, operator: Operator) -> Value:
    source, repeats = operator.inputs
    x = graph.value(source)
    return Value(graph.add("Tile", x.name, x.ordered(graph.integers(repeats))), x.is_nchw)


def broadcast_to(graph: Graph, operator: Operator) -> Value:
    source, shape = operator.inputs[:: -1 if operator.kind == "FILL" else 1]
    return Value(graph.add("Expand", graph.plain(source), graph.integers(shape)))


def blocks(kind: str, graph: Graph, operator: Operator) -> Value:
    source = graph.nchw(operator.inputs[0])
    return Value(graph.add(kind, source, blocksize=operator.options.blockSize), True)


def _block_and_margins(graph: Graph, operator: Operator) -> tuple[list[int], list[int]]:
    block, margins = map(graph.integers, operator.inputs[1:])
    if len(block) != 2 or len(graph.shape(operator.inputs[0])) != 4:
        raise UnsupportedError("on anything but a picture's two sides")
    return block, margins


def space_to_batch(graph: Graph, operator: Operator) -> Value:
    """Older exporters write a dilated convolution with this operator and `batch_to_space`."""
    (down, across), (top, bottom, left, right) = _block_and_margins(graph, operator)
    padded = graph.add(
        "Pad", graph.nchw(operator.inputs[0]), [0, 0, top, left, 0, 0, bottom, right]
    )
    batch, channels, height, width = graph.sides(padded)
    height, width = height // down, width // across
    cells = graph.reshaped(padded, [batch, channels, height, down, width, across])
    moved = graph.add("Transpose", cells, perm=[3, 5, 0, 1, 2, 4])
    return Value(graph.reshaped(moved, [batch * down * across, channels, height, width]), True)


def batch_to_space(graph: Graph, operator: Operator) -> Value:
    (down, across), (top, bottom, left, right) = _block_and_margins(graph, operator)
    source = graph.nchw(operator.inputs[0])
    batch, channels, height, width = graph.sides(source)
    batch //= down * across
    cells = graph.reshaped(source, [down, across, batch, channels, height, width])
    moved = graph.add("Transpose", cells, perm=[2, 3, 4, 0, 5, 1])
    whole = Value(graph.reshaped(moved, [batch, channels, height * down, width * across]), True)
    return _sliced(graph, whole, {1: slice(top, -bottom or None), 2: slice(left, -right or None)})


def shape_of(graph: Graph, operator: Operator) -> Value:
    return Value(
        graph.constant(np.array(graph.shape(operator.inputs[0]), operator.outputs[0].type))
    )


def zeros_like(graph: Graph, operator: Operator) -> Value:
    return Value(graph.constant(np.zeros(graph.shape(operator.inputs[0]), np.float32)))


def number_range(graph: Graph, operator: Operator) -> Value:
    start, stop, step = (graph.known(tensor).item() for tensor in operator.inputs)
    return Value(graph.constant(np.arange(start, stop, step, dtype=operator.outputs[0].type)))


CONVERSIONS: dict[str, Any] = {
    "BATCH_TO_SPACE_ND": batch_to_space,
    "BROADCAST_TO": broadcast_to,
    "CONCATENATION": concatenation,
    "DEPTH_TO_SPACE": partial(blocks, "DepthToSpace"),
    "EXPAND_DIMS": expand_dims,
    "FILL": broadcast_to,
    "GATHER": gather,
    "GATHER_ND": gather_nd,
    "MIRROR_PAD": pad,
    "PACK": pack,
    "PAD": pad,
    "PADV2": pad,
    "RANGE": number_range,
    "RESHAPE": reshape,
    "REVERSE_V2": reverse,
    "SHAPE": shape_of,
    "SLICE": plain_slice,
    "SPACE_TO_BATCH_ND": space_to_batch,
    "SPACE_TO_DEPTH": partial(blocks, "SpaceToDepth"),
    "SPLIT": split,
    "SPLIT_V": split,
    "SQUEEZE": squeeze,
    "STRIDED_SLICE": strided_slice,
    "TILE": tile,
    "TRANSPOSE": transpose,
    "UNPACK": unpack,
    "ZEROS_LIKE": zeros_like,
}
