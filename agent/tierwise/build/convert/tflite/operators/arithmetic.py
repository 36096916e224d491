"""Operators that work on each element, or along an axis."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from tierwise.build.convert.tflite.flatbuffer import Operator, UnsupportedError
from tierwise.build.convert.tflite.graph import Graph, Value

SAME_IN_ONNX = {
    "ABS": "Abs",
    "ADD": "Add",
    "ADD_N": "Sum",
    "CEIL": "Ceil",
    "COS": "Cos",
    "DIV": "Div",
    "ELU": "Elu",
    "EQUAL": "Equal",
    "EXP": "Exp",
    "FLOOR": "Floor",
    "GREATER": "Greater",
    "GREATER_EQUAL": "GreaterOrEqual",
    "LESS": "Less",
    "LESS_EQUAL": "LessOrEqual",
    "LOG": "Log",
    "LOGICAL_AND": "And",
    "LOGICAL_NOT": "Not",
    "LOGICAL_OR": "Or",
    "LOGISTIC": "Sigmoid",
    "MAXIMUM": "Max",
    "MINIMUM": "Min",
    "MUL": "Mul",
    "NEG": "Neg",
    "POW": "Pow",
    "PRELU": "PRelu",
    "RELU": "Relu",
    "ROUND": "Round",
    "SELECT_V2": "Where",
    "SIGN": "Sign",
    "SIN": "Sin",
    "SQRT": "Sqrt",
    "SUB": "Sub",
    "TANH": "Tanh",
}
REDUCTIONS = {
    "MEAN": "ReduceMean",
    "REDUCE_MAX": "ReduceMax",
    "REDUCE_MIN": "ReduceMin",
    "REDUCE_PROD": "ReduceProd",
    "SUM": "ReduceSum",
}
FUSED_ACTIVATIONS = {1: "RELU", 2: "RELU_N1_TO_1", 3: "RELU6"}


def _square(graph: Graph, x: str) -> str:
    return graph.add("Mul", x, x)


def _floor_div(graph: Graph, x: str, y: str) -> str:
    if graph.dtype(x).kind == "f":
        return graph.add("Floor", graph.add("Div", x, y))
    return graph.add("Div", graph.add("Sub", x, graph.add("Mod", x, y)), y)


def _floor_mod(graph: Graph, x: str, y: str) -> str:
    return graph.add("Sub", x, graph.add("Mul", _floor_div(graph, x, y), y))


def _node(kind: str, graph: Graph, *operands: str) -> str:
    return graph.add(kind, *operands)


FORMULAS: dict[str, Callable[..., str]] = {
    **{name: partial(_node, kind) for name, kind in SAME_IN_ONNX.items()},
    # `Graph.put` gives each of these its output's type.
    **dict.fromkeys(("CAST", "DENSIFY", "DEQUANTIZE", "QUANTIZE"), lambda _, x: x),
    "FLOOR_DIV": _floor_div,
    "FLOOR_MOD": _floor_mod,
    "HARD_SWISH": lambda g, x: g.add("Mul", x, g.add("HardSigmoid", x, alpha=1 / 6, beta=0.5)),
    "NOT_EQUAL": lambda g, x, y: g.add("Not", g.add("Equal", x, y)),
    "RELU6": lambda g, x: g.add("Clip", x, 0.0, 6.0),
    "RELU_0_TO_1": lambda g, x: g.add("Clip", x, 0.0, 1.0),
    "RELU_N1_TO_1": lambda g, x: g.add("Clip", x, -1.0, 1.0),
    "RSQRT": lambda g, x: g.add("Div", 1.0, g.add("Sqrt", x)),
    "SQUARE": _square,
    "SQUARED_DIFFERENCE": lambda g, x, y: _square(g, g.add("Sub", x, y)),
}


def with_fused_activation(graph: Graph, operator: Operator, value: Value) -> Value:
    code = getattr(operator.options, "fusedActivationFunction", 0)
    if not code:
        return value
    if code not in FUSED_ACTIVATIONS:
        raise UnsupportedError(f"with fused activation {code}")
    return Value(FORMULAS[FUSED_ACTIVATIONS[code]](graph, value.name), value.is_nchw)


def elementwise(graph: Graph, operator: Operator) -> Value:
    operands, is_nchw = graph.alike(operator.inputs)
    return Value(FORMULAS[operator.kind](graph, *operands), is_nchw)


def select(graph: Graph, operator: Operator) -> Value:
    """Unlike in SELECT_V2, a condition with fewer axes applies along the first axis."""
    condition, chosen, other = map(graph.plain, operator.inputs)
    sides = graph.sides(condition)
    padded = sides + (1,) * (len(graph.sides(chosen)) - len(sides))
    return Value(graph.add("Where", graph.reshaped(condition, padded), chosen, other))


def leaky_relu(graph: Graph, operator: Operator) -> Value:
    x = graph.value(operator.inputs[0])
    return Value(graph.add("LeakyRelu", x.name, alpha=operator.options.alpha), x.is_nchw)


def gelu(graph: Graph, operator: Operator) -> Value:
    value = graph.value(operator.inputs[0])
    x = value.name
    if operator.options and operator.options.approximate:
        cubic = graph.add("Mul", graph.add("Mul", _square(graph, x), x), 0.044715)
        inner = graph.add("Mul", graph.add("Add", x, cubic), math.sqrt(2 / math.pi))
        curve = graph.add("Tanh", inner)
    else:
        curve = graph.add("Erf", graph.add("Div", x, math.sqrt(2)))
    doubled = graph.add("Mul", x, graph.add("Add", curve, 1.0))
    return Value(graph.add("Mul", doubled, 0.5), value.is_nchw)


def softmax(graph: Graph, operator: Operator) -> Value:
    x = graph.value(operator.inputs[0])
    beta = getattr(operator.options, "beta", 1.0)
    scaled = x.name if beta == 1 else graph.add("Mul", x.name, beta)
    kind = "Softmax" if operator.kind == "SOFTMAX" else "LogSoftmax"
    return Value(graph.add(kind, scaled, axis=1 if x.is_nchw else -1), x.is_nchw)


def l2_normalisation(graph: Graph, operator: Operator) -> Value:
    x = graph.value(operator.inputs[0])
    length = graph.add("ReduceL2", x.name, axes=[1 if x.is_nchw else -1])
    return Value(graph.add("Div", x.name, graph.add("Max", length, 1e-6)), x.is_nchw)


def reduction(graph: Graph, operator: Operator) -> Value:
    source, along = operator.inputs
    x, rank = graph.value(source), len(graph.shape(source))
    axes = {axis % rank for axis in graph.integers(along)}
    keeps = bool(operator.options and operator.options.keepDims)
    if not axes:
        return x
    if operator.kind == "MEAN" and x.is_nchw and axes == {1, 2}:
        pooled = graph.add("GlobalAveragePool", x.name)
        return Value(pooled, True) if keeps else Value(graph.add("Flatten", pooled))
    # No transpose is needed if the reduction removes the channels, or both height and width.
    if not (keeps or 3 in axes or axes >= {1, 2}):
        x = Value(graph.plain(source))
    ours = sorted(x.axis(axis, rank) for axis in axes)
    kind = REDUCTIONS[operator.kind]
    if kind == "ReduceSum":
        return Value(graph.add(kind, x.name, ours, keepdims=keeps), x.is_nchw and keeps)
    return Value(graph.add(kind, x.name, axes=ours, keepdims=keeps), x.is_nchw and keeps)


def arg_extreme(kind: str, graph: Graph, operator: Operator) -> Value:
    source, along = operator.inputs
    rank = len(graph.shape(source))
    axis = graph.integers(along)[0] % rank
    x = graph.value(source) if axis == 3 else Value(graph.plain(source))
    return Value(graph.add(kind, x.name, axis=x.axis(axis, rank), keepdims=0))


def top_k(graph: Graph, operator: Operator) -> list[Value]:
    source, count = operator.inputs
    return list(map(Value, graph.add_many("TopK", 2, graph.plain(source), graph.integers(count))))


def cumulative_sum(graph: Graph, operator: Operator) -> Value:
    source, along = operator.inputs
    flags = {name: getattr(operator.options, name, False) for name in ("exclusive", "reverse")}
    axis = np.array(graph.integers(along)[0], np.int64)
    return Value(graph.add("CumSum", graph.plain(source), axis, **flags))


CONVERSIONS: dict[str, Any] = {
    **dict.fromkeys(FORMULAS, elementwise),
    **dict.fromkeys(REDUCTIONS, reduction),
    "ARG_MAX": partial(arg_extreme, "ArgMax"),
    "ARG_MIN": partial(arg_extreme, "ArgMin"),
    "CUMSUM": cumulative_sum,
    "GELU": gelu,
    "L2_NORMALIZATION": l2_normalisation,
    "LEAKY_RELU": leaky_relu,
    "LOG_SOFTMAX": softmax,
    "SELECT": select,
    "SOFTMAX": softmax,
    "TOPK_V2": top_k,
}
