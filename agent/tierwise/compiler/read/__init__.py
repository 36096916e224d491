"""Reads an ONNX model into operations. Whatever does not depend on its inputs is computed here."""

from collections.abc import Callable, Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
import onnx
from onnx import AttributeProto, TensorProto, helper, numpy_helper

from tierwise.compiler.operations import Apply, Formula, Graph, UnsupportedError
from tierwise.compiler.read import elementwise, layers, movement, reductions, resize, sampling
from tierwise.compiler.read.node import FLOATS, Node, Value, as_tensor
from tierwise.compiler.read.pruning import prune
from tierwise.compiler.tensors import Array, Shape, Tensor

OPERATORS: dict[str, Callable[[Node], Value | list[Value]]] = {
    **elementwise.OPERATORS,
    **layers.OPERATORS,
    **movement.OPERATORS,
    **reductions.OPERATORS,
    **resize.OPERATORS,
    **sampling.OPERATORS,
}
RANDOM = ("Random", "Bernoulli", "Multinomial")
INPUT_TYPES: dict[int, str] = {TensorProto.FLOAT: "float32", TensorProto.UINT8: "uint8"}
OUTPUT_TYPES: dict[int, str] = {
    TensorProto.FLOAT: "float32",
    TensorProto.INT32: "int32",
    TensorProto.INT64: "int64",
}
# Before it, broadcasting had other rules.
OLDEST_OPSET = 7


def read_model(
    model: onnx.ModelProto, shapes: Mapping[str, Shape], outputs: Collection[str] | None
) -> Graph:
    opset = next(one.version for one in model.opset_import if one.domain in ("", "ai.onnx"))
    if opset < OLDEST_OPSET:
        raise UnsupportedError(f"the compiler reads no opset before {OLDEST_OPSET}")
    graph, types = Graph(), _element_types(model)
    wanted = [out.name for out in model.graph.output if outputs is None or out.name in outputs]
    values: dict[str, Value] = {w.name: numpy_helper.to_array(w) for w in model.graph.initializer}
    for name, shape in shapes.items():
        values[name] = _input(graph, name, shape, types[name])

    def node_of(proto: onnx.NodeProto, **given: Value) -> Node:
        inputs = [given.get(name, values.get(name)) for name in proto.input]
        attributes = {one.name: _attribute(one) for one in proto.attribute}
        return Node(graph, proto, opset, inputs, types.get(proto.output[0], 0), attributes)

    def activate(proto: onnx.NodeProto, x: Array) -> Array:
        return np.asarray(_outputs(node_of(proto, **{proto.input[0]: x}))[0])

    nodes = deepcopy(_needed(model.graph.node, wanted))
    prune(nodes, wanted, values, activate)
    for proto in nodes:
        values.update(zip(proto.output, _outputs(node_of(proto)), strict=False))
    for name in wanted:
        _output(graph, name, values[name], types[name])
    return graph


def _output(graph: Graph, name: str, value: Value, element: int) -> None:
    if element not in OUTPUT_TYPES:
        kinds = ", ".join(OUTPUT_TYPES.values())
        raise UnsupportedError(f'the output "{name}" has none of the types {kinds}')
    if not value.size:
        raise UnsupportedError(f'the output "{name}" is empty')
    result, dtype = as_tensor(value), OUTPUT_TYPES[element]
    # Kernels store words of four bytes. An int64 is an int32, and then a word of its sign.
    as_int = Apply("Int32", (result,))
    words: list[Formula] = [result] if dtype == "float32" else [as_int]
    words += [Apply("SignOfInt32", (as_int,))] * (dtype == "int64")
    stored = Tensor.new((*result.shape, len(words)))
    for place, word in enumerate(words):
        graph.copy(word, stored.sliced(-1, place))
    graph.outputs[name], graph.output_types[name] = stored.sliced(-1, 0), dtype


def _input(graph: Graph, name: str, shape: Shape, element: int) -> Tensor:
    if element not in INPUT_TYPES:
        raise UnsupportedError(
            f'the compiler takes float32 or uint8, and the input "{name}" is not'
        )
    given = graph.inputs[name] = Tensor.new(shape, dtype=INPUT_TYPES[element])
    if element in FLOATS:
        return given
    # Only neighbouring bytes can be widened, so no other operation may take this one in.
    floats = Tensor.new((given.size + 1,))[: given.size]
    return graph.copy(given.reshaped(floats.shape), floats).reshaped(shape)


def _outputs(node: Node) -> Sequence[Value]:
    name, is_standard = node.proto.op_type, node.proto.domain in ("", "ai.onnx")
    has_subgraph = any(one.type == AttributeProto.GRAPH for one in node.proto.attribute)
    constants = [value for value in node.inputs if not isinstance(value, Tensor)]
    if name == "Constant" and "value" in node.attributes:
        return [node.attributes["value"]]
    is_pure = is_standard and not (has_subgraph or name.startswith(RANDOM))
    if is_pure and len(constants) == len(node.inputs):
        return node.evaluate(constants)
    if not is_standard or name not in OPERATORS:
        raise UnsupportedError(f"the compiler has no {name}")
    found = OPERATORS[name](node)
    results = found if isinstance(found, list) else [found]
    if any(node.proto.output[len(results) :]):
        raise node.refusal("with that many outputs")
    return [
        np.zeros(r.shape, np.float32) if isinstance(r, Tensor) and not r.size else r
        for r in results
    ]


def _needed(nodes: Sequence[onnx.NodeProto], outputs: Collection[str]) -> list[onnx.NodeProto]:
    names, needed = set(outputs), []
    for node in reversed(nodes):
        if names.intersection(node.output):
            names.update(filter(None, node.input))
            needed.append(node)
    return needed[::-1]


def _element_types(model: onnx.ModelProto) -> dict[str, int]:
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    return {value.name: value.type.tensor_type.elem_type for value in values}


def _attribute(attribute: AttributeProto) -> Any:
    value = helper.get_attribute_value(attribute)
    if isinstance(value, TensorProto):
        return numpy_helper.to_array(value)
    return value.decode() if isinstance(value, bytes) else value
