"""Element-wise operators, reductions and moves answer as onnxruntime does, in any layout."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes
from onnx import TensorProto

from tests.support.compiling import assert_alike, compiled_for, graph_of, on_onnxruntime, values
from tests.support.models import node
from tierwise.compiler import UnsupportedError

WIDE_RANGE = np.float32([0, *np.geomspace(1e-6, 80, 200), *-np.geomspace(1e-6, 80, 200)])
shapes = st.lists(st.integers(1, 9), min_size=1, max_size=4)


@st.composite
def turned(draw, shape=shapes):
    """The node that gives "x" in some layout, what it is fed, and the shape of "x"."""
    x = values(*draw(shape))
    order = draw(st.permutations(range(x.ndim)))
    return node("Transpose", "in", "x", perm=order), {"in": x}, x.transpose(order).shape


@pytest.mark.parametrize(
    "name",
    [
        "Neg",
        "Abs",
        "Reciprocal",
        "Sqrt",
        "Floor",
        "Ceil",
        "Round",
        "Exp",
        "Log",
        "Erf",
        "Sin",
        "Cos",
        "Relu",
        "LeakyRelu",
        "Elu",
        "Sigmoid",
        "HardSigmoid",
        "HardSwish",
        "Tanh",
        "Softplus",
        "Mish",
        "Gelu",
    ],
)
def test_each_function_is_exact_over_a_wide_range(name):
    feeds = {"x": WIDE_RANGE}
    model = graph_of([node(name, "x", "y")], feeds, opset=20)
    compiled, expected = compiled_for(model, feeds), on_onnxruntime(model, feeds)["y"]
    slack = 1e-5 if name in ("Sin", "Cos", "Gelu") else 0 if name == "Exp" else 1e-6
    for run in map(compiled.loaded, (True, False)):
        np.testing.assert_allclose(run(feeds)["y"], expected, rtol=1e-5, atol=slack)
        assert np.isnan(run({"x": WIDE_RANGE * np.nan})["y"]).all()


@pytest.mark.parametrize(
    ("given", "opset"),
    [
        (node("LeakyRelu", "x", "y", alpha=0.3), 17),
        (node("HardSigmoid", "x", "y", alpha=0.1, beta=0.3), 17),
        (node("Gelu", "x", "y", approximate="tanh"), 20),
        (node("Clip", "x", "y", min=-0.5, max=0.25), 10),
        (node("Clip", "x low", "y"), 17),
        (node("Pow", "x three", "y"), 17),
        (node("Dropout", "x", "y mask"), 10),
        (node("PRelu", "x slopes", "y"), 17),
        (node("Sum", "x slopes x", "y"), 17),
        (node("BatchNormalization", "x a b a positive", "y", epsilon=0.1), 17),
        (node("InstanceNormalization", "x a b", "y"), 17),
        (node("LayerNormalization", "x a b", "y"), 17),
        (node("GlobalAveragePool", "x", "y"), 17),
        (node("GlobalMaxPool", "x", "y"), 17),
        (node("Softmax", "x", "y", axis=1), 11),
        (node("Slice", "x", "y", starts=[1], ends=[-1], axes=[2]), 9),
        (node("Pad", "x", "y", pads=[0, 1, 2, 0, 0, 0, 1, 3], value=2.0), 10),
        (node("Tile", "x repeats", "y"), 17),
    ],
    ids=lambda given: getattr(given, "op_type", ""),
)
def test_attributes_and_constant_inputs(given, opset):
    constants = {"low": np.float32(-0.2), "three": np.float32(3), "slopes": values(5, 1, 1)}
    constants |= {"a": values(5), "b": values(5, seed=1), "positive": abs(values(5))}
    constants["repeats"] = np.array([1, 2, 1, 3])
    assert_alike([given], {"x": values(2, 5, 6, 5)}, constants, opset=opset)


@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=4, max_side=9),
    st.sampled_from(["Add", "Sub", "Mul", "Div", "Max", "Min"]),
    st.booleans(),
)
def test_broadcasting(shapes, name, is_constant):
    a, b = (np.asarray(values(*shape, seed=i)) for i, shape in enumerate(shapes.input_shapes))
    nodes = [node("Transpose", "in", "a"), node(name, "a b", "y")]
    feeds = {"in": a.T} | ({} if is_constant else {"b": b})
    assert_alike(nodes, feeds, {"b": b} if is_constant else {})


@pytest.mark.parametrize("name", ["Less", "LessOrEqual", "Greater", "GreaterOrEqual", "Equal"])
def test_comparisons_and_logic(name):
    nodes = [
        node(name, "a b", "holds"),
        node("Cast", "a", "is_set", to=TensorProto.BOOL),
        node("Not", "is_set", "is_zero"),
        node("And", "holds is_set", "both"),
        node("Or", "both is_zero", "either"),
        node("Where", "either b ten", "y"),
    ]
    feeds = {"a": values(99).round(), "b": values(99, seed=1).round()}
    assert_alike(nodes, feeds, {"ten": np.float32(10)})


@pytest.mark.parametrize(("name", "fmod"), [("Div", None), ("Mod", 0), ("Mod", 1)])
def test_whole_numbers(name, fmod):
    nodes = [
        node("Cast", "x", "whole", to=TensorProto.INT64),
        node(name, "whole seven", "result", fmod=fmod),
        node("Cast", "result", "y", to=TensorProto.FLOAT),
    ]
    assert_alike(nodes, {"x": values(99) * 300}, {"seven": np.int64(7)}, tolerance=0)


def test_a_picture_of_bytes_is_widened():
    nodes = [
        node("Transpose", "x", "turned", perm=[0, 3, 1, 2]),
        node("Cast", "turned", "y", to=TensorProto.FLOAT),
    ]
    assert_alike(nodes, {"x": np.arange(255, dtype=np.uint8).reshape(1, 5, 17, 3)}, tolerance=0)


@given(
    turned(), st.sampled_from(["Sum", "Mean", "Max", "Min", "Prod", "SumSquare", "L2"]), st.data()
)
def test_reductions(x, name, data):
    first, feeds, shape = x
    axes = data.draw(st.lists(st.integers(-len(shape), -1), min_size=1, unique=True))
    reduction = node(f"Reduce{name}", "x axes", "y", keepdims=data.draw(st.booleans()))
    assert_alike([first, reduction], feeds, {"axes": np.array(axes)}, opset=18)


@given(turned(), st.sampled_from(["Softmax", "LogSoftmax"]), st.data())
def test_softmax_of_large_values(x, name, data):
    first, feeds, shape = x
    softmax = node(name, "x", "y", axis=data.draw(st.integers(0, len(shape) - 1)))
    assert_alike([first, softmax], {"in": feeds["in"] * 3 + 200})


@given(turned(), st.booleans(), st.data())
def test_top_k_and_arg_max_with_ties(x, is_largest, data):
    first, feeds, shape = x
    axis = data.draw(st.integers(0, len(shape) - 1))
    nodes = [
        first,
        node("TopK", "x k", "y places", axis=axis, largest=is_largest),
        node("Cast", "places", "ranks", to=TensorProto.FLOAT),
        node("GatherElements", "x places", "again", axis=axis),
        node("ArgMax" if is_largest else "ArgMin", "x", "place", axis=axis, keepdims=0),
        node("Cast", "place", "best", to=TensorProto.FLOAT),
    ]
    k, outputs = data.draw(st.integers(1, shape[axis])), ("y", "ranks", "again", "best")
    assert_alike(nodes, {"in": (feeds["in"] * 2).round()}, {"k": np.array([k])}, outputs=outputs)


@given(turned(), st.data())
def test_slices_and_gathers(x, data):
    first, feeds, shape = x
    axis = data.draw(st.integers(0, len(shape) - 1))
    index, step = (
        st.integers(-shape[axis], shape[axis] - 1),
        data.draw(st.sampled_from([1, 2, -1, -3])),
    )
    constants = {"start": [data.draw(index)], "end": [step * 99], "axis": [axis], "step": [step]}
    constants["indices"] = data.draw(st.one_of(index, st.lists(index, min_size=1, max_size=6)))
    nodes = [
        first,
        node("Slice", "x start end axis step", "y"),
        node("Gather", "x indices", "z", axis=axis),
    ]
    assert_alike(nodes, feeds, constants, outputs="yz")


@given(
    turned(st.lists(st.integers(3, 8), min_size=1, max_size=4)),
    st.sampled_from(["constant", "reflect", "edge"]),
    st.data(),
)
def test_padding(x, mode, data):
    first, feeds, shape = x
    pads = [data.draw(st.integers(-(mode == "constant"), 2)) for _ in shape * 2]
    assert_alike([first, node("Pad", "x pads", "y", mode=mode)], feeds, {"pads": pads})


@given(turned(st.lists(st.integers(2, 9), min_size=1, max_size=4)), st.data())
def test_splitting_joining_and_reshaping(x, data):
    first, feeds, shape = x
    axis = data.draw(st.integers(0, len(shape) - 1))
    cut = data.draw(st.integers(1, shape[axis] - 1))
    nodes = [
        first,
        node("Split", "x lengths", "a b", axis=axis),
        node("Neg", "a", "negated"),
        node("Concat", "b fixed negated x", "y", axis=axis),
        node("Reshape", "negated shape", "reshaped"),
        node("Abs", "reshaped", "z"),
    ]
    others = [side for other, side in enumerate(shape) if other != axis]
    constants = {"lengths": [cut, shape[axis] - cut], "fixed": values(*shape)}
    constants["shape"] = data.draw(st.permutations([*others, cut]))
    assert_alike(nodes, feeds, constants, outputs="yz")


@pytest.mark.parametrize("mode", ["DCR", "CRD"])
def test_depth_to_space_and_back(mode):
    nodes = [
        node("DepthToSpace", "x", "y", blocksize=2, mode=mode),
        node("SpaceToDepth", "y", "z", blocksize=3),
    ]
    assert_alike(nodes, {"x": values(1, 20, 3, 6)}, outputs="yz")


@pytest.mark.parametrize("exponent", [2.2, 1 / 3, -0.5])
def test_a_fractional_power(exponent):
    nodes = [node("Pow", "x exponent", "y")]
    assert_alike(nodes, {"x": values(99)}, {"exponent": np.float32(exponent)})


@given(turned(), st.data())
def test_assigning_to_a_slice(x, data):
    first, feeds, shape = x
    starts = [data.draw(st.integers(0, side - 1)) for side in shape]
    ends = [data.draw(st.integers(a + 1, side)) for a, side in zip(starts, shape, strict=True)]
    count = data.draw(st.integers(1, len(shape)))
    places = np.stack(np.mgrid[tuple(map(slice, starts[:count], ends[:count]))], axis=-1)
    nodes = [
        first,
        node("Abs", "x", "old"),
        node("Slice", "old starts ends", "part"),
        node("Neg", "part", "new"),
        node("ScatterND", "old places new", "changed"),
        node("Tanh", "changed", "y"),
    ]
    assert_alike(nodes, feeds, {"starts": starts[:count], "ends": ends[:count], "places": places})


@pytest.mark.parametrize(("places", "reduction"), [([0, 2], None), ([1, 0], None), ([0, 1], "add")])
def test_any_other_scattering_is_refused(places, reduction):
    nodes, feeds = [node("ScatterND", "x places new", "y", reduction=reduction)], {"x": values(5)}
    constants = {"places": np.array(places)[:, None], "new": values(2)}
    with pytest.raises(UnsupportedError, match="no ScatterND but to replace a slice"):
        compiled_for(graph_of(nodes, feeds, constants), feeds)


@pytest.mark.parametrize("element", [TensorProto.INT32, TensorProto.INT64])
def test_outputs_of_whole_numbers(element):
    nodes = [
        node("Cast", "x", "y", to=element),
        node("ArgMax", "x", "best", axis=1),
        node("Cast", "best", "z", to=element),
    ]
    feeds = {"x": values(1, 5, 6, 7) * 3000}
    model = graph_of(nodes, feeds, outputs="yz")
    for output in model.graph.output:
        output.type.tensor_type.elem_type = element
    found = compiled_for(model, feeds).loaded()(feeds)
    for name, right in on_onnxruntime(model, feeds).items():
        np.testing.assert_array_equal(found[name], right, strict=True)
