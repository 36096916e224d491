from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.typical import (
    GAMING_PC,
    IPHONE,
    OFFICE_LAPTOP,
    OLD_ANDROID,
    REAL_GPU,
    RELEASE,
    SOFTWARE_GPU,
    device,
)
from tierwise.backends.backend import BackendFacts
from tierwise.core.choose.ranking import Observations, Timing, rank
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import QualityBasis


def ranking(descriptor, evidence=None, **settings):
    return rank(RELEASE, descriptor.overridden({}), Config(**settings), evidence or Observations())


def best(descriptor, evidence=None, **settings):
    return ranking(descriptor, evidence, **settings)[0].plan.id


def reason(plan, descriptor, evidence=None, **settings):
    return next(c.reason for c in ranking(descriptor, evidence, **settings) if c.plan.id == plan)


@pytest.mark.parametrize(
    ("descriptor", "tier", "plan", "runtime"),
    [
        (GAMING_PC, "high", "fp16-224@webgpu", "ort-jspi"),
        (OLD_ANDROID, "low", "int8-128@wasm", "ort-wasm"),
        (IPHONE, "mid", "fp16-224@webgpu", "ort-webgpu"),
        (OFFICE_LAPTOP, "mid", "int8-224@wasm", "ort-wasm"),
        (replace(OLD_ANDROID, memory_mb=2048), "low", "webgl-224@webgl", "ort-webgl"),
    ],
)
def test_typical_devices_get_their_tier_and_plan(descriptor, tier, plan, runtime):
    chosen = ranking(descriptor)[0].plan
    assert (chosen.id, chosen.runtime.name) == (plan, runtime)
    assert Config().tiered(descriptor.overridden({})).tier == tier


def test_unknown_memory_gets_the_cautious_allowance():
    assert "the headroom is 300 MB" in reason("fp32-224@webgpu", IPHONE)


def test_a_tighter_budget_gives_a_lighter_plan():
    plans = [best(OFFICE_LAPTOP, budget_ms=budget) for budget in (200, 60, 35, 20)]
    assert plans == ["int8-224@wasm", "int8-160@wasm", "int8-128@wasm", "int8-96@wasm"]


def test_less_memory_gives_a_lighter_plan():
    assert best(replace(OFFICE_LAPTOP, memory_headroom_mb=108)) == "int8-160@wasm"


def test_a_trifle_of_quality_is_not_worth_a_slower_plan():
    assert best(OFFICE_LAPTOP, budget_ms=1000) == "int8-224@wasm"
    assert "ties in quality" in reason("fp32-224@wasm", OFFICE_LAPTOP, budget_ms=1000)
    assert best(OFFICE_LAPTOP, budget_ms=1000, quality_tolerance=0) == "fp32-224@wasm"


def test_when_nothing_fits_the_fastest_is_flagged():
    first = ranking(OFFICE_LAPTOP, budget_ms=1)[0]
    assert (first.plan.id, first.status) == ("int8-96@wasm", "over_budget")


def test_min_quality_holds_even_over_budget():
    assert best(OFFICE_LAPTOP, budget_ms=1, min_quality=0.8) == "int8-160@wasm"


def test_software_gpus_come_last_unless_allowed():
    emulated = device(webgpu=SOFTWARE_GPU, cpu_score=1.0, memory_mb=8192)
    usable = [c.plan.backend for c in ranking(emulated, budget_ms=1e6) if c.status != "rejected"]
    assert usable == ["wasm"] * 8 + ["webgpu"] * 4
    assert best(emulated, allow_software_gpu=True) == "fp32-224@webgpu"


def test_a_timing_corrects_the_estimates_of_its_engine_only():
    both = device(webgpu=REAL_GPU, cpu_score=1.0, memory_mb=8192)
    slow_gpu = Observations({"fp32-224@webgpu": Timing(3000)})
    by_id = {c.plan.id: c for c in ranking(both, slow_gpu)}
    assert by_id["fp32-96@webgpu"].status == "over_budget"
    assert best(both, slow_gpu) == "int8-224@wasm"


