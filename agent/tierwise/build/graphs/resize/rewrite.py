"""Follows a fixed-size graph from its input, and rewrites it for one smaller size."""

import math
from collections.abc import Iterator
from typing import get_args

import onnx
from onnx import helper, numpy_helper

from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.graphs.graph import HEAVY, PRODUCTS, ImageInput, copy_of, shape_of
from tierwise.build.graphs.resize.axes import (
    Factor,
    FixedSizeError,
    fixed,
    new_length,
    old_length,
    varies,
)
from tierwise.build.graphs.resize.check import check_decoding
from tierwise.build.graphs.resize.numbers import rewrite_numbers
from tierwise.build.graphs.resize.operators import RULES
from tierwise.build.graphs.resize.tables import AnchorUnit, Frame
from tierwise.build.graphs.resize.trace import Step, Trace
from tierwise.build.project import Size

LAYERS = {*HEAVY, *PRODUCTS}
# These operators may expand a single value over a whole grid.
SPREADING = {"Resize", "Expand"}
LOOKUPS = {"Gather", "GatherElements", "GatherND"}
MOVES = {"Reshape", "Flatten", "Squeeze", "Unsqueeze", "Transpose", "Cast", "Identity"}
# Shape inference reads the values of constants no larger than this.
SMALL_CONSTANT = 64
BOX_VALUES = 4


