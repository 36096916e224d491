"""Convolutions, pools, resizes and matrix products."""

import struct
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from tierwise.build.convert.tflite.flatbuffer import Operator, Tensor, UnsupportedError
from tierwise.build.convert.tflite.graph import TO_NCHW, Graph, Value

SAME = 0
SAME_IN_CUSTOM_OPTIONS = 1
CHANNELS_LAST_TO_FIRST = (3, 0, 1, 2)


def _padding(
    options: Any, size: Sequence[int], kernel: Sequence[int], dilations: Sequence[int] = (1, 1)
) -> dict[str, Any]:
    strides = [options.strideH, options.strideW]
    if options.padding != SAME:
        return {"strides": strides, "pads": [0, 0, 0, 0]}
    # With a stride, the padding depends on the size. `auto_pad` is right at any size, but
    # onnxruntime takes it neither with dilation nor where the padding would be negative.
    if max(dilations) == 1 and 1 < max(strides) <= min(kernel):
        return {"strides": strides, "auto_pad": "SAME_UPPER"}
    totals = [
        max(0, (side - 1) // stride * stride + (extent - 1) * dilation + 1 - side)
        for side, extent, stride, dilation in zip(size, kernel, strides, dilations, strict=True)
    ]
    return {"strides": strides, "pads": [t // 2 for t in totals] + [t - t // 2 for t in totals]}


def _parameters(
    graph: Graph, source: Tensor, weights: Tensor, order: Sequence[int], bias: Sequence[Tensor]
) -> list[str]:
    is_quantised = source.quantisation is not None
    biases = [graph.weights(tensor, [0], is_quantised) for tensor in bias]
    return [graph.weights(weights, order, is_quantised), *biases]


def convolution(order: Sequence[int], graph: Graph, operator: Operator) -> Value:
    source, weights, *bias = operator.inputs
    parameters = _parameters(graph, source, weights, order, bias)
    _, depth, *kernel = graph.sides(parameters[0])
    _, *size, channels = graph.shape(source)
    dilations = [operator.options.dilationHFactor, operator.options.dilationWFactor]
    attributes = _padding(operator.options, size, kernel, dilations)
    attributes |= {"kernel_shape": kernel, "dilations": dilations, "group": channels // depth}
    return Value(graph.add("Conv", graph.nchw(source), *parameters, **attributes), True)


def _transposed(
    graph: Graph, inputs: Sequence[Tensor], strides: list[int], target: list[int], is_same: bool
) -> Value:
    source, weights, *bias = inputs
    parameters = _parameters(graph, source, weights, CHANNELS_LAST_TO_FIRST, bias)
    size, kernel = np.array(graph.shape(source)[1:3]), graph.shape(weights)[1:3]
    excess = (size - 1) * strides + kernel - target
    before = np.maximum(excess, 0) // 2 * is_same
    attributes = {
        "kernel_shape": kernel,
        "strides": strides,
        "pads": [*before.tolist(), *np.maximum(excess - before, 0).tolist()],
        "output_padding": np.maximum(-excess, 0).tolist(),
    }
    return Value(graph.add("ConvTranspose", graph.nchw(source), *parameters, **attributes), True)


def transposed_convolution(graph: Graph, operator: Operator) -> Value:
    target, weights, source, *bias = operator.inputs
    options = operator.options
    strides, size = [options.strideH, options.strideW], graph.integers(target)[1:3]
    return _transposed(graph, [source, weights, *bias], strides, size, options.padding == SAME)


def mediapipe_transposed_convolution(graph: Graph, operator: Operator) -> Value:
    padding, across, down = struct.unpack_from("<3i", operator.custom_options)
    size, kernel = (np.array(graph.shape(tensor)[1:3]) for tensor in operator.inputs[:2])
    strides, is_same = [down, across], padding == SAME_IN_CUSTOM_OPTIONS
    target = size * strides if is_same else (size - 1) * strides + kernel
    return _transposed(graph, operator.inputs, strides, target.tolist(), is_same)


def pool(kind: str, graph: Graph, operator: Operator) -> Value:
    source, options = operator.inputs[0], operator.options
    size, kernel = graph.shape(source)[1:3], (options.filterHeight, options.filterWidth)
    gives_one = options.padding != SAME or (options.strideH, options.strideW) == size
    if kernel == size and gives_one and kind == "AveragePool":
        return Value(graph.add("GlobalAveragePool", graph.nchw(source)), True)
    attributes = _padding(options, size, kernel)
    return Value(graph.add(kind, graph.nchw(source), kernel_shape=kernel, **attributes), True)


def resize(graph: Graph, operator: Operator) -> Value:
    source, target = operator.inputs
    aligns = getattr(operator.options, "alignCorners", False)
    centres = getattr(operator.options, "halfPixelCenters", False)
    batch, *size, channels = graph.shape(source)
    wanted = graph.integers(target)
    scales = np.array([1, 1, *np.divide(wanted, size)], np.float32)
    is_whole = not (scales % 1).any()
    attributes = {"mode": "linear"}
    coordinates = "align_corners" if aligns else "half_pixel" if centres else "asymmetric"
    if operator.kind == "RESIZE_NEAREST_NEIGHBOR":
        if is_whole and not aligns:
            coordinates = "asymmetric"  # the same pixels, by the runtimes' fast path
        rounding = "floor" if coordinates == "asymmetric" else "round_prefer_ceil"
        attributes = {"mode": "nearest", "nearest_mode": rounding}
    attributes["coordinate_transformation_mode"] = coordinates
    # Scales work at any input size, but a fractional scale may round to one pixel too few.
    extent: list[Any] = [scales] if is_whole else ["", [batch, channels, *wanted]]
    return Value(graph.add("Resize", graph.nchw(source), "", *extent, **attributes), True)


def fully_connected(graph: Graph, operator: Operator) -> Value:
    source, weights, *bias = operator.inputs
    if getattr(operator.options, "weightsFormat", 0):
        raise UnsupportedError("with shuffled weights")
    shape, (units, depth) = graph.shape(source), graph.shape(weights)
    is_pooled = len(shape) == 4 and shape[1:3] == (1, 1)
    x = graph.value(source).name if is_pooled else graph.plain(source)
    rows = graph.reshaped(x, [int(np.prod(shape)) // depth, depth], free=0)
    y = graph.add("Gemm", rows, *_parameters(graph, source, weights, (0, 1), bias), transB=1)
    keeps = getattr(operator.options, "keepNumDims", False)
    return Value(graph.reshaped(y, [*shape[:-1], units]) if keeps else y)


def matrix_product(graph: Graph, operator: Operator) -> Value:
    operands = []
    for tensor, flag in zip(operator.inputs, ("adjX", "adjY"), strict=True):
        *batch, rows, columns = range(len(graph.shape(tensor)))
        name = graph.plain(tensor)
        if getattr(operator.options, flag, False):
            name = graph.add("Transpose", name, perm=[*batch, columns, rows])
        operands.append(name)
    return Value(graph.add("MatMul", *operands))


CONVERSIONS: dict[str, Any] = {
    "AVERAGE_POOL_2D": partial(pool, "AveragePool"),
    "BATCH_MATMUL": matrix_product,
    "CONV_2D": partial(convolution, TO_NCHW),
    "Convolution2DTransposeBias": mediapipe_transposed_convolution,
    "DEPTHWISE_CONV_2D": partial(convolution, CHANNELS_LAST_TO_FIRST),
    "FULLY_CONNECTED": fully_connected,
    "MAX_POOL_2D": partial(pool, "MaxPool"),
    "RESIZE_BILINEAR": resize,
    "RESIZE_NEAREST_NEIGHBOR": resize,
    "TRANSPOSE_CONV": transposed_convolution,
}
