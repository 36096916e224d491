"""Which variants `build` compiles, and what it does with a graph that it cannot."""

from functools import partial

import numpy as np
import pytest
from onnx import TensorProto

from tests.support import models
from tests.support.compiling import assert_answers_alike, graph_of, on_onnxruntime, values
from tests.support.models import node
from tests.support.projects import make_project, release_of
from tierwise.build.builder import build
from tierwise.build.graphs.graph import with_fixed_inputs
from tierwise.build.graphs.small_weights import with_small_weights
from tierwise.build.judge.compiling import Modules
from tierwise.compiler import UnsupportedError, arithmetic

ONE_SIZE = {"precisions": ["fp32"]}


@pytest.mark.parametrize("classes", [1, 80])
def test_a_score_that_is_wrong_is_not_hidden_by_the_coordinates_beside_it(classes):
    feeds = {"x": np.vstack([abs(values(4, 99)) * 300, abs(values(classes, 99)) / 10])}
    model = graph_of([node("Relu", "x", "y")], feeds)
    right, modules = (
        on_onnxruntime(model, feeds)["y"],
        Modules(model, {"x": (4 + classes, 99)}, None),
    )
    assert np.array_equal(modules.beside(lambda _: {"y": right})(feeds)["y"], right)
    right[-1, 7] += 0.05
    with pytest.raises(UnsupportedError, match='another "y"'):
        modules.beside(lambda _: {"y": right})(feeds)


def test_a_model_that_magnifies_rounding_is_excused_only_where_it_does():
    feeds, gains = {"x": abs(values(2, 99)) + 1}, np.float32([[1e5], [1]])
    model = graph_of(
        [node("Mul", "x gains", "fast"), node("Sin", "fast", "y")], feeds, {"gains": gains}
    )
    modules = Modules(model, {"x": (2, 99)}, None)

    def off_in(row):
        return lambda given: {
            "y": on_onnxruntime(model, given)["y"] + 0.05 * np.eye(2)[row, :, None]
        }

    modules.beside(off_in(0))(feeds)
    with pytest.raises(UnsupportedError, match='another "y"'):
        modules.beside(off_in(1))(feeds)


def test_an_fp16_graph_is_not_refused_for_the_rounding_that_its_module_leaves_out(monkeypatch):
    nodes = [
        node("Cast", "x", "half", to=TensorProto.FLOAT16),
        node("Transpose", "half", "turned"),
        node("Cast", "turned", "full", to=TensorProto.FLOAT),
        node("Sin", "full", "y"),
    ]
    feeds = {"x": values(9, 9) + 99}
    model = graph_of(nodes, feeds)

    def checked():
        return Modules(model, {"x": (9, 9)}, None).beside(partial(on_onnxruntime, model))(feeds)

    np.testing.assert_allclose(checked()["y"], np.sin(feeds["x"].T), atol=1e-4)
    monkeypatch.setitem(arithmetic.FUNCTIONS, "Sin", abs)
    with pytest.raises(UnsupportedError, match='another "y"'):
        checked()


@pytest.mark.parametrize("last", ["Conv", "ConvTranspose"])
def test_small_weights_stay_bytes_when_the_compiler_prunes_or_regroups_them(last):
    nodes = [
        node("Conv", "x widen first", "a"),
        node("Relu", "a", "b"),
        node("Conv", "b filters second", "c", group=128),
        node("Relu", "c", "d"),
        node(last, "d last third", "y", strides=[2, 2]),
    ]
    constants = {"widen": values(128, 64, 1, 1), "filters": values(128, 1, 3, 3)}
    constants["last"] = values(128, 128, *[1 if last == "Conv" else 2] * 2)
    weights = sum(one.size for one in constants.values())
    constants |= {name: values(128) for name in ("first", "second", "third")}
    constants["filters"][:8] = 0
    feeds = {"x": values(1, 64, 6, 6)}
    small = with_small_weights(graph_of(nodes, feeds, constants))
    compiled = assert_answers_alike(with_fixed_inputs(small, {"x": (1, 64, 6, 6)}), feeds)
    assert len(compiled.weights) < 1.1 * weights


@pytest.mark.slow
def test_a_graph_stays_on_onnxruntime_if_its_module_differs_or_cannot_be_made(
    tmp_path, monkeypatch
):
    def rebuilt():
        build(tmp_path, (said := []).append)
        return release_of(tmp_path / "dist"), "\n".join(said)

    dist = make_project(tmp_path, models.plain_classifier(), "classify", model=ONE_SIZE)
    assert "compiled" in release_of(dist).variants[0].backends

    monkeypatch.setitem(arithmetic.FUNCTIONS, "Relu", lambda x: x.max(0.1))
    release, said = rebuilt()
    assert 'stays on onnxruntime-web, because its module gave another "scores"' in said
    assert not any(variant.compiled for variant in release.variants)
    assert not any(runtime.is_compiled for runtime in release.runtimes)

    models.save(models.plain_classifier(tail="Softsign"), tmp_path / "model.onnx")
    release, said = rebuilt()
    assert "stays on onnxruntime-web, because the compiler has no Softsign" in said
    assert "wasm" in release.variants[0].backends and not release.variants[0].compiled


def test_sizes_share_their_weights_and_small_ones_are_no_larger_than_int8(resnet):
    variants = {variant.id: variant for variant in release_of(resnet).variants}
    large, small = variants["w8-224"].compiled, variants["w8-96"].compiled
    assert large.weights == small.weights and large.relaxed != small.relaxed
    assert large.weights.size <= variants["int8-224"].file.size
    assert variants["w8-224"].quality > 0.98 and variants["w8-224"].backends == ("compiled",)
    assert variants["int8-224"].compiled is None
