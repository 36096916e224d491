import numpy as np
import onnx
import pytest
from onnx import helper

from tests.support.exports import Export
from tests.support.models import random
from tierwise.build.graphs import clean
from tierwise.build.graphs.clean import cleaned
from tierwise.build.graphs.webgl import for_webgl
from tierwise.native.runtime.cpu import CpuModel

TRIAL = {"image": random(1, 3, 16, 16)}


def old_export():
    """Lists its weights as inputs, and computes a shape with an operator that WebGL lacks."""
    g = Export((16, 16), opset=9)
    normed = g.BatchNormalization(g.features(4, 8), *np.abs(random(4, 4)))
    model = g.model(g.Mul(normed, g.Expand(2.0, [1, 4, 1, 1])))
    model.ir_version = 3
    model.graph.input.extend(
        helper.make_tensor_value_info(weight.name, weight.data_type, weight.dims)
        for weight in model.graph.initializer
    )
    helper.set_model_props(model, {"names": "['a']", "imgsz": "16"})
    return model


def test_weights_listed_as_inputs_are_folded_and_the_outside_is_kept():
    source = old_export()
    model = cleaned(source, TRIAL, pytest.fail)
    onnx.checker.check_model(model)
    assert [node.op_type for node in for_webgl(model).graph.node] == ["Conv"]
    assert [v.name for v in (*model.graph.input, *model.graph.output)] == ["image", "output0"]
    assert {p.key: p.value for p in model.metadata_props} == {"names": "['a']", "imgsz": "16"}
    assert [opset.domain for opset in model.opset_import] == [""]
    found, expected = (CpuModel(m.SerializeToString())(TRIAL)["output0"] for m in (model, source))
    np.testing.assert_allclose(found, expected, atol=1e-5)
    assert cleaned(source, TRIAL, pytest.fail).SerializeToString() == model.SerializeToString()


def test_a_small_constant_is_not_blown_up():
    g = Export((16, 16))
    large = g.Expand(random(1, 1, 1, 1), [1000, 3, 16, 16])
    model = g.model(g.ReduceMean(g.Mul("image", large), axes=[0]))
    assert cleaned(model, TRIAL, pytest.fail).ByteSize() < 2000


def crashing(_):
    raise RuntimeError("no such operator")


def changing(_):
    g = Export((16, 16))
    return g.model(g.features(4, 8))


@pytest.mark.parametrize(
    ("optimiser", "cause"), [(crashing, "no such operator"), (changing, "changed the output")]
)
def test_the_source_is_used_with_a_note_if_cleaning_goes_wrong(monkeypatch, optimiser, cause):
    monkeypatch.setattr(clean, "folded", optimiser)
    source, said = old_export(), []
    assert cleaned(source, TRIAL, said.append) is source
    [note] = said
    assert cause in note
