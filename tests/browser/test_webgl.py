"""What is rewritten for WebGL gives the host's answers there."""

import numpy as np

from tests.support.exports import Export
from tests.support.models import random
from tests.support.projects import CAT, make_project, run_on_host


def mobile_block():
    """Both hard activations, each straight after a convolution, and driven past both bends."""
    g = Export((32, 32))
    features = g.HardSwish(g.Conv("image", random(6, 3, 4, 4), kernel_shape=[4, 4], strides=[4, 4]))
    squeezed = g.Conv(g.GlobalAveragePool(features), random(6, 6, 1, 1) / 4, kernel_shape=[1, 1])
    gated = g.Mul(features, g.HardSigmoid(squeezed, alpha=0.3, beta=0.4))
    return g.model(g.Flatten(g.GlobalAveragePool(g.Add(gated, g.HardSigmoid(features)))))


def test_hard_activations_run_on_webgl_at_a_size_that_was_not_exported(host, tmp_path):
    model_keys = {"sizes": [32, 24], "webgl_sizes": [24], "precisions": ["fp32"]}
    pinned = {"variant": "webgl-24"}
    dist = make_project(tmp_path, mobile_block(), "classify", model=model_keys, config=pinned)
    agent = host(dist, ()).start(budget_ms=600_000, allow_software_gpu=True)
    result = agent.infer(CAT)
    assert result["plan"]["backend"] == "webgl"
    found, expected = (
        result["predictions"],
        run_on_host(dist, "webgl-24", CAT).to_plain()["predictions"],
    )
    assert [row["index"] for row in found] == [row["index"] for row in expected]
    scores = [[row["score"] for row in rows] for rows in (found, expected)]
    np.testing.assert_allclose(*scores, atol=0.03)
