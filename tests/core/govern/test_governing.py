"""The governor, driven through the whole agent by simulated devices."""

import asyncio
from dataclasses import replace

import numpy as np
import pytest

from tests.support.simulation import World, simulate, watched
from tests.support.typical import OFFICE_LAPTOP, RELEASE, WITH_GPU


def devices(count, **ranges):
    """Seeded draws from each range. Hypothesis would draw others as the source code changes."""
    rng = np.random.default_rng(0)
    draws = [
        (*(round(rng.uniform(*span), 2) for span in ranges.values()), seed) for seed in range(count)
    ]
    return pytest.mark.parametrize((*ranges, "seed"), draws)


def between(start, end, factor):
    return lambda seconds, _: factor if start <= seconds < end else 1


def p95(world, start, end):
    return np.percentile([ms for at, ms, _ in world.frames if start <= at < end], 95)


def assert_on_the_best_plan_that_fits(world, seconds, slowdown=1):
    """No plan of clearly better quality would fit with room to spare, and this one fits."""
    times = {
        (variant, backend): world.cool_ms(variant, backend) * slowdown
        for variant in RELEASE.variants
        for backend in set(variant.backends) & set(world.speed)
        if not variant.needs
    }
    roomy = [v.quality for (v, _), ms in times.items() if ms * np.exp(2 * world.noise) < 130]
    serving = next(v for v in RELEASE.variants if world.plan.startswith(f"{v.id}@"))
    if roomy:
        assert serving.quality >= max(roomy) - 0.05
        assert p95(world, seconds - 30, seconds) <= 200 * 1.03


@devices(12, speed=(100, 1800), noise=(0, 0.15))
def test_at_a_steady_load_it_settles_without_flapping(speed, noise, seed):
    world = watched(World(speed={"wasm": speed}, noise=noise, seed=seed), 300)
    assert len(world.changes) <= 2
    assert_on_the_best_plan_that_fits(world, 300)


@devices(6, speed=(130, 300), noise=(0, 0.1))
def test_a_fourfold_slow_down_is_absorbed_in_seconds_and_undone(speed, noise, seed):
    world = watched(World(speed={"wasm": speed}, noise=noise, seed=seed), 150, between(30, 90, 4))
    assert p95(world, 35, 90) <= 200
    assert world.changes[0][2] == "overrun"
    assert world.plan == "int8-224@wasm"


def test_a_slow_down_that_leaves_the_plan_only_just_late_is_acted_on_soon():
    def every_fifth_frame_late(seconds, _):
        return 1 if seconds < 20 else 4.6 if len(world.frames) % 5 == 0 else 3.6

    world = World(speed={"wasm": 100})
    watched(world, 40, every_fifth_frame_late)
    assert world.changes[0][0] < 24


@devices(6, peak=(1.5, 5), noise=(0, 0.1))
def test_slow_heating_steps_down_the_variants_and_shows_in_the_descriptor(peak, noise, seed):
    world = World(noise=noise, seed=seed)
    watched(world, 260, lambda seconds, _: 1 + (peak - 1) * min(seconds / 180, 1))
    assert len(world.changes) <= 4
    assert_on_the_best_plan_that_fits(world, 260, peak)
    found = world.emitted("status")[-1]["capabilities"]
    assert found["thermal"] in ("fair", "serious")


@devices(6, period=(15, 40), length=(0.5, 3))
def test_repeated_bursts_are_met_with_back_off(period, length, seed):
    world = World(noise=0.05, seed=seed)
    watched(world, 400, lambda seconds, _: 6 if (seconds + 5) % period < length else 1)
    # The first, and one after each of the waits of 0, 40 and 160 seconds.
    assert len([reason for *_, reason in world.changes if reason == "overrun"]) <= 4


@devices(6, gpu=(20, 6000), cpu=(100, 600))
def test_a_gpu_is_kept_only_if_it_is_worth_it(gpu, cpu, seed):
    world = watched(World(WITH_GPU, {"webgpu": gpu, "wasm": cpu}, 0.05, seed), 90)
    assert_on_the_best_plan_that_fits(world, 90)
    assert len(world.sessions) == 1


def test_lone_spikes_change_nothing():
    assert watched(World(), 120, lambda seconds, _: 10 if seconds % 11 < 0.1 else 1).changes == []


def test_a_severe_overrun_goes_straight_to_a_plan_that_fits():
    [(at, plan, _)] = watched(World(), 30, between(10, 99, 7)).changes
    assert (plan, at < 13) == ("int8-96@wasm", True)


def test_one_burst_does_not_cost_quality_for_long():
    world = watched(World(), 50, between(10, 13, 7))
    assert (world.changes[0][2], world.plan) == ("overrun", "int8-224@wasm")


def test_a_device_that_was_busy_at_the_start_moves_up():
    world = watched(World(), 60, between(0, 12, 5))
    assert (world.emitted("plan")[0]["variant"], world.plan) == ("int8-128", "int8-224@wasm")


