"""What makes the agent quicker, on simulated devices."""

from dataclasses import replace

import pytest

from tests.support.simulation import World, simulate, watched
from tests.support.typical import RELEASE, WITH_GPU, device
from tierwise import TierwiseError
from tierwise.core.choose.facts import Recalled
from tierwise.core.choose.head_start import guesses_for
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec

EIGHT_CORES = device(("simd", "threads"), cores=8, cpu_score=1.0, memory_mb=8192)


def next_visit(world, *arguments, **options):
    later = World(*arguments, **options)
    later.learn(Recalled(world.stored, (), world.epoch + 1000))
    return later


def test_a_stalled_run_delays_no_other_frame():
    world = World(variant="int8-224")
    watched(world, 20, lambda seconds, _: 10 if 10 <= seconds < 10.1 else 1)
    assert sum(ms > 200 for _, ms, _ in world.frames) == 1


@pytest.mark.parametrize(
    ("cost", "threads"), [({"wasmx8": 0.6}, 8), ({"wasmx2": 0.7}, 2), ({"wasmx8": 0.95}, 4)]
)
def test_the_number_of_threads_is_settled_by_timing_and_remembered(cost, threads):
    world = World(EIGHT_CORES, variant="int8-224")
    world.engine_cost = cost
    watched(world, 60)
    assert world.emitted("plan")[-1]["threads"] == threads
    assert [reason for *_, reason in world.changes] == ["tuning"] * (threads != 4)
    later = watched(next_visit(world, EIGHT_CORES, variant="int8-224"), 60)
    assert (later.emitted("plan")[0]["threads"], later.most_sessions) == (threads, 1)


def test_a_number_of_threads_in_the_config_is_left_alone():
    assert watched(World(EIGHT_CORES, threads=3), 60).most_sessions == 1


@pytest.mark.parametrize("outcome", ["faster", "slower", "refused"])
def test_graph_capture_serves_only_if_it_loads_and_is_faster(outcome):
    world = World(WITH_GPU, {"webgpu": 20, "wasm": 220})
    world.engine_cost = {"webgpu+capture": 1.1 if outcome == "slower" else 0.5}
    if outcome == "refused":
        world.load_faults["webgpu+capture"] = TierwiseError("runtime_error", "it has CPU nodes")
    [session] = watched(world, 60).sessions
    assert session.plan.id == "fp32-224@webgpu" + "+capture" * (outcome == "faster")


def test_a_second_visit_skips_the_verification_of_wasm_but_not_of_a_gpu():
    runs = {}
    for backend in ("wasm", "webgpu"):
        setup = (WITH_GPU, {"webgpu": 20, "wasm": 220})
        first = watched(World(*setup, backends=[backend]), 1)
        second = next_visit(first, *setup, backends=[backend])
        simulate(second.agent.start())
        runs[backend] = second.runs
    assert runs["wasm"] == 0 and runs["webgpu"] >= 2


@pytest.mark.parametrize(
    ("save_data", "gpu_ms", "last"),
    [(False, 20, "fp32-224@webgpu"), (True, 20, "int8-224@wasm"), (False, 900, "int8-224@wasm")],
)
def test_a_plan_with_a_head_start_serves_while_the_best_one_downloads(save_data, gpu_ms, last):
    world = World(replace(WITH_GPU, save_data=save_data), {"webgpu": gpu_ms, "wasm": 220})
    world.head_start, world.download_s = ("files/int8", "wasm"), 5
    watched(world, 19)
    assert (world.emitted("plan")[0]["variant"], world.plan) == ("int8-224", last)
    assert len(world.sessions) == 1


def test_there_is_a_first_guess_only_if_every_cpu_would_choose_the_same_file():
    release = replace(RELEASE, models={"main": ModelSpec("classify", InputSpec(), OutputSpec())})
    guesses = guesses_for(release)
    assert {guess.head_start["load"]["model"]["uri"] for guess in guesses} == {"files/int8"}
    assert [guess.head_start["load"]["threads"] for guess in guesses] == [4, 3, 2, 1]
    assert guesses_for(replace(release, config={"quality_tolerance": 0})) == ()
    assert guesses_for(replace(release, config={"backends": ["webgpu"]})) == ()
