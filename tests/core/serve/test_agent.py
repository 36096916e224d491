"""The whole agent on simulated devices: what a query, a bad frame and a second source may change."""

import asyncio

import numpy as np
import pytest

from tests.support.simulation import FakeStage, World, simulate
from tests.support.typical import GAMING_PC, OFFICE_LAPTOP
from tierwise import TierwiseError
from tierwise.testing import detections

SPEED = {"webgpu": 20, "webgl": 40, "wasm": 220}
ODD_PICTURE = 2
NAN, FINITE = {"scores": np.array([np.nan, 0])}, {"scores": np.zeros(2)}


@pytest.mark.parametrize("asks", [False, True])
def test_asking_does_not_swallow_a_change_of_tier(asks):
    """The device heats by timings alone, and stays within its budget."""
    world = World(
        budget_ms=1000,
        tier_overrides={"low": {"variant": "int8-96"}},
        tiers=[{"name": "high", "max_thermal": "nominal"}, {"name": "low"}],
    )
    world.slowdown = lambda seconds, _: 1 if seconds < 5 else 2

    async def scenario():
        await world.agent.start()
        watching = asyncio.create_task(world.watch(30))
        while not watching.done():
            asks and world.agent.explain()
            await asyncio.sleep(0.25)

    simulate(scenario())
    assert [(plan, reason) for _, plan, reason in world.changes] == [("int8-96@wasm", "config")]


def test_a_change_of_plan_for_a_new_budget_names_that_budget():
    world = World(budget_ms=1000)

    async def scenario():
        await world.agent.start()
        await world.agent.configure(world.knowledge.layers.amend({"budget_ms": 5}, "test"))

    simulate(scenario())
    assert world.emitted("plan")[-1]["detail"] == "the budget is now 5 ms"


def test_asking_an_idle_agent_shows_the_present_and_changes_nothing():
    world = World()

    async def scenario():
        await world.agent.start()
        await asyncio.sleep(5)
        for pressure in ("critical", "nominal"):
            world.agent.signal(False, pressure)
        await asyncio.sleep(100)
        before, told = world.knowledge, len(world.events)
        assert world.agent.explain()["descriptor"]["tier"] == "mid"
        assert (world.knowledge is before, before.device.tier, len(world.events)) == (
            True,
            "low",
            told,
        )

    simulate(scenario())


def refuse(plan):
    raise TierwiseError("runtime_error", "it cannot reshape an empty tensor")


@pytest.mark.parametrize("device", [GAMING_PC, OFFICE_LAPTOP], ids=["gpu", "cpu"])
@pytest.mark.parametrize(
    ("answer", "code"), [(lambda _: NAN, "non_finite"), (refuse, "runtime_error")]
)
def test_a_frame_that_no_backend_can_answer_fails_alone(device, answer, code):
    world = World(device, SPEED)
    world.pictures[ODD_PICTURE] = answer

    async def scenario():
        await world.agent.start()
        for attempt in range(3):
            before_ms = world.now_ms()
            with pytest.raises(TierwiseError, match="cannot answer this frame") as refusal:
                await world.infer(ODD_PICTURE)
            assert refusal.value.code == code
            assert not attempt or world.now_ms() - before_ms < 500, "it loaded a plan again"
            await world.infer()

    simulate(scenario())
    assert (world.changes, world.emitted("plan_failed"), len(world.sessions)) == ([], [], 1)
    assert not world.knowledge.failures.bans
    assert {status["state"] for status in world.emitted("status") if status["plan"]} == {"serving"}


def test_a_plan_that_overflows_on_a_frame_that_another_can_answer_is_dropped():
    world = World(GAMING_PC, SPEED)
    world.pictures[ODD_PICTURE] = lambda plan: NAN if plan.variant.precision == "fp16" else FINITE

    async def scenario():
        await world.agent.start()
        result = await world.infer(ODD_PICTURE)
        await asyncio.sleep(10)
        return result

    assert simulate(scenario())["plan"]["backend"] == "wasm"
    [failure] = world.emitted("plan_failed")
    assert (failure["plan"]["variant"], failure["code"]) == ("fp16-224", "non_finite")
    assert len(world.sessions) == 1 and not world.plan.startswith("fp16-224")


class ObjectStage(FakeStage):
    """A camera's frames show a person on the left, and the odd picture one on the right."""

    def feeds(self, view, settings):
        return {"variant": self.variant, "picture": 0}

    def decode(self, outputs, view, settings):
        left = 0.5 if view.picture == ODD_PICTURE else 0.3
        return detections(("person", 0.9, (left, 0.2, left + 0.2, 0.8)))


def test_a_photo_during_a_watch_has_tracks_and_rules_of_its_own():
    rules = {
        "line": {"when": "cross", "line": [[0.5, 0], [0.5, 1]]},
        "seen": {"when": "label", "label": "person"},
    }
    world = World(rules=rules)
    world.stage = ObjectStage

    async def scenario():
        await world.agent.start()
        watching = asyncio.create_task(world.watch(3))
        await asyncio.sleep(1)
        photo = await world.infer(ODD_PICTURE)
        await watching
        return photo

    photo, watched = simulate(scenario()), [result for *_, result in world.frames]
    assert [event["name"] for event in photo["events"]] == ["seen"]
    assert [event["name"] for result in watched for event in result.events] == ["seen"]
    assert {int(result.output.track_ids[0]) for result in watched} == {1}
    assert photo["predictions"][0]["trackId"] == 2


def test_the_mark_of_an_attempt_lasts_as_long_as_the_launch():
    world = World()

    async def scenario():
        starting = asyncio.create_task(world.agent.start())
        await asyncio.sleep(0.75)  # it has loaded, and is being verified
        during = world.attempt
        await starting
        return during, world.attempt

    assert simulate(scenario()) == ("int8-224@wasm", None)
