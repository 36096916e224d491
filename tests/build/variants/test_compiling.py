"""Which variants `build` compiles, and what it does with a graph that it cannot."""

import numpy as np
import pytest

from tests.support import models
from tests.support.compiling import graph_of, on_onnxruntime, values
from tests.support.models import node
from tests.support.projects import make_project, release_of
from tierwise.build.builder import build
from tierwise.build.variants.compiling import Modules
from tierwise.compiler import UnsupportedError, arithmetic

ONE_SIZE = {"precisions": ["fp32"]}


def test_a_score_that_is_wrong_is_not_hidden_by_the_coordinates_beside_it():
    feeds = {"x": np.vstack([abs(values(4, 50)) * 300, abs(values(80, 50)) / 10])}
    model = graph_of([node("Relu", "x", "y")], feeds)
    right, modules = on_onnxruntime(model, feeds)["y"], Modules(model, {"x": (84, 50)}, None)
    assert np.array_equal(modules.beside(lambda _: {"y": right})(feeds)["y"], right)
    right[40, 7] += 0.05
    with pytest.raises(UnsupportedError, match='another "y"'):
        modules.beside(lambda _: {"y": right})(feeds)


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
