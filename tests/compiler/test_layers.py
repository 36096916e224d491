"""Convolutions, pooling, products and resizing answer as onnxruntime does."""

import numpy as np
import pytest
from hypothesis import assume, given
from hypothesis import strategies as st

from tests.support.compiling import assert_alike, kinds, values
from tests.support.models import node


def pair(least, most):
    return st.lists(st.integers(least, most), min_size=2, max_size=2)


sizes, few = pair(1, 23), st.integers(1, 21)


@st.composite
def windows(draw, most_dilation=3):
    """A picture's size, and a window that fits in it."""
    kernel, dilations = draw(pair(1, 5)), draw(pair(1, most_dilation))
    pads = [draw(st.integers(0, side - 1)) for side in kernel * 2]
    least = [(k - 1) * d + 1 for k, d in zip(kernel, dilations, strict=True)]
    size = [max(side, reach) for side, reach in zip(draw(sizes), least, strict=True)]
    strides = draw(pair(1, 3))
    return size, {"kernel_shape": kernel, "strides": strides, "dilations": dilations, "pads": pads}


def as_picture(x, is_channels_last):
    """The node that gives "x", and what it is fed."""
    if is_channels_last:
        return node("Transpose", "in", "x", perm=[0, 3, 1, 2]), {"in": x.transpose(0, 2, 3, 1)}
    return node("Identity", "in", "x"), {"in": x}


@given(windows(), few, few, st.integers(1, 3), st.integers(1, 2), st.booleans(), st.booleans())
def test_convolution(window, inputs, outputs, groups, batch, is_channels_last, is_relaxed):
    size, attributes = window
    first, feeds = as_picture(values(batch, groups * inputs, *size), is_channels_last)
    weights = values(groups * outputs, inputs, *attributes["kernel_shape"])
    nodes = [first, node("Conv", "x w b", "y", group=groups, **attributes)]
    assert_alike(nodes, feeds, {"w": weights, "b": values(len(weights))}, is_relaxed=is_relaxed)


@given(windows(), few, st.sampled_from([1, 1, 1, 2]), st.booleans())
def test_depthwise_convolution(window, channels, multiplier, is_channels_last):
    size, attributes = window
    first, feeds = as_picture(values(1, channels, *size), is_channels_last)
    weights = values(channels * multiplier, 1, *attributes["kernel_shape"])
    assert_alike(
        [first, node("Conv", "x w", "y", group=channels, **attributes)], feeds, {"w": weights}
    )


@given(sizes, pair(1, 4), pair(1, 3), st.sampled_from(["SAME_UPPER", "SAME_LOWER", "VALID"]))
def test_automatic_padding(size, kernel, strides, mode):
    conv = node("Conv", "x w", "y", strides=strides, auto_pad=mode)
    assert_alike(
        [conv], {"x": values(1, 3, size[0] + 3, size[1] + 3)}, {"w": values(5, 3, *kernel)}
    )


def test_padding_wider_than_the_filter_gives_the_bias():
    constants = {"w": values(6, 3, 1, 2), "b": values(6)}
    assert_alike([node("Conv", "x w b", "y", pads=[3] * 4)], {"x": values(1, 3, 4, 5)}, constants)


def test_a_convolution_along_a_line():
    conv = node("Conv", "x w", "y", pads=[2, 1], strides=[2])
    assert_alike([conv], {"x": values(1, 3, 31)}, {"w": values(2, 3, 5)})


@given(pair(8, 30), st.integers(24, 45), st.integers(24, 45), st.integers(0, 2), st.booleans())
def test_winograds_convolution_with_a_residual(size, inputs, outputs, pad, is_channels_last):
    first, feeds = as_picture(values(1, inputs, *size), is_channels_last)
    feeds["other"] = values(1, outputs, *(side + 2 * pad - 2 for side in size))
    nodes = [
        first,
        node("Conv", "x w b", "sums", pads=[pad] * 4),
        node("Add", "sums other", "both"),
        node("Relu", "both", "y"),
    ]
    constants = {"w": values(outputs, inputs, 3, 3), "b": values(outputs)}
    assume("from_tiles" in kinds(assert_alike(nodes, feeds, constants)))


@pytest.mark.parametrize(("side", "channels", "points"), [(40, 32, 6), (10, 200, 4)])
def test_each_size_of_tile_is_used_and_right(side, channels, points):
    conv, weights = node("Conv", "x w", "y", pads=[1] * 4), values(channels, channels, 3, 3)
    compiled = assert_alike([conv], {"x": values(1, channels, side, side)}, {"w": weights})
    assert compiled.assembly.steps[0][0].output.shape[2:4] == (points, points)


