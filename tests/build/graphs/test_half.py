import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper
from PIL import Image, ImageDraw, ImageFont

from tests.support.models import make_model, node, plain_classifier, random
from tests.support.real_models import real_model
from tierwise.build.graphs.precisions import to_fp16
from tierwise.build.graphs.rounding import with_real_rounding
from tierwise.native.runtime.cpu import CpuModel

FEEDS = {"x": random(1, 3, 8, 8)}


def run(model, feeds=FEEDS):
    [output] = CpuModel(model.SerializeToString())(feeds).values()
    return output


def between_layers(*middle, **constants):
    """A convolution gives `a`, `middle` makes `b` of that, and two more convolutions follow."""
    nodes = [node("Conv", "x k1", "a"), *middle, node("Conv", "b k2", "c")]
    nodes.append(node("Conv", "c k2", "y"))
    weights = {"k1": random(8, 3, 3, 3) / 4, "k2": random(8, 8, 1, 1) / 2}
    weights |= {name: np.asarray(value, np.float32) for name, value in constants.items()}
    return make_model(nodes, {"x": [1, 3, "h", "w"]}, {"y": [1, 8, "p", "q"]}, weights)


def squared(gain):
    """No weight is out of range, but a square of it is."""
    middle = [node("Abs", "a", "m"), node("Mul", "m gain", "n"), node("Mul", "n n", "square")]
    middle += [node("Sqrt", "square", "root"), node("Div", "root gain", "b")]
    return between_layers(*middle, gain=gain)


def normalised(scale, variance):
    ones, norm = np.ones(8), node("BatchNormalization", "m scale zero zero var", "b", epsilon=0.0)
    return between_layers(
        node("Abs", "a", "m"),
        norm,
        scale=np.r_[scale, ones[1:]],
        var=np.r_[variance, ones[1:]],
        zero=0 * ones,
    )


def branching():
    def branch(operator):
        result = helper.make_tensor_value_info(operator, TensorProto.FLOAT, None)
        return helper.make_graph([node(operator, "a", operator)], operator, [], [result])

    return between_layers(
        node("ReduceMax", "a", "peak", keepdims=0),
        node("Greater", "peak zero", "is_bright"),
        node("If", "is_bright", "b", then_branch=branch("Relu"), else_branch=branch("Neg")),
        zero=0,
    )


HARD_CASES = {
    "a huge variance": lambda: normalised(1e4, 9.8e7),
    "one tiny variance": lambda: normalised(1e-4, 1e-8),
    "activations that overflow": lambda: squared(1e3),
    "activations that underflow": lambda: squared(2e-4),
    "a tiny epsilon": lambda: between_layers(
        node("Relu", "a", "m"), node("Add", "m tiny", "n"), node("Div", "m n", "b"), tiny=1e-12
    ),
    "scales that must be fp32": lambda: between_layers(
        helper.make_node("Resize", ["a", "", "scales"], ["b"]), scales=[1, 1, 2, 2]
    ),
    "a branch that reads from outside": branching,
}


@pytest.mark.parametrize("case", HARD_CASES)
def test_what_fp16_cannot_hold_stays_in_fp32_and_the_rest_is_halved(case):
    source = HARD_CASES[case]()
    half = to_fp16(source, [FEEDS])
    onnx.checker.check_model(half, full_check=True)
    np.testing.assert_allclose(run(with_real_rounding(half)), run(source), atol=0.03)
    assert [w.data_type for w in half.graph.initializer if "k2" in w.name] == [TensorProto.FLOAT16]


def test_an_overflow_shows_as_it_would_on_a_gpu():
    uncalibrated = to_fp16(squared(1e3))
    assert not np.isfinite(run(with_real_rounding(uncalibrated))).all()


def test_every_tensor_is_rounded_as_it_would_be_on_a_gpu():
    nodes = [node("Cast", "x", "h", to=TensorProto.FLOAT16), node("Add", "h large", "sum")]
    nodes += [node("Sub", "sum large", "rest"), node("Cast", "rest", "y", to=TensorProto.FLOAT)]
    model = make_model(nodes, {"x": [2]}, {"y": [2]}, {"large": np.float16(2048)})
    assert run(with_real_rounding(model), {"x": np.float32([0.75, 3.5])}).tolist() == [0, 4]


def test_an_ordinary_model_is_cast_only_at_its_ends():
    half = to_fp16(plain_classifier(), [{"pixels": random(1, 3, 32, 32)}])
    assert [n.op_type for n in half.graph.node].count("Cast") == 2
    assert {weight.data_type for weight in half.graph.initializer} == {TensorProto.FLOAT16}


@pytest.mark.slow
def test_paddles_text_detector_keeps_its_lines_in_fp16():
    """With its variance of 9.8e7 clamped, it marks text all over the page."""
    page = Image.new("RGB", (256, 192), "white")
    for line in range(3):
        font = ImageFont.load_default(26)
        ImageDraw.Draw(page).text((15, 20 + 55 * line), "Total due today", "black", font)
    feeds = {"x": np.float32(page).transpose(2, 0, 1)[None] / 127.5 - 1}
    source = onnx.load(real_model("ch_PP-OCRv4_det_infer"))
    half = to_fp16(source, [feeds])
    exact, rounded = (run(model, feeds)[0, 0] > 0.3 for model in (source, with_real_rounding(half)))
    assert np.count_nonzero(np.diff(rounded.any(1))) == 2 * 3
    assert (exact & rounded).sum() / (exact | rounded).sum() > 0.85
    assert half.ByteSize() < 0.55 * source.ByteSize()
