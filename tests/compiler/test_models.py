"""Whole graphs: what is fused and left out, how weights are stored, and what is refused."""

import re

import numpy as np
import onnx
import pytest
from hypothesis import given
from hypothesis import strategies as st
from onnx import TensorProto
from PIL import Image

from tests.support import recurrent
from tests.support.compiling import (
    assert_alike,
    assert_answers_alike,
    compiled_for,
    graph_of,
    kinds,
    values,
)
from tests.support.manual import ROOT
from tests.support.models import node
from tests.support.real_models import real_model
from tierwise.assets import PHOTOS
from tierwise.build.graphs.graph import fed_inputs, shape_of
from tierwise.build.graphs.small_weights import in_int8
from tierwise.build.sources.fetch import fetch_source
from tierwise.compiler import UnsupportedError
from tierwise.compiler.read import OPERATORS

PICTURE = {"x": values(1, 8, 9, 9)}


def test_a_bias_a_silu_and_a_residual_join_their_convolution():
    nodes = [
        node("Conv", "x w b", "sums"),
        node("Sigmoid", "sums", "gate"),
        node("Mul", "sums gate", "active"),
        node("Add", "x active", "y"),
    ]
    compiled = assert_alike(nodes, PICTURE, {"w": values(8, 8, 1, 1), "b": values(8)})
    assert kinds(compiled) == ["convolve"]


@pytest.mark.parametrize(("pads", "is_read_twice"), [(0, False), (1, False), (0, True)])
def test_a_pointwise_convolution_runs_before_an_enlargement_where_it_can(pads, is_read_twice):
    nodes = [
        node("Resize", "x nothing scales", "large", mode="linear"),
        node("Conv", "large w b", "sums", pads=[0, 0, pads, pads]),
        node("Relu", "sums", "y"),
    ]
    constants = {"nothing": np.float32([]), "scales": np.float32([1, 1, 2, 3])}
    constants |= {"w": values(5, 8, 1, 1), "b": values(5)}
    outputs = ("y", "large") if is_read_twice else ("y",)
    _, first, *_ = kinds(assert_alike(nodes, PICTURE, constants, outputs=outputs))
    assert first == ("resample" if pads or is_read_twice else "convolve")


@pytest.mark.parametrize(
    ("dead", "pads", "outputs", "left"),
    [(21, 0, "y", 24), (3, 0, "y", 40), (40, 0, "y", 40), (21, 1, "y", 40), (21, 0, "yb", 40)],
)
def test_dead_channels_are_dropped_where_nothing_can_tell(dead, pads, outputs, left):
    nodes = [
        node("Conv", "x widen first", "a"),
        node("Relu", "a", "b"),
        node("Conv", "b filters second", "c", group=40, pads=[1] * 4),
        node("Clip", "c zero one", "d"),
        node("Conv", "d narrow third", "y", pads=[pads] * 4),
    ]
    constants = {"widen": values(40, 8, 1, 1), "first": values(40), "second": values(40, seed=1)}
    constants |= {"filters": values(40, 1, 3, 3), "narrow": values(6, 40, 1, 1), "third": values(6)}
    constants["filters"][np.random.default_rng(0).permutation(40)[:dead]] = 0
    constants |= {"zero": np.float32(0), "one": np.float32(1)}
    steps = assert_alike(nodes, PICTURE, constants, outputs=outputs).assembly.steps
    assert [one.output.shape[-1] for one, _ in steps if one.kind == "slide"] == [left]


STEPS = {
    "Relu": lambda a, b, out: node("Relu", a, out),
    "Add": lambda a, b, out: node("Add", f"{a} {b}", out),
    "Max": lambda a, b, out: node("Max", f"{a} {b}", out),
    "Turn": lambda a, b, out: node("Transpose", a, out, perm=[0, 2, 3, 1]),
    "Flip": lambda a, b, out: node("Slice", f"{a} back far one back", out),
    "Conv": lambda a, b, out: node("Conv", f"{a} w", out, pads=[1] * 4),
    "Pool": lambda a, b, out: node("MaxPool", a, out, kernel_shape=[3, 3], pads=[1] * 4),
    "Softmax": lambda a, b, out: node("Softmax", a, out, axis=2),
}