def test_it_never_goes_below_min_quality_and_says_that_it_is_over_budget():
    world = watched(World(min_quality=0.8), 60, between(10, 99, 10))
    assert [plan for _, plan, _ in world.changes] == ["int8-160@wasm"]
    assert world.frames[-1][2].plan.over_budget


def test_hidden_time_never_counts_against_a_plan():
    world = World(background="continue")
    world.slowdown = between(10, 30, 10)

    async def scenario():
        await world.agent.start()
        for at, hidden in ((9, True), (30, False)):
            asyncio.get_running_loop().call_at(at, world.agent.signal, hidden, "unknown")
        await world.watch(60)

    simulate(scenario())
    assert p95(world, 12, 28) > 1000
    assert world.changes == []


def test_rare_calls_of_infer_are_governed_but_a_queue_is_not_held_against_the_plan():
    world = World()
    world.slowdown = between(100, 999, 2.5)

    async def scenario():
        await world.agent.start()
        await asyncio.gather(*(world.infer() for _ in range(100)))
        assert world.changes == []
        for _ in range(30):
            await asyncio.sleep(10)
            await world.infer()

    simulate(scenario())
    assert [(plan, reason) for _, plan, reason in world.changes] == [("int8-160@wasm", "overrun")]


def test_pressure_lowers_the_tier_and_its_overrides_act():
    world = World(tier_overrides={"low": {"budget_ms": 50}})

    async def scenario():
        await world.agent.start()
        world.agent.signal(False, "critical")
        await world.watch(5)

    simulate(scenario())
    assert (world.plan, world.emitted("plan")[-1]["tier"]) == ("int8-128@wasm", "low")


@pytest.mark.parametrize(
    ("save_data", "limit_mb", "kept"), [(False, 50, True), (True, 50, False), (False, 5, False)]
)
def test_the_fallback_is_kept_ready_if_downloads_are_welcome(save_data, limit_mb, kept):
    gpu = replace(WITH_GPU, save_data=save_data)
    world = watched(World(gpu, {"webgpu": 20, "wasm": 220}, optional_download_mb=limit_mb), 5)
    assert world.plan == "fp32-224@webgpu"
    assert ("files/int8" in world.fetched) is kept


@pytest.mark.parametrize(("headroom_mb", "most_sessions"), [(2000, 2), (250, 1)])
def test_the_next_plan_loads_beside_the_current_one_if_memory_allows(headroom_mb, most_sessions):
    world = World(replace(OFFICE_LAPTOP, memory_headroom_mb=headroom_mb), variant="int8-96")

    async def scenario():
        await world.agent.start()
        change = world.knowledge.layers.amend({"variant": "fp32-96"}, "test")
        await asyncio.gather(world.watch(5), world.agent.configure(change))

    simulate(scenario())
    assert (world.plan, world.most_sessions) == ("fp32-96@wasm", most_sessions)
    assert ("recovering" in [s["state"] for s in world.emitted("status")[1:-1]]) is (
        most_sessions == 1
    )


@pytest.mark.parametrize(("config", "fps"), [({"max_fps": 2}, 2), ({"duty_cycle": 0.25}, 2.45)])
def test_the_loop_rests_as_the_config_says(config, fps):
    assert len(watched(World(**config), 100).frames) / 100 == pytest.approx(fps, rel=0.05)


def test_a_slow_download_of_a_better_plan_does_not_blind_the_governor():
    world = World(speed={"wasm": 150}, quality_tolerance=0)
    world.download_s = 200
    watched(world, 70, lambda seconds, _: 1.5 if seconds < 10 else 1 if seconds < 50 else 5)
    assert world.emitted("plan")[0]["variant"] == "int8-224"
    assert p95(world, 55, 70) <= 200


def test_a_burst_while_the_lightest_plan_is_timed_does_not_leave_a_heavier_one_as_the_fastest():
    two_rungs = (RELEASE.variant("int8-224"), RELEASE.variant("int8-96"))
    world = World(release=replace(RELEASE, variants=two_rungs))

    async def scenario():
        await world.agent.start()
        await asyncio.sleep(10)
        await world.agent.configure(world.knowledge.layers.amend({"budget_ms": 10}, "test"))
        await world.watch(30)

    world.slowdown = between(10, 12, 12)
    simulate(scenario())
    assert world.plan == "int8-96@wasm"


def test_frames_leave_half_of_the_time_to_the_load_of_a_step_down():
    two_files = (RELEASE.variant("fp32-224"), RELEASE.variant("int8-96"))
    world = World(release=replace(RELEASE, variants=two_files), speed={"wasm": 100})
    watched(world, 30, between(20, 30, 3))
    starts, times = np.array([(1000 * at, ms) for at, ms, _ in world.frames]).T
    rests = np.diff(starts) - times[:-1] - world.take_ms
    [(changed_s, *_)] = world.changes
    is_loading = (starts[:-1] > 20_000) & (starts[:-1] < 1000 * changed_s)
    assert np.isclose(rests, times[:-1], atol=2)[is_loading].any()
    assert rests[~is_loading].max() < 1
