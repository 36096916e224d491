import asyncio
import json
from dataclasses import replace

import pytest

from tests.support.simulation import World, simulate
from tests.support.typical import OFFICE_LAPTOP, REAL_GPU, device
from tierwise import TierwiseError
from tierwise.core.choose.facts import Recalled
from tierwise.core.choose.memory import DAY_MS

WITH_GPU = device(webgpu=REAL_GPU, webgl=REAL_GPU, cores=4, cpu_score=1.0, memory_mb=8192)
SPEED = {"webgpu": 20, "webgl": 40, "wasm": 220}


def started(world, stored=None, unfinished=(), days_later=0, killed=()):
    world.learn(Recalled(stored, unfinished, world.epoch + days_later * DAY_MS, killed))
    simulate(world.agent.start())
    return world


def test_a_lost_gpu_loses_no_request_and_lowers_the_tier():
    world = World(WITH_GPU, SPEED)

    async def scenario():
        await world.agent.start()
        world.run_faults["webgpu"] = TierwiseError("gpu_lost", "the GPU was lost")
        return await asyncio.gather(*(world.infer() for _ in range(5)))

    plans = {(r["plan"]["backend"], r["plan"]["tier"]) for r in simulate(scenario())}
    assert plans == {("wasm", "mid")}
    assert world.emitted("plan")[0]["tier"] == "high"
    assert "recovering" in [status["state"] for status in world.emitted("status")[1:]]


def test_a_load_that_hangs_with_threads_is_tried_without():
    world = World(device(("simd", "threads"), cores=4, cpu_score=1.0))
    world.load_faults["wasmx4"] = TierwiseError("load_timeout", "silent")
    assert started(world).emitted("plan")[0]["threads"] == 1


def test_with_no_plan_left_calls_reject_at_once_until_the_cause_goes_away():
    world = World()

    async def scenario():
        await world.agent.start()
        world.load_faults["wasm"] = TierwiseError("runtime_error", "out of memory")
        next(iter(world.sessions)).die(TierwiseError("runtime_crashed", "killed"))
        await asyncio.sleep(100)
        before_ms = world.now_ms()
        with pytest.raises(TierwiseError, match=r"(?s)webgpu is unavailable.*out of memory"):
            await world.infer()
        assert world.now_ms() - before_ms < 20
        assert world.emitted("status")[-1]["state"] == "failed"
        world.load_faults.clear()
        await asyncio.sleep(40)
        return await world.infer()

    assert simulate(scenario())["plan"]["variant"] == "int8-224"
    assert len(world.emitted("error")) == len(world.sessions) == 1


def test_the_next_visit_starts_from_what_this_one_learned():
    first = World(WITH_GPU, {"webgpu": 5000, "webgl": 40, "wasm": 220})
    first.wrong = {"webgl-224@webgl"}
    stored = json.loads(json.dumps(started(first).stored))
    assert "files/fp32" in first.fetched

    second = started(World(WITH_GPU, first.speed), stored)
    assert (second.plan, second.fetched) == (first.plan, {"files/wasm.js", "files/int8"})


@pytest.mark.parametrize(
    ("change", "days_later", "recalled"),
    [
        ({}, 6, True),
        ({}, 8, False),
        ({"browser": "Chrome 999"}, 0, False),
        ({"cores": 2}, 0, False),
    ],
)
def test_memories_expire_and_belong_to_one_browser_and_device(change, days_later, recalled):
    stored = started(World()).stored
    world = World(replace(OFFICE_LAPTOP, **change))
    world.learn(Recalled(stored, (), world.epoch + days_later * DAY_MS))
    assert (world.knowledge.ranking()[0].source == "remembered") is recalled


@pytest.mark.parametrize("stored", ["junk", {"format": 2}, {"device": 1, "notes": []}])
def test_a_damaged_memory_is_ignored(stored):
    assert started(World(), stored).plan == "int8-224@wasm"


@pytest.mark.parametrize(("crashes", "plan"), [(1, "fp32-224@webgpu"), (2, "webgl-224@webgl")])
def test_two_unfinished_loads_lead_to_a_lighter_plan(crashes, plan):
    assert started(World(WITH_GPU, SPEED), None, ["fp32-224@webgpu"] * crashes).plan == plan


def test_a_death_while_serving_bars_the_gpu_backend_briefly_and_a_second_for_days():
    def visit(stored=None, **history):
        return started(World(WITH_GPU, SPEED), stored, **history)

    once = visit(killed=["fp32-224@webgpu"])
    assert once.plan == visit(once.stored).plan == "webgl-224@webgl"
    assert visit(once.stored, days_later=0.01).plan == "fp32-224@webgpu"
    twice = visit(once.stored, killed=["fp32-224@webgpu"])
    assert visit(twice.stored, days_later=2).plan == "webgl-224@webgl"
    assert visit(twice.stored, days_later=100).plan == "fp32-224@webgpu"


def test_a_death_while_serving_on_the_cpu_leads_to_a_lighter_plan_but_never_to_none():
    killed = ["int8-224@wasm"] * 2
    assert started(World(), killed=killed).plan != "int8-224@wasm"
    assert started(World(variant="int8-224"), killed=killed).plan == "int8-224@wasm"


def test_a_load_that_succeeds_clears_the_count():
    stored = started(World()).stored
    for _ in range(3):
        world = started(World(), stored, ["int8-224@wasm"])
        assert world.plan == "int8-224@wasm"
        stored = world.stored


def test_with_no_lighter_plan_crashes_bring_only_a_pause():
    world = World(variant="int8-224")
    with pytest.raises(TierwiseError, match="the tab died 2 times"):
        started(world, None, ["int8-224@wasm"] * 2)
    assert started(World(variant="int8-224"), world.stored, days_later=0.01).plan == "int8-224@wasm"


def test_an_unforeseen_error_in_a_load_leads_to_the_next_plan():
    world = World(WITH_GPU, SPEED)
    world.load_faults["webgpu"] = MemoryError()
    assert started(world).plan == "webgl-224@webgl"


@pytest.mark.parametrize(
    ("change", "cause"),
    [({"backends": ["webgl"]}, "webgl is unavailable"), ({"variant": "fp32-224"}, "no memory")],
    ids=["foreseen", "in the load"],
)
def test_settings_that_leave_no_plan_are_refused_and_the_old_ones_stay(change, cause):
    world = World()
    load = world.open

    async def only_int8(plan, timeout_ms):
        if plan.variant.precision != "int8":
            raise TierwiseError("runtime_error", "no memory")
        return await load(plan, timeout_ms)

    async def scenario():
        await world.agent.start()
        before = world.knowledge.config
        with pytest.raises(TierwiseError, match=cause):
            await world.agent.configure(world.knowledge.layers.amend(change, "test"))
        assert world.knowledge.config == before
        return await world.infer()

    world.open = only_int8
    assert simulate(scenario())["plan"]["variant"] == "int8-224"


def test_a_setting_that_cures_a_failure_is_waited_for():
    world = World(WITH_GPU, SPEED, backends=["webgpu"])

    async def scenario():
        await world.agent.start()
        world.run_faults["webgpu"] = world.load_faults["webgpu"] = TierwiseError("gpu_lost", "gone")
        with pytest.raises(TierwiseError, match="No plan"):
            await world.infer()
        await world.agent.configure(world.knowledge.layers.amend({"backends": ["wasm"]}, "test"))
        return await world.infer()

    assert simulate(scenario())["plan"]["backend"] == "wasm"
    assert [error["code"] for error in world.emitted("error")] == ["no_plan"]
