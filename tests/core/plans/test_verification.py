import numpy as np
import pytest

from tierwise import TierwiseError
from tierwise.core.plans.verification import TOLERANCES, require_finite, require_match
from tierwise.formats.release import References
from tierwise.vision.tasks.sketch import SKETCH_LENGTH, sketch

# Like a ResNet's logits: far from zero, so that a plain cosine would call them equal.
FIRST, SECOND = np.random.default_rng(0).normal(-10, 1, (2, 1000))
REFERENCES = References((tuple(sketch(FIRST)), tuple(sketch(SECOND))), max(TOLERANCES.values()))


@pytest.mark.parametrize(
    "wrong", [SECOND, FIRST * 2, np.zeros(1000), FIRST * np.nan, FIRST[::-1], FIRST[:10]]
)
def test_only_the_right_output_passes_even_the_loosest_tolerance(wrong):
    require_match(sketch(FIRST + np.random.default_rng(1).normal(0, 0.05, 1000)), REFERENCES, 0)
    with pytest.raises(TierwiseError, match="failed verification"):
        require_match(sketch(wrong), REFERENCES, 0)


def test_a_sketch_is_short_and_keeps_distances():
    assert len(sketch(FIRST)) == SKETCH_LENGTH
    distance = np.linalg.norm(sketch(FIRST) - sketch(SECOND))
    assert distance == pytest.approx(np.linalg.norm(FIRST - SECOND), rel=0.3)


def test_infinity_is_a_wrong_answer():
    with pytest.raises(TierwiseError, match='NaN or infinity in output "logits"'):
        require_finite({"logits": np.array([1, np.inf])})
