"""Operators that work on each element alone, with broadcasting."""

from collections.abc import Callable
from functools import reduce
from inspect import signature
from math import pi, prod, sqrt

import numpy as np
from onnx import TensorProto

from tierwise.compiler.arithmetic import FUNCTIONS, INTERNAL
from tierwise.compiler.operations import Apply, Formula, Graph
from tierwise.compiler.read.node import FLOATS, Node, Value, as_tensor
from tierwise.compiler.tensors import Tensor

INTEGERS = (TensorProto.INT32, TensorProto.INT64)
HIGHEST_POWER = 4


def apply(graph: Graph, function: str, *arguments: Value | float) -> Tensor:
    """The result lies in memory as the largest of its tensors does."""
    values = [a if isinstance(a, Tensor) else np.asarray(a) for a in arguments]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    tensors = [value.broadcast(shape) for value in values if isinstance(value, Tensor)]
    order = max(tensors, key=_distinct_elements).order if tensors else None

    def leaf(value: Value) -> Formula:
        if isinstance(value, Tensor):
            return value.broadcast(shape)
        if value.size == 1:
            return float(value.item())
        full_rank = value.reshape((1,) * (len(shape) - value.ndim) + value.shape)
        return as_tensor(full_rank, order).broadcast(shape)

    return graph.copy(Apply(function, tuple(map(leaf, values))), Tensor.new(shape, order))


def _distinct_elements(tensor: Tensor) -> int:
    return prod(side for side, stride in zip(tensor.shape, tensor.strides, strict=True) if stride)


def _function(node: Node) -> Value:
    name, inputs = node.proto.op_type, map(node.value, range(len(node.inputs)))
    parameters = signature(FUNCTIONS[name]).parameters.values()
    attributes = [
        node.attributes.get(p.name, p.default) for p in parameters if p.default != p.empty
    ]
    return apply(node.graph, name, *inputs, *attributes)


def _of_many(function: str) -> Callable[[Node], Value]:
    def read(node: Node) -> Value:
        inputs = map(node.value, range(len(node.inputs)))
        return reduce(lambda a, b: apply(node.graph, function, a, b), inputs)

    return read


def _divide(node: Node) -> Value:
    quotient = _function(node)
    return quotient if _is_float(node) else apply(node.graph, "Trunc", quotient)


def _modulo(node: Node) -> Value:
    graph, a, b = node.graph, node.value(0), node.value(1)
    if _is_float(node):
        raise node.refusal("of floats")
    times = apply(
        graph, "Trunc" if node.attributes.get("fmod") else "Floor", apply(graph, "Div", a, b)
    )
    return apply(graph, "Sub", a, apply(graph, "Mul", times, b))


def _is_float(node: Node) -> bool:
    if node.type not in (*FLOATS, *INTEGERS):
        raise node.refusal(f"of {TensorProto.DataType.Name(node.type).lower()}")
    return node.type in FLOATS


def _cast(node: Node) -> Value:
    """As on onnxruntime's CPU provider, fp16 is computed as fp32."""
    if node.type == TensorProto.BOOL:
        return apply(node.graph, "Not", apply(node.graph, "Not", node.value(0)))
    return node.value(0) if _is_float(node) else apply(node.graph, "Trunc", node.value(0))


def _clip(node: Node) -> Value:
    result = node.value(0)
    for position, (name, function) in enumerate((("min", "Max"), ("max", "Min")), 1):
        limit = node.attributes.get(name, node.given(position))
        result = result if limit is None else apply(node.graph, function, result, limit)
    return result


def _power(node: Node) -> Value:
    x, exponents = node.value(0), node.constant(1)
    exponent = exponents.item() if exponents.size == 1 else 0
    if exponent == 0.5:
        return apply(node.graph, "Sqrt", x)
    if exponent % 1:
        scaled = apply(node.graph, "Mul", apply(node.graph, "Log", x), exponent)
        return apply(node.graph, "Exp", scaled)
    if exponent not in range(1, HIGHEST_POWER + 1):
        raise node.refusal(f"but to one power, which is a fraction or 1 to {HIGHEST_POWER}")
    return reduce(lambda a, b: apply(node.graph, "Mul", a, b), [x] * int(exponent))


def _gelu(node: Node) -> Value:
    graph, x = node.graph, node.value(0)
    if node.attributes.get("approximate") == "tanh":
        bend = apply(graph, "Add", apply(graph, "Mul", apply(graph, "Mul", x, x), 0.044715), 1)
        step = apply(graph, "Tanh", apply(graph, "Mul", apply(graph, "Mul", bend, x), sqrt(2 / pi)))
    else:
        step = apply(graph, "Erf", apply(graph, "Mul", x, sqrt(0.5)))
    return apply(graph, "Mul", apply(graph, "Mul", x, 0.5), apply(graph, "Add", step, 1))


def _batch_norm(node: Node) -> Value:
    x = node.value(0)
    per_channel = (-1, *[1] * (len(x.shape) - 2))
    scale, bias, mean, variance = (
        node.constant(i).astype(float).reshape(per_channel) for i in range(1, 5)
    )
    gain = scale / np.sqrt(variance + node.attributes.get("epsilon", 1e-5))
    return apply(node.graph, "Add", apply(node.graph, "Mul", x, gain), bias - mean * gain)


OPERATORS: dict[str, Callable[[Node], Value]] = {
    **dict.fromkeys(FUNCTIONS.keys() - INTERNAL, _function),
    "Max": _of_many("Max"),
    "Min": _of_many("Min"),
    "Sum": _of_many("Add"),
    "Div": _divide,
    "Mod": _modulo,
    "Cast": _cast,
    "Clip": _clip,
    "Pow": _power,
    "Gelu": _gelu,
    "BatchNormalization": _batch_norm,
}
