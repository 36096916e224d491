"""Rounds a graph's weights to fewer bits, and leaves its arithmetic in fp32. The compiled model
then downloads as little as an int8 one, and loses less."""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tierwise.build.graphs.graph import copy_of
from tierwise.build.graphs.half import FP16, LOWEST_PEAK

# A channel with fewer weights than this, as in a depthwise filter or a first layer, gets fp16. That
# costs few bytes, and such a channel has too few weights for their errors to cancel.
FEWEST_FOR_INT8 = 32
SMALLEST_ROUNDED = 256
LARGEST_INT8 = 127


def with_small_weights(model: onnx.ModelProto) -> onnx.ModelProto:
    """Each weight becomes its stored form, and the nodes that widen it."""
    result, widening = copy_of(model), list[onnx.NodeProto]()
    graph = result.graph
    axes = {node.input[1]: axis for node in graph.node if (axis := _channel_axis(node)) is not None}
    for weight in list(graph.initializer):
        values, name = numpy_helper.to_array(weight), weight.name
        if name not in axes or values.dtype != np.float32 or values.size < SMALLEST_ROUNDED:
            continue
        axis = axes[name] % values.ndim
        if values.size >= FEWEST_FOR_INT8 * values.shape[axis]:
            stored, scales = in_int8(values, axis)
            graph.initializer.append(numpy_helper.from_array(scales, f"{name}/scales"))
            widening.append(_cast(f"{name}/stored", f"{name}/numbers"))
            widening.append(helper.make_node("Mul", [f"{name}/numbers", f"{name}/scales"], [name]))
        elif LOWEST_PEAK <= np.abs(values).max() <= FP16.max:
            stored = values.astype(np.float16)
            widening.append(_cast(f"{name}/stored", name))
        else:
            continue
        weight.CopyFrom(numpy_helper.from_array(stored, f"{name}/stored"))
    nodes = [*widening, *graph.node]
    del graph.node[:]
    graph.node.extend(nodes)
    return result


def in_int8(values: np.ndarray, channel_axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers, and each channel's scale. A scale has so few bits that their product is
    exact, so the compiler can take it apart again."""
    others = tuple(axis for axis in range(values.ndim) if axis != channel_axis)
    mantissas, exponents = np.frexp(np.abs(values).max(others, keepdims=True) / LARGEST_INT8)
    scales = np.ldexp(np.round(mantissas * 2**12), exponents - 12).astype(np.float32)
    numbers = np.round(values / np.where(scales, scales, 1))
    return numbers.clip(-LARGEST_INT8, LARGEST_INT8).astype(np.int8), scales


def _channel_axis(node: onnx.NodeProto) -> int | None:
    """The axis of a layer's weights along which its output channels lie."""
    is_turned = any(one.name == "transB" and one.i for one in node.attribute)
    axes = {"Conv": 0, "ConvTranspose": 1, "MatMul": -1, "Gemm": 0 if is_turned else 1}
    return axes.get(node.op_type)


def _cast(source: str, target: str) -> onnx.NodeProto:
    return helper.make_node("Cast", [source], [target], to=TensorProto.FLOAT)
