"""Operators that combine the elements along some axes."""

from collections.abc import Callable, Collection
from functools import partial

from tierwise.compiler.operations import Graph
from tierwise.compiler.read.elementwise import apply
from tierwise.compiler.read.movement import take_along
from tierwise.compiler.read.node import FLOATS, Node, Value
from tierwise.compiler.tensors import Tensor, inverse

# It keeps the axes that it reduces, with a length of 1.
Reduction = Callable[[Graph, Tensor, Collection[int]], Tensor]


def _reduce(function: str, graph: Graph, x: Tensor, axes: Collection[int]) -> Tensor:
    shape = tuple(1 if axis in axes else side for axis, side in enumerate(x.shape))
    reduced = [axis for axis in x.order if axis in axes]
    spread = x.strided(
        (*shape, *(x.shape[axis] for axis in reduced)),
        (*x.strides, *(x.strides[axis] for axis in reduced)),
    )
    return graph.add("reduce", (spread,), Tensor.new(shape, x.order), function)


_sum, _max = partial(_reduce, "Add"), partial(_reduce, "Max")


def _mean(graph: Graph, x: Tensor, axes: Collection[int]) -> Tensor:
    total = _sum(graph, x, axes)
    return apply(graph, "Div", total, x.size // total.size)


def _sum_of_squares(graph: Graph, x: Tensor, axes: Collection[int]) -> Tensor:
    return _sum(graph, apply(graph, "Mul", x, x), axes)


def _length(graph: Graph, x: Tensor, axes: Collection[int]) -> Tensor:
    return apply(graph, "Sqrt", _sum_of_squares(graph, x, axes))


def _read_reduction(reduction: Reduction, node: Node) -> Value:
    x, given = node.tensor(), node.setting("axes", 1)
    if reduction in (_mean, _length) and node.type not in FLOATS:
        raise node.refusal("of whole numbers")
    is_none = node.attributes.get("noop_with_empty_axes")
    axes = {axis % len(x.shape) for axis in given or range(0 if is_none else len(x.shape))}
    result = reduction(node.graph, x, axes)
    if node.attributes.get("keepdims", 1):
        return result
    return result.reshaped(tuple(side for axis, side in enumerate(x.shape) if axis not in axes))


def _global_pool(reduction: Reduction, node: Node) -> Value:
    return reduction(node.graph, node.tensor(), range(2, len(node.tensor().shape)))


def _softmax(node: Node) -> Value:
    graph, x = node.graph, node.tensor()
    axes = [node.axis(-1)] if node.opset >= 13 else range(node.axis(1), len(x.shape))
    shifted = apply(graph, "Sub", x, _max(graph, x, axes))
    powers = apply(graph, "Exp", shifted)
    if node.proto.op_type == "LogSoftmax":
        return apply(graph, "Sub", shifted, apply(graph, "Log", _sum(graph, powers, axes)))
    return apply(graph, "Div", powers, _sum(graph, powers, axes))


def _normalised(node: Node, axes: Collection[int], scale: Value, bias: Value | None) -> Value:
    graph, x = node.graph, node.tensor()
    centred = apply(graph, "Sub", x, _mean(graph, x, axes))
    variance = _mean(graph, apply(graph, "Mul", centred, centred), axes)
    spread = apply(
        graph, "Sqrt", apply(graph, "Add", variance, node.attributes.get("epsilon", 1e-5))
    )
    result = apply(graph, "Mul", apply(graph, "Div", centred, spread), scale)
    return result if bias is None else apply(graph, "Add", result, bias)


def _layer_norm(node: Node) -> Value:
    axes = range(node.axis(-1), len(node.tensor().shape))
    return _normalised(node, axes, node.value(1), node.given(2))


def _instance_norm(node: Node) -> Value:
    axes = range(2, len(node.tensor().shape))
    scale, bias = (node.constant(i).reshape(-1, *[1] * len(axes)) for i in (1, 2))
    return _normalised(node, axes, scale, bias)


def _ranked(graph: Graph, x: Tensor, axis: int, count: int, is_largest: bool) -> Tensor:
    order = [*(other for other in range(len(x.shape)) if other != axis), axis]
    keys = (x if is_largest else apply(graph, "Neg", x)).permuted(order)
    places = Tensor.new((1, *keys.shape[:-1], count + 1))
    graph.add("rank", (keys.broadcast((1, *keys.shape)),), places)
    return places[0].sliced(-1, slice(count)).permuted(inverse(order))


def _top_k(node: Node) -> list[Value]:
    x, axis = node.tensor(), node.axis(-1)
    count = node.attributes.get("k") or node.constant(1).item()
    places = _ranked(node.graph, x, axis, count, node.attributes.get("largest", 1))
    return [take_along(node.graph, x, axis, places), places]


def _arg_max(node: Node) -> Value:
    if node.attributes.get("select_last_index"):
        raise node.refusal("that selects the last index")
    axis = node.axis(0)
    places = _ranked(node.graph, node.tensor(), axis, 1, node.proto.op_type == "ArgMax")
    return places if node.attributes.get("keepdims", 1) else places.sliced(axis, 0)


OPERATORS: dict[str, Callable[[Node], Value | list[Value]]] = {
    "ReduceSum": partial(_read_reduction, _sum),
    "ReduceMean": partial(_read_reduction, _mean),
    "ReduceMax": partial(_read_reduction, _max),
    "ReduceMin": partial(_read_reduction, partial(_reduce, "Min")),
    "ReduceProd": partial(_read_reduction, partial(_reduce, "Mul")),
    "ReduceSumSquare": partial(_read_reduction, _sum_of_squares),
    "ReduceL2": partial(_read_reduction, _length),
    "GlobalAveragePool": partial(_global_pool, _mean),
    "GlobalMaxPool": partial(_global_pool, _max),
    "Softmax": _softmax,
    "LogSoftmax": _softmax,
    "LayerNormalization": _layer_norm,
    "InstanceNormalization": _instance_norm,
    "TopK": _top_k,
    "ArgMax": _arg_max,
    "ArgMin": _arg_max,
}
