"""Choosing between LiteRT.js and onnxruntime-web."""

from dataclasses import replace

import pytest

from tests.support.ladders import RELEASE, pinned, variant
from tierwise.backends.backend import BackendFacts
from tierwise.core.choose.ranking import Observations, Timing, rank
from tierwise.core.choose.timings import Timings
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import Runtime
from tierwise.native.runtime.providers import for_this_box

CONVERTED = replace(variant("fp32", 224, 2, ("wasm",)), timed_gflops={"wasm": 1})
LITE = replace(
    CONVERTED,
    id="tflite-224",
    file=pinned("tflite"),
    backends=("litert", "litert-webgpu"),
    timed_gflops={"litert": 0.6},
)
BOTH = replace(
    RELEASE,
    runtimes=(*RELEASE.runtimes, Runtime("litert", "1", LITE.backends, ("simd",))),
    variants=(CONVERTED, LITE),
)
CPU = BackendFacts(True, features=("simd",))
DEVICE = Descriptor({"wasm": CPU, "litert": CPU}, cpu_score=1)


def ranked(seen, **settings):
    return [c for c in rank(BOTH, DEVICE, Config(**settings), seen) if c.status != "rejected"]


def test_the_faster_runtime_comes_first_unless_the_config_names_the_other():
    assert [c.plan.backend for c in ranked(Observations())] == ["litert", "wasm"]
    assert [c.plan.backend for c in ranked(Observations(), backends=("wasm",))] == ["wasm"]


def test_a_slow_processor_does_not_make_the_untried_runtime_look_faster():
    lite, other = ranked(Observations({"tflite-224@litert": Timing(600)}))
    assert lite.plan.backend == "litert" and other.cool_ms == pytest.approx(1000, rel=0.05)


def test_nor_does_one_that_has_heated_up():
    plan = ranked(Observations())[0].plan
    timings = Timings().with_pace(plan, 30, 3).with_pace(plan, 300, 3)
    seen = Observations(timings.by_plan, timings.drift)
    assert [c.plan.backend for c in ranked(seen)] == ["litert", "wasm"]


def test_a_box_is_offered_only_the_converted_graph():
    on_box = for_this_box(BOTH, Descriptor({"cpu": BackendFacts(True)}), "1")
    assert [v.backends for v in on_box.variants] == [("cpu",), ()]
