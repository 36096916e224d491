"""Convolutions, pooling and matrix products. Their results have their channels last."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from tierwise.compiler.operations import POINTWISE, Graph, Window
from tierwise.compiler.read.elementwise import apply
from tierwise.compiler.read.movement import CHANNELS_LAST, reshape, with_last_axis_dense
from tierwise.compiler.read.node import Node, Value, as_tensor
from tierwise.compiler.tensors import Array, Shape, Tensor, inverse
from tierwise.compiler.weights import LANES, packed, panel_width

CHANNELS_FIRST = inverse(CHANNELS_LAST)


def _convolve(
    graph: Graph, x: Tensor, filters: Array, groups: int, windows: list[Window], size: Shape
) -> Tensor:
    """Takes and gives ONNX's order of axes."""
    (batch, channels, *sides), outputs = x.shape, len(filters)
    result = Tensor.new((batch, *size, outputs))
    if groups == channels == outputs > 1:
        weights = packed(graph, filters[None], LANES)[0, :, :, :, 0]
        picture = with_last_axis_dense(graph, x.permuted(CHANNELS_LAST))
        return graph.add("slide", (picture, weights), result, *windows).permuted(CHANNELS_FIRST)
    width = panel_width(outputs // groups, is_one_pixel=size == (1, 1))
    weights = packed(graph, filters.reshape(groups, -1, *filters.shape[1:]), width)
    inputs = x.reshaped((batch, groups, channels // groups, *sides)).permuted([0, 1, 3, 4, 2])
    by_group = result.reshaped((batch, *size, groups, outputs // groups)).permuted([0, 3, 1, 2, 4])
    graph.add("convolve", (inputs, weights.broadcast((batch, *weights.shape))), by_group, *windows)
    return result.permuted(CHANNELS_FIRST)


def _windows(node: Node, kernel: Shape) -> tuple[list[Window], Shape]:
    """With the size of the output, as a convolution rounds it."""
    windows, size, mode = [], [], node.attributes.get("auto_pad", "NOTSET")
    strides, dilations = (node.attributes.get(key, [1, 1]) for key in ("strides", "dilations"))
    for axis, length in enumerate(node.tensor().shape[2:]):
        stride, reach = strides[axis], (kernel[axis] - 1) * dilations[axis] + 1
        before, after = node.attributes.get("pads", [0] * 4)[axis::2]
        if mode.startswith("SAME"):
            total = max((-(-length // stride) - 1) * stride + reach - length, 0)
            before = (total + (mode == "SAME_LOWER")) // 2
            after = total - before
        windows.append(Window(kernel[axis], stride, dilations[axis], before))
        size.append((before + length + after - reach) // stride + 1)
    return windows, tuple(size)


def _with_bias(node: Node, result: Tensor, bias: Array | None) -> Tensor:
    return result if bias is None else apply(node.graph, "Add", result, bias.reshape(-1, 1, 1))


def _conv(node: Node) -> Tensor:
    filters, groups = node.constant(1), node.attributes.get("group", 1)
    result = _convolve(
        node.graph, node.tensor(), filters, groups, *_windows(node, filters.shape[2:])
    )
    return _with_bias(node, result, None if node.given(2) is None else node.constant(2))


def _transposed_windows(node: Node, kernel: Shape, size: list[int]) -> list[Window]:
    """Their `before` is cut off the output. If only the output's size is given, so is half of
    what is too much."""
    windows, mode = _windows(node, kernel)[0], node.attributes.get("auto_pad", "NOTSET")
    if mode.startswith("SAME") or "output_shape" in node.attributes:
        extras = node.attributes.get("output_padding", [0, 0])
        for axis, (window, length) in enumerate(zip(windows, node.tensor().shape[2:], strict=True)):
            whole = (length - 1) * window.stride + (window.size - 1) * window.dilation + 1
            surplus = max(whole + extras[axis] - size[axis], 0)
            windows[axis] = window._replace(before=(surplus + (mode != "SAME_UPPER")) // 2)
    return windows


def _conv_transpose(node: Node) -> Tensor:
    """A plain convolution gives each input pixel's share of the output as channels, which are then
    spread out."""
    x, given, groups = node.tensor(), node.constant(1), node.attributes.get("group", 1)
    batch, channels, *size = node.output_shape()
    down, across = _transposed_windows(node, given.shape[2:], size)
    taps = [-(-((w.size - 1) * w.dilation + 1) // w.stride) for w in (down, across)]
    filters = np.zeros(
        (*given.shape[:2], taps[0] * down.stride, taps[1] * across.stride), np.float32
    )
    filters[:, :, :: down.dilation, :: across.dilation][:, :, : down.size, : across.size] = given
    # [groups, inputs, outputs, tap, phase, tap, phase], with the taps in reverse.
    filters = filters.reshape(
        groups, -1, given.shape[1], taps[0], down.stride, taps[1], across.stride
    )
    filters = filters[:, :, :, ::-1, :, ::-1].transpose(0, 4, 6, 2, 1, 3, 5)
    rows, columns = (
        -(-(w.before + n) // w.stride) for w, n in zip((down, across), size, strict=True)
    )
    windows = [Window(count, before=count - 1) for count in taps]
    shares = _convolve(
        node.graph, x, filters.reshape(-1, *filters.shape[4:]), groups, windows, (rows, columns)
    )
    phases = shares.reshaped((batch, *filters.shape[:4], rows, columns)).permuted(
        [0, 1, 4, 5, 2, 6, 3]
    )
    shape = (batch, channels, rows * down.stride, columns * across.stride)
    whole = reshape(node.graph, phases, shape, CHANNELS_LAST)
    result = whole[
        :, :, down.before : down.before + size[0], across.before : across.before + size[1]
    ]
    return _with_bias(node, result, None if node.given(2) is None else node.constant(2))


def _pool(node: Node) -> Tensor:
    """onnxruntime's answer for a plane of ones has the output's size, and what an average at the
    edge is divided by."""
    x, kernel = node.tensor(), tuple(node.attributes["kernel_shape"])
    windows, (batch, channels, *sides) = _windows(node, kernel)[0], x.shape
    of_ones = node.evaluate([np.ones((1, 1, *sides), np.float32)])[0][0, 0]
    picture = with_last_axis_dense(node.graph, x.permuted(CHANNELS_LAST))
    result = Tensor.new((batch, *of_ones.shape, channels))
    if node.proto.op_type == "MaxPool":
        return node.graph.add("maximum", (picture,), result, *windows).permuted(CHANNELS_FIRST)
    ones = Tensor.of(np.ones(LANES, np.float32)).broadcast((-(-channels // LANES), *kernel, LANES))
    sums = node.graph.add("slide", (picture, ones), result, *windows).permuted(CHANNELS_FIRST)
    down, across = (
        [len(window.reads(output, side)) for output in range(outputs)]
        for window, side, outputs in zip(windows, sides, of_ones.shape, strict=True)
    )
    shares = of_ones / np.maximum(np.outer(down, across), 1)
    return apply(node.graph, "Mul", sums, shares[0, 0] if np.ptp(shares) == 0 else shares)


def _on_a_picture(read: Callable[[Node], Tensor]) -> Callable[[Node], Value]:
    """Lets the operator take a line too, as a picture of one row."""

    def read_either(node: Node) -> Value:
        x = node.tensor()
        if len(x.shape) == 4:
            return read(node)
        if len(x.shape) != 3 or node.proto.op_type != "Conv":
            raise node.refusal(f"in {len(x.shape) - 2} dimensions")
        before, after = node.attributes.get("pads", [0, 0])
        lifted = {key: [1, *node.attributes.get(key, [1])] for key in ("strides", "dilations")}
        attributes = node.attributes | lifted | {"pads": [0, before, 0, after]}
        row = x.reshaped((*x.shape[:2], 1, x.shape[2]))
        inputs = [row, node.constant(1)[:, :, None], *node.inputs[2:]]
        return read(replace(node, inputs=inputs, attributes=attributes))[:, :, 0]

    return read_either


def _product(graph: Graph, a: Tensor, b: Value) -> Tensor:
    """Both have two axes or more. The rows of `a` are the pixels of a pointwise convolution."""
    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    rows, (depth, columns) = a.shape[-2], b.shape[-2:]
    width = panel_width(columns, is_one_pixel=a.size == depth)
    if isinstance(b, np.ndarray) and b.ndim == 2:
        weights = packed(graph, b.T[None, :, :, None, None], width)[0]
    else:
        b = with_last_axis_dense(graph, as_tensor(b))
        shape = (*b.shape[:-2], -(-columns // width), 1, 1, depth, width)
        weights = b.strided(shape, (*b.strides[:-2], width, 0, 0, b.strides[-2], 1))
    result = Tensor.new((*batch, rows, columns))
    # A stack of matrices that share their weights is one picture.
    picture = (*batch[-1:], rows) if batch and len(b.shape) == 2 else (1, rows)
    batch = batch[:-1] if len(b.shape) == 2 else batch
    x = a.broadcast((*result.shape[:-1], depth)).reshaped((*batch, *picture, depth))
    factors = x, weights.broadcast((*batch, *weights.shape[-5:]))
    graph.add("convolve", factors, result.reshaped((*batch, *picture, columns)), *POINTWISE)
    return result


def _matmul(node: Node) -> Value:
    a, b = node.tensor(0), node.value(1)
    if min(len(a.shape), len(b.shape)) < 2:
        raise node.refusal("of a vector")
    return _product(node.graph, a, b)


def _gemm(node: Node) -> Value:
    graph, a, b, c = node.graph, node.tensor(0), node.value(1), node.given(2)
    if node.attributes.get("transB"):
        b = b.permuted([1, 0]) if isinstance(b, Tensor) else b.T
    result = _product(graph, a.permuted([1, 0]) if node.attributes.get("transA") else a, b)
    alpha, beta = (node.attributes.get(name, 1) for name in ("alpha", "beta"))
    result = result if alpha == 1 else apply(graph, "Mul", result, alpha)
    if c is None:
        return result
    return apply(graph, "Add", result, c if beta == 1 else apply(graph, "Mul", c, beta))


OPERATORS: dict[str, Callable[[Node], Value]] = {
    "Conv": _on_a_picture(_conv),
    "ConvTranspose": _on_a_picture(_conv_transpose),
    "MaxPool": _on_a_picture(_pool),
    "AveragePool": _on_a_picture(_pool),
    "MatMul": _matmul,
    "Gemm": _gemm,
}