class Resizer:
    """`model` must have its constants folded. `locates` is true if its results are positions in the
    picture."""

    def __init__(self, model: onnx.ModelProto, image: ImageInput, locates: bool) -> None:
        assert image.width and image.height
        self.size = (image.width, image.height)
        self._model, self._image, self._locates = model, image, locates
        self.weights = {weight.name: weight for weight in model.graph.initializer}
        self._outline = _outline(model)
        graph = self._outline.graph
        values = (*graph.input, *graph.value_info, *graph.output)
        self._shapes = {v.name: shape_of(v) for v in values if v.type.tensor_type.HasField("shape")}
        self._shapes |= {name: tuple(weight.dims) for name, weight in self.weights.items()}
        self._head = _head(model.graph)

    def strides(self) -> Size:
        """The pixels in a cell of the coarsest grid that divides the picture."""
        self.edits(self.size)
        trace = self._follow(self.size, "pixels")[1]
        factors = {factor for axes in trace.axes.values() for axis in axes for factor in axis}
        x, y = (
            max(side // f.old for f in factors if f.kind == kind and side % f.old == 0)
            for kind, side in zip("xy", self.size, strict=True)
        )
        return x, y

    def edits(self, size: Size) -> onnx.ModelProto:
        """The graph for `size`, holding only the constants that changed."""
        if size[0] > self.size[0] or size[1] > self.size[1]:
            raise FixedSizeError("a graph is only ever made smaller than it was exported")
        try:
            return self._checked(size)
        except FixedSizeError:
            raise
        except Exception as error:  # a graph that no rule foresaw keeps its own size
            stop_if_machine_fault(error)
            raise FixedSizeError(f"its shapes could not be followed ({error!r:.200})") from None

    def _checked(self, size: Size) -> onnx.ModelProto:
        failures = []
        # A graph does not say what unit its anchors have, so each unit is tried until the check
        # passes.
        for unit in get_args(AnchorUnit):
            edited, trace = self._follow(size, unit)
            try:
                check_decoding(self._outline, edited, trace, self._head)
            except FixedSizeError as failure:
                failures.append(failure)
            else:
                return edited
        raise failures[0]

    def _follow(self, size: Size, unit: AnchorUnit) -> tuple[onnx.ModelProto, Trace]:
        frame = Frame(Factor(self.size[0], size[0], "x"), Factor(self.size[1], size[1], "y"))
        trace = Trace(frame, unit, self._shapes, self.weights)
        named = {"N": (), "C": fixed(self._image.channels), "H": (frame.y,), "W": (frame.x,)}
        trace.axes[self._image.name] = tuple(named[letter] for letter in self._image.layout)
        edited = copy_of(self._outline)
        for node in edited.graph.node:
            name = f"its {node.op_type} node {node.name or node.output[0]}"
            try:
                _visit(Step(node, trace), node.output[0] in self._head)
            except FixedSizeError as error:
                raise FixedSizeError(f"{name} {error}") from None
        for value in edited.graph.output if self._locates else ():
            count = math.prod(length or 1 for length in shape_of(value))
            if count >= BOX_VALUES and value.name not in {*trace.axes, *trace.placed}:
                raise FixedSizeError(
                    f"its output {value.name} is learnt from the whole picture at one size, "
                    "and is not read from a grid"
                )
        graph = edited.graph
        inputs = [value for value in graph.input if value.name not in self.weights]
        del graph.input[:], graph.value_info[:], graph.initializer[:]
        graph.input.extend(inputs)
        graph.initializer.extend(numpy_helper.from_array(v, k) for k, v in trace.made.items())
        for value in (*graph.input, *graph.output):
            pairs = zip(
                value.type.tensor_type.shape.dim, trace.axes.get(value.name, ()), strict=False
            )
            for dimension, axis in pairs:
                if varies(axis):
                    dimension.dim_value = new_length(axis)
        return edited, trace

    def with_weights(self, edited: onnx.ModelProto) -> onnx.ModelProto:
        model = copy_of(edited)
        used = {name for node in model.graph.node for name in _reads(node)}
        used |= {value.name for value in model.graph.output}
        model.graph.initializer.extend(w for name, w in self.weights.items() if name in used)
        return model


def _visit(step: Step, is_in_head: bool) -> None:
    node, trace = step.node, step.trace
    operator, inputs = node.op_type, list(_reads(node))
    is_lookup = operator in LOOKUPS and inputs[1] in trace.indices
    is_spreading = operator in SPREADING and step.is_constant(len(node.input) - 1)
    is_spreading &= inputs[0] in trace.features and None not in trace.shapes.get(inputs[0], (None,))
    if trace.axes.keys() & set(inputs) or is_spreading or (is_lookup and step.is_constant(0)):
        if operator not in RULES or node.domain not in ("", "ai.onnx"):
            raise FixedSizeError("is of a kind that cannot be resized")
        for index, axes in enumerate(RULES[operator](step)):
            if any(map(varies, axes)):
                _require_lengths([old_length(axis) for axis in axes], step.old_output(index))
                trace.axes[node.output[index]] = axes
    rewrite_numbers(step, is_in_head)
    carried = inputs[:1] if operator in LOOKUPS else () if operator in LAYERS else inputs
    for output in node.output:
        if operator in LAYERS or trace.features.intersection(inputs):
            trace.features.add(output)
        if trace.placed.intersection(inputs) or trace.indices.keys() & set(inputs):
            trace.placed.add(output)
        if axis := next((trace.indices[name] for name in carried if name in trace.indices), None):
            trace.indices.setdefault(output, axis)
        if operator in MOVES and inputs[0] in trace.sums:
            trace.sums[output] = trace.sums[inputs[0]]


def _require_lengths(followed: list[int], inferred: list[int]) -> None:
    """Every rule must reproduce the source's own shapes."""
    if followed != inferred:
        raise FixedSizeError(f"gives the shape {inferred}, where {followed} was expected")


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for attribute in node.attribute:
        for inner in attribute.g.node:
            yield from _reads(inner)


def _outline(model: onnx.ModelProto) -> onnx.ModelProto:
    """A light copy of the graph, with every shape inferred and its large weights left out."""
    source = model.graph
    small = [w for w in source.initializer if math.prod(w.dims) <= SMALL_CONSTANT]
    declared = [
        helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        for weight in source.initializer
        if math.prod(weight.dims) > SMALL_CONSTANT
    ]
    graph = helper.make_graph(
        source.node, source.name, [*source.input, *declared], source.output, small
    )
    outline = helper.make_model(
        graph, opset_imports=model.opset_import, ir_version=model.ir_version
    )
    outline.metadata_props.extend(model.metadata_props)
    return onnx.shape_inference.infer_shapes(outline, data_prop=True)


def _head(graph: onnx.GraphProto) -> set[str]:
    """The tensors that no layer depends on."""
    feeding: set[str] = set()
    for node in reversed(graph.node):
        if node.op_type in LAYERS or feeding.intersection(node.output):
            feeding.update(node.input)
    return {name for node in graph.node for name in node.output} - feeding