@pytest.mark.parametrize(("kernel", "stride"), [(1, 1), (3, 2)])
def test_a_convolution_that_is_cut_into_many_calls(kernel, stride):
    conv = node("Conv", "x w", "y", strides=[stride] * 2, pads=[kernel // 2] * 4)
    weights = values(301, 150, kernel, kernel)
    compiled = assert_alike([conv], {"x": values(1, 150, 17, 19)}, {"w": weights})
    assert len(compiled.assembly.steps[0][1]) > 10


@given(windows(most_dilation=2), st.integers(1, 7), st.integers(1, 7), st.integers(1, 3), st.data())
def test_transposed_convolution(window, inputs, outputs, groups, data):
    size, attributes = window
    size = [max(side, 5) for side in size]
    extra = [data.draw(st.integers(0, stride - 1)) for stride in attributes["strides"]]
    layer = node("ConvTranspose", "x w b", "up", group=groups, output_padding=extra, **attributes)
    weights = values(groups * inputs, outputs, *attributes["kernel_shape"])
    constants = {"w": weights, "b": values(groups * outputs)}
    assert_alike([layer, node("Relu", "up", "y")], {"x": values(1, len(weights), *size)}, constants)


@given(pair(2, 7), pair(2, 5), st.sampled_from(["SAME_UPPER", "SAME_LOWER", None]), st.booleans())
def test_transposed_convolution_whose_padding_follows_from_its_size(size, kernel, mode, is_given):
    wanted = [2 * side for side in size] if is_given or not mode else None
    layer = node("ConvTranspose", "x w", "y", strides=[2, 2], auto_pad=mode, output_shape=wanted)
    assert_alike([layer], {"x": values(1, 3, *size)}, {"w": values(3, 2, *kernel)})


@given(windows(most_dilation=2), few, st.booleans(), st.sampled_from([None, 0, 1]))
def test_pooling(window, channels, rounds_up, counts_padding):
    size, attributes = window
    kind = "MaxPool" if counts_padding is None else "AveragePool"
    pool = node(kind, "x", "y", ceil_mode=rounds_up, count_include_pad=counts_padding, **attributes)
    # Below zero, so that padding with zeros would show.
    assert_alike([pool], {"x": values(2, channels, *size) - 5}, opset=19)


batches = st.sampled_from([((), ()), ((3,), ()), ((2, 3), ()), ((2, 1), (3,)), ((), (2,))])


@given(batches, few, few, st.integers(1, 40), st.booleans(), st.booleans())
def test_matrix_product(batch, rows, depth, columns, is_constant, is_transposed):
    a, b = values(*batch[0], rows, depth), values(*batch[1], depth, columns)
    order = [*range(b.ndim - 2), b.ndim - 1, b.ndim - 2] if is_transposed else [*range(b.ndim)]
    nodes = [node("Transpose", "given", "b", perm=order), node("MatMul", "a b", "y")]
    second = {"given": b.transpose(order)}
    assert_alike(nodes, {"a": a} | ({} if is_constant else second), second if is_constant else {})


@given(few, few, st.integers(1, 70), st.booleans(), st.booleans(), st.sampled_from([1.0, 0.5]))
def test_gemm(rows, depth, columns, turns_a, turns_b, factor):
    a, b = values(rows, depth), values(depth, columns)
    gemm = node("Gemm", "a b c", "y", transA=turns_a, transB=turns_b, alpha=factor, beta=factor)
    constants = {"b": b.T if turns_b else b, "c": values(columns)}
    assert_alike([gemm], {"a": a.T if turns_a else a}, constants)


@given(
    pair(2, 13),
    few,
    st.lists(st.sampled_from([0.5, 1, 1.3, 2, 3]), min_size=2, max_size=2),
    st.sampled_from(["nearest", "linear", "cubic"]),
    st.sampled_from(["half_pixel", "pytorch_half_pixel", "align_corners", "asymmetric"]),
    st.sampled_from(["floor", "round_prefer_floor"]),
    st.booleans(),
)
def test_resizing(size, channels, scales, mode, coordinates, rounding, is_by_size):
    x, factors = values(1, channels, *size), np.float32([1, 1, *scales])
    attributes = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
    resize = node("Resize", "x", "y", mode=mode, **attributes)
    resize.input.extend(["", "", "to"] if is_by_size else ["", "to"])
    to = (factors * x.shape).astype(np.int64) if is_by_size else factors
    assert_alike([resize], {"x": x}, {"to": to})


@pytest.mark.parametrize(("kind", "opset"), [("Upsample", 9), ("Resize", 10)])
@pytest.mark.parametrize("scales", [[1, 1, 2, 3], [1, 2, 3, 1]])
def test_older_resizing_with_the_channels_first_or_last(kind, opset, scales):
    resize = node(kind, "x scales", "y", mode="linear")
    assert_alike([resize], {"x": values(1, 4, 5, 6)}, {"scales": np.float32(scales)}, opset=opset)


@given(
    sizes, pair(1, 6), few, st.integers(1, 2), st.sampled_from(["zeros", "border"]), st.booleans()
)
def test_sampling_at_computed_places(size, grid, channels, batch, padding, aligns):
    sample = node("GridSample", "x at", "y", padding_mode=padding, align_corners=int(aligns))
    assert_alike([sample], {"x": values(batch, channels, *size), "at": values(batch, *grid, 2)})


def test_the_oldest_resizing_whose_scales_are_an_attribute():
    resize = node("Upsample", "x", "y", mode="linear", scales=[1.0, 1.0, 2.0, 3.0])
    assert_alike([resize], {"x": values(1, 4, 5, 6)}, opset=7)