@given(
    st.lists(
        st.tuples(st.sampled_from([*STEPS, "Join"]), st.integers(1, 3), st.integers(1, 5)),
        min_size=4,
        max_size=14,
    )
)
def test_any_tangle_of_operators_survives_fusing_and_shared_memory(steps):
    nodes, names = [], ["x"]
    for kind, first, second in steps:
        a, b, out = names[-first % len(names)], names[-second % len(names)], f"t{len(names)}"
        if kind == "Join":
            nodes += [
                node("Concat", f"{a} {b}", f"{out}w", axis=1),
                node("Conv", f"{out}w narrow", out),
            ]
        else:
            nodes.append(STEPS[kind](a, b, out))
        names.append(out)
    constants = {"w": values(6, 6, 3, 3) / 7, "narrow": values(6, 12, 1, 1) / 3}
    constants |= {"back": [-1], "far": [-99], "one": [1]}
    assert_alike(nodes, {"x": values(1, 6, 6, 6)}, constants, outputs=(names[-1], names[-3]))


def test_an_output_that_is_not_wanted_is_not_computed_even_if_it_could_not_be():
    nodes = [node("Relu", "x", "y"), node("LRN", "x", "z", size=3)]
    compiled = compiled_for(graph_of(nodes, PICTURE, outputs="yz"), PICTURE, ["y"])
    assert (kinds(compiled), list(compiled.loaded()(PICTURE))) == (["map"], ["y"])


@pytest.mark.parametrize(
    ("nodes", "message"),
    [
        ([node("LRN", "x", "y", size=3)], "has no LRN"),
        ([node("Conv", "x x", "y")], 'no Conv whose input "x" changes'),
        ([node("Pow", "x x", "y")], "no Pow"),
        (
            [node("Constant", "", "i", value_ints=[1]), node("Slice", "x i i i", "y")],
            '"y" is empty',
        ),
        (
            [node("Cast", "x", "bytes", to=TensorProto.UINT8), node("Cast", "bytes", "y", to=1)],
            "no Cast of uint8",
        ),
        (
            [node("RandomNormal", "", "noise", shape=[1]), node("Add", "x noise", "y")],
            "no RandomNormal",
        ),
    ],
)
def test_what_it_cannot_do_is_named(nodes, message):
    with pytest.raises(UnsupportedError, match=message):
        compiled_for(graph_of(nodes, PICTURE), PICTURE)


def test_weights_take_the_fewest_bytes_that_hold_them_exactly_and_serve_every_size():
    weights = (
        values(32, 64, 3, 3) * np.geomspace(1e-7, 10, 32, dtype=np.float32)[:, None, None, None]
    )
    forms = {
        4: weights,
        2: np.float32(np.float16(weights)),
        1: np.multiply(*in_int8(weights, 0)),
    }
    for size, form in forms.items():
        nodes = [node("Conv", "x w", "sums"), node("Div", "sums peaks", "y")]
        constants = {"w": form, "peaks": np.abs(form).max((1, 2, 3)).reshape(-1, 1, 1)}
        small, large = (assert_alike(nodes, {"x": values(1, 64, n, n)}, constants) for n in (4, 30))
        assert small.weights == large.weights
        assert len(small.weights) / weights.size == pytest.approx(size, abs=0.01)


def test_the_same_graph_gives_the_same_bytes_and_only_one_module_needs_relaxed_simd():
    model, feeds = recurrent.averaging_matte(side=32), {"image": values(1, 3, 32, 32)}
    feeds["state_in"] = values(1, 8, 8, 8)
    first, second = assert_answers_alike(model, feeds), compiled_for(model, feeds)
    assert (first.modules, first.weights) == (second.modules, second.weights)
    relaxed_madd = bytes.fromhex("fd8502")
    assert [relaxed_madd in first.modules[key] for key in (True, False)] == [True, False]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    [
        "selfie_segmentation",
        "face_detection_full_range_sparse",
        "hand_recrop",
        "iris_landmark",
        "ch_PP-OCRv4_det_infer",
        "ch_PP-OCRv4_rec_infer",
    ],
)
def test_a_makers_own_model(name):
    path = real_model(name)
    model = (
        onnx.load(path)
        if path.suffix == ".onnx"
        else fetch_source(path.name, path.parent, None).load()
    )
    [image] = fed_inputs(model)
    photo = Image.open(PHOTOS / "astronaut.jpg")
    if path.suffix == ".onnx":
        x = np.float32(photo.resize((160, 48 if "rec" in name else 96))).transpose(2, 0, 1)
    else:
        x = np.float32(photo.resize(shape_of(image)[2:0:-1]))
    assert_answers_alike(model, {image.name: x[None] / 255}, tolerance=1e-3, is_relaxed=False)


def test_the_manual_lists_every_operator_and_no_other():
    table = (
        (ROOT / "docs/compiled.md").read_text().partition("## Operators")[2].partition("Any ")[0]
    )
    assert set(re.findall(r"`(\w+)`", table)) == OPERATORS.keys()
