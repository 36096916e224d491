"""Checks that a resized graph still decodes its boxes correctly.

The check uses made-up features, so it works even if no sample shows an object. Both graphs decode
the same features, and the smaller graph gets the top left cells. Each output column must respond in
the same way, and each coordinate must still cover the picture, in the same unit.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import onnx
from onnx import helper

from tierwise.build.graphs.resize.axes import (
    Array,
    Axes,
    Axis,
    FixedSizeError,
    blockwise,
    old_length,
    top_left,
    varies,
)
from tierwise.build.graphs.resize.operators import CELLWISE
from tierwise.build.graphs.resize.tables import LARGEST_SHARE_SPAN, spans
from tierwise.build.graphs.resize.trace import Trace
from tierwise.native.runtime.cpu import CpuModel

BOX_COLUMNS = 4
# Half precision rounds a coordinate by this share.
TOLERANCE = 4e-3


def check_decoding(
    source: onnx.ModelProto, resized: onnx.ModelProto, trace: Trace, head: set[str]
) -> None:
    """`head` names the tensors after the last layers, where the decoding happens."""
    nodes = [n for n in source.graph.node if n.op_type in CELLWISE and n.output[0] in head]
    inner = {name for node in nodes for name in node.output}
    read = {name for node in nodes for name in node.input}
    leaving = {n for node in source.graph.node if node.output[0] not in inner for n in node.input}
    leaving |= {value.name for value in source.graph.output}
    ends = sorted(inner & leaving & trace.placed & trace.axes.keys())
    ends = [name for name in ends if name not in trace.indices]
    if not ends:
        return
    starts = _starts(nodes, ends, read - inner - trace.weights.keys() - {""})
    values = (*source.graph.input, *source.graph.value_info, *source.graph.output)
    kinds = {v.name: v.type.tensor_type.elem_type for v in values if v.name in starts}
    runs = [_part(model, trace, kinds, ends) for model in (source, resized)]
    random, answers = np.random.default_rng(0), []
    for spread in (0, 0.5):
        old = {
            name: random.uniform(0.5 - spread, 0.5 + spread, [n or 1 for n in trace.shapes[name]])
            for name in starts
        }
        old = {n: v.astype(helper.tensor_dtype_to_np_dtype(kinds[n])) for n, v in old.items()}
        new = {n: _cropped(v, trace.axes[n]) if n in trace.axes else v for n, v in old.items()}
        answers += [runs[0](old), runs[1](new)]
    shares = scaled = 0
    for name in ends:
        counts = _compare([answer[name].astype(float) for answer in answers], trace, name)
        shares, scaled = shares + counts[0], scaled + counts[1]
    if shares and scaled < BOX_COLUMNS and _has_shrunk(trace):
        raise FixedSizeError("its boxes would keep the anchor sizes of the larger picture")


def _compare(answers: Sequence[Array], trace: Trace, name: str) -> tuple[int, int]:
    """Compares one tensor between the graphs. Returns how many of its coordinates are in shares of
    the picture, and how many of its columns were scaled up for the smaller picture."""
    (old_level, new_level, old, new), axes = answers, trace.axes[name]
    before, after = spans(old_level, axes), spans(new_level, tuple(map(_settled, axes)))
    if before.shape != after.shape:
        raise FixedSizeError("its grid would have a single row or column")
    is_share = (np.abs(before) > 0.5) & (np.abs(before) <= LARGEST_SHARE_SPAN)
    if not np.allclose(after[is_share], before[is_share], rtol=0.1):
        raise FixedSizeError(f"the coordinates in {name} would not cover the picture")
    kept = spans(_cropped(old_level, axes), tuple(map(_settled, axes)))
    if not np.allclose(after[~is_share], kept[~is_share], rtol=0.02, atol=0.05):
        raise FixedSizeError(f"the coordinates in {name} would change their unit")
    across = tuple(at for at, axis in enumerate(axes) if varies(axis))
    expected, found = _cropped(old - old_level, axes), new - new_level
    slack = TOLERANCE * np.abs(new).max(across) + 1e-6
    ratios = (1.0, trace.frame.shrinkage("x"), trace.frame.shrinkage("y"))
    fits = [np.abs(found - ratio * expected).max(across) <= slack for ratio in ratios]
    if not np.any(fits, axis=0).all():
        raise FixedSizeError(f"{name} would be decoded differently from the source's")
    moved = np.abs(expected).max(across) > slack
    if is_share.any() and _has_shrunk(trace) and (fits[0] & moved).all():
        raise FixedSizeError("its boxes would keep the anchor sizes of the larger picture")
    return int(is_share.sum()), int((fits[1] | fits[2]).sum())


def _has_shrunk(trace: Trace) -> bool:
    return min(map(trace.frame.shrinkage, "xy")) > 1


def _settled(axis: Axis) -> Axis:
    """The axis as the smaller graph has it."""
    return tuple(replace(f, old=f.new, parts=tuple(map(_settled, f.parts))) for f in axis)


def _cropped(values: Array, axes: Axes) -> Array:
    return blockwise(values.reshape([old_length(axis) for axis in axes]), axes, top_left)


def _starts(nodes: Sequence[onnx.NodeProto], ends: Sequence[str], inputs: set[str]) -> list[str]:
    needed = set(ends)
    for node in reversed(nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
    return sorted(needed & inputs)


def _part(
    model: onnx.ModelProto, trace: Trace, starts: dict[str, int], ends: Sequence[str]
) -> CpuModel:
    needed, nodes = set(ends), []
    for node in reversed(model.graph.node):
        if needed.intersection(node.output) - starts.keys():
            needed.update(node.input)
            nodes.append(node)
    weights = trace.weights | {weight.name: weight for weight in model.graph.initializer}
    graph = helper.make_graph(
        nodes[::-1],
        "decoding",
        [helper.make_tensor_value_info(name, kind, None) for name, kind in starts.items()],
        [onnx.ValueInfoProto(name=name) for name in ends],
        [weight for name, weight in weights.items() if name in needed],
    )
    part = helper.make_model(graph, opset_imports=model.opset_import, ir_version=model.ir_version)
    return CpuModel(part.SerializeToString())