@pytest.mark.parametrize(
    ("plan", "descriptor", "settings", "expected"),
    [
        ("fp16-224@webgpu", device(webgpu=REAL_GPU), {}, "needs shader-f16"),
        ("int8-224@wasm", device(wasm=()), {}, "WebAssembly simd"),
        ("int8-224@wasm", IPHONE, {"backends": ("webgl",)}, "not among the allowed"),
        ("int8-224@wasm", IPHONE, {"variant": "int8-96"}, "pins variant int8-96"),
        ("webgl-224@webgl", Descriptor(), {}, "webgl is unavailable"),
        (
            "fp32-224@webgpu",
            device(
                webgpu=BackendFacts(True, limits={"maxStorageBufferBindingSize": 1e6}),
                memory_mb=8e3,
            ),
            {},
            "buffer limit",
        ),
    ],
)
def test_a_rejection_says_why(plan, descriptor, settings, expected):
    assert expected in reason(plan, descriptor, **settings)


@given(st.floats(0.05, 3), st.floats(5, 2000), st.floats(300, 16000), st.floats(0, 0.3))
def test_nothing_that_fits_is_clearly_better_than_the_choice(score, budget, memory, tolerance):
    descriptor = replace(OLD_ANDROID, cpu_score=score, memory_mb=memory)
    candidates = ranking(descriptor, budget_ms=budget, quality_tolerance=tolerance)
    assert len(candidates) == sum(len(variant.backends) for variant in RELEASE.variants)
    assert all(candidate.reason for candidate in candidates)
    for rival in (c for c in candidates if c.status == "fits"):
        assert candidates[0].status == "fits"
        assert candidates[0].quality >= rival.quality - tolerance


def test_a_users_own_fp16_file_needs_half_floats_on_webgpu_alone():
    own = replace(RELEASE.variant("fp16-224"), backends=("webgpu", "wasm"), needs=())
    gpu = device(webgpu=REAL_GPU, memory_mb=8192).overridden({})
    on_wasm, on_gpu = rank(replace(RELEASE, variants=(own,)), gpu, Config(), Observations())
    assert (on_wasm.status != "rejected", "needs shader-f16" in on_gpu.reason) == (True, True)


def best_of(variants, descriptor=OFFICE_LAPTOP, **settings):
    release = replace(RELEASE, variants=tuple(variants))
    return rank(release, descriptor.overridden({}), Config(**settings), Observations())


def test_a_timing_from_the_build_overrules_what_a_precision_suggests():
    fp32, int8 = (RELEASE.variant(name) for name in ("fp32-224", "int8-224"))
    timed = [replace(v, timed_gflops={"wasm": work}) for v, work in ((fp32, 0.24), (int8, 0.48))]
    assert best_of([fp32, int8], budget_ms=1000)[0].plan.id == "int8-224@wasm"
    assert [(c.plan.id, c.cool_ms) for c in best_of(timed)[:2]] == [
        ("fp32-224@wasm", 11),
        ("int8-224@wasm", 21),
    ]


def test_an_unknown_quality_prefers_the_exact_and_under_a_minimum_never_steps_down():
    basis = QualityBasis("F1", 5, 0, unknown_because="nothing was found")
    variants = [
        replace(RELEASE.variant(name), quality=stand_in, quality_basis=basis)
        for name, stand_in in (("fp32-224", 0.5), ("int8-224", 0.425), ("int8-96", 0.182))
    ]
    first = best_of(variants, budget_ms=1000)[0]
    assert first.plan.id == "fp32-224@wasm" and "quality is unknown" in first.reason
    assert best_of(variants, budget_ms=30)[0].plan.id == "int8-96@wasm"
    usable = [c for c in best_of(variants, budget_ms=30, min_quality=0.8) if c.status != "rejected"]
    assert [candidate.plan.id for candidate in usable] == ["fp32-224@wasm"]
