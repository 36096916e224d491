"""Choosing between a compiled model and onnxruntime-web."""

from dataclasses import replace

import pytest

from tests.support.typical import REAL_GPU, RELEASE, pinned, variant
from tierwise.backends.backend import BackendFacts
from tierwise.core.choose.ranking import Observations, Timing, rank
from tierwise.core.choose.timings import Timings
from tierwise.formats.config import Config
from tierwise.formats.descriptor import Descriptor
from tierwise.formats.release import CompiledModel, Runtime
from tierwise.native.runtime.providers import for_this_box


def modules(name, megabytes):
    files = pinned(f"{name}.weights", megabytes), pinned(f"{name}-relaxed"), pinned(f"{name}-plain")
    return CompiledModel(*files, memory_mb=50, gflops=1.2)


EXACT = replace(
    variant("fp32", 224, 8, ("webgpu", "wasm", "compiled")),
    timed_gflops={"wasm": 1},
    compiled=modules("fp32", 8),
)
SMALL = replace(EXACT, id="w8-224", backends=("compiled",), quality=0.99, compiled=modules("w8", 2))
LOADERS = (
    Runtime("compiled-relaxed", "1", ("compiled",), ("simd", "relaxed-simd")),
    Runtime("compiled-simd", "1", ("compiled",), ("simd",)),
)
ONE = replace(RELEASE, runtimes=(*RELEASE.runtimes, *LOADERS), variants=(EXACT,))
BOTH = replace(ONE, variants=(EXACT, SMALL))


def device(*features, **others):
    cpu = BackendFacts(True, features=("simd", *features))
    return Descriptor({"wasm": cpu, "compiled": cpu, **others}, cpu_score=1)


def ranked(seen=None, release=ONE, on=None, **settings):
    ranking = rank(release, on or device(), Config(**settings), seen or Observations())
    return [candidate for candidate in ranking if candidate.status != "rejected"]


def test_the_faster_runtime_comes_first_unless_the_config_names_the_other():
    assert [c.plan.backend for c in ranked()] == ["compiled", "wasm"]
    assert [c.plan.backend for c in ranked(backends=("wasm",))] == ["wasm"]


def test_the_probe_decides_which_module_is_fetched():
    for features, name in (((), "fp32-plain"), (("relaxed-simd",), "fp32-relaxed")):
        files = ranked(on=device(*features))[0].plan.files
        assert files == (EXACT.compiled.weights, pinned(name))


def test_a_faster_gpu_is_worth_its_runtime_only_past_half_the_budget():
    with_gpu = device(webgpu=REAL_GPU)
    [own_ms] = (c.expected_ms for c in ranked(backends=("compiled",)))
    firsts = [ranked(on=with_gpu, budget_ms=times * own_ms)[0] for times in (2.1, 1.9)]
    assert [candidate.plan.backend for candidate in firsts] == ["compiled", "webgpu"]


@pytest.mark.parametrize("exact_ms", [None, 20, 40])
def test_smaller_weights_win_a_tie_whatever_noise_the_timings_have(exact_ms):
    timings = {"w8-224@compiled": Timing(30)}
    timings |= {"fp32-224@compiled": Timing(exact_ms)} if exact_ms else {}
    assert ranked(Observations(timings), BOTH)[0].plan.id == "w8-224@compiled"
    assert ranked(Observations(timings), BOTH, min_quality=1)[0].plan.id == "fp32-224@compiled"


def test_a_slow_processor_does_not_make_the_untried_runtime_look_faster():
    own, other = ranked(Observations({"fp32-224@compiled": Timing(600)}))
    assert own.plan.backend == "compiled" and other.cool_ms == pytest.approx(1000, rel=0.05)


def test_nor_does_one_that_has_heated_up():
    timings = Timings().with_pace(ranked()[0].plan, 30, 3).with_pace(ranked()[0].plan, 300, 3)
    seen = Observations(timings.by_plan, timings.drift)
    assert [c.plan.backend for c in ranked(seen)] == ["compiled", "wasm"]


def test_a_box_is_not_offered_what_only_the_compiler_runs():
    on_box = for_this_box(BOTH, Descriptor({"cpu": BackendFacts(True)}), "1")
    assert [v.backends for v in on_box.variants] == [("cpu",), ()]


def sizes_by_speed(**timings):
    """Of compiled sizes that are all over the budget. The smallest has weights of its own."""

    def at(size, share, like=EXACT):
        cost = replace(EXACT.cost, gflops=share * EXACT.cost.gflops)
        compiled = replace(like.compiled, gflops=share * EXACT.compiled.gflops)
        return replace(EXACT, id=size, quality=share, cost=cost, compiled=compiled)

    release = replace(ONE, variants=(at("large", 1), at("middle", 0.55), at("small", 0.5, SMALL)))
    seen = Observations({f"{size}@compiled": Timing(ms) for size, ms in timings.items()})
    ranking = ranked(seen, release, backends=("compiled",), budget_ms=50)
    return [candidate.plan.variant.id for candidate in ranking]


@pytest.mark.parametrize(
    "timings",
    [
        {"large": 300, "small": 400},
        {"large": 300, "small": 250},
        {"large": 300, "middle": 200, "small": 250},
    ],
)
def test_a_burst_while_the_smallest_size_is_timed_makes_no_other_seem_faster(timings):
    assert sizes_by_speed(**timings) == ["small", "middle", "large"]
