from dataclasses import replace

import pytest

from tests.support.typical import RELEASE
from tierwise.build.judge.timing.redundant import redundant

FP32 = replace(RELEASE.variant("fp32-224"), timed_gflops={"wasm": 1.0, "cpu": 1.0})
SLOW = replace(RELEASE.variant("int8-224"), file=FP32.file, timed_gflops={"wasm": 1.6, "cpu": 1.0})


def left_out(*variants, pinned=(), **closeness):
    return redundant(variants, {v.id: closeness.get(v.precision, 1) for v in variants}, pinned)


def test_a_variant_that_gains_nothing_is_left_out_unless_the_config_pins_it():
    assert left_out(FP32, SLOW) == {"int8-224": "fp32-224"}
    assert left_out(FP32, SLOW, pinned={"int8-224"}) == {}


@pytest.mark.parametrize(
    "merit",
    [
        {"file": RELEASE.variant("int8-224").file},
        {"timed_gflops": {"wasm": 0.8, "cpu": 1.0}},
        {"timed_gflops": {"wasm": 1.6, "cpu": 0.5}},
        {"timed_gflops": {}},
        {"quality": 1.01},
        {"backends": ("wasm", "webgl")},
    ],
)
def test_one_merit_keeps_a_variant(merit):
    assert left_out(FP32, replace(SLOW, **merit)) == {}


def test_of_two_equals_the_first_stays():
    assert left_out(FP32, replace(FP32, id="twin")) == {"twin": "fp32-224"}


def test_a_few_easy_labels_do_not_cost_the_better_model():
    small = replace(SLOW, backends=FP32.backends, timed_gflops={"wasm": 0.1, "cpu": 0.1}, quality=1)
    assert left_out(FP32, small) == {"fp32-224": "int8-224"}
    assert left_out(FP32, small, int8=0.8) == {}
