import numpy as np
import pytest

from tests.support.exports import Export
from tierwise.build.graphs.webgl import for_webgl
from tierwise.native.runtime.cpu import CpuModel


@pytest.mark.parametrize(
    ("operator", "attributes", "opset"),
    [
        ("HardSigmoid", {}, 9),
        ("HardSigmoid", {"alpha": 0.3, "beta": 0.1}, 11),
        ("HardSwish", {}, 14),
    ],
)
def test_hard_activations_are_spelt_out_exactly(operator, attributes, opset):
    g = Export((8, 8), opset)
    source = g.model(getattr(g, operator)("image", **attributes))
    model = for_webgl(source)
    assert operator not in {node.op_type for node in model.graph.node}
    feeds = {"image": np.linspace(-5, 5, 192, dtype=np.float32).reshape(1, 3, 8, 8)}
    found, expected = (CpuModel(m.SerializeToString())(feeds)["output0"] for m in (model, source))
    np.testing.assert_allclose(found, expected, atol=1e-6)
