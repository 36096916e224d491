"""What rules and hooks remember outlasts the agent's worker."""

from types import SimpleNamespace

import pytest

from tests.support.hosting import NO_GPU
from tierwise.assets import PHOTOS
from tierwise.browser.keeper import MOST_STATE_BYTES, Keeper
from tierwise.formats.settings import Rule, VisionSettings
from tierwise.lab.devices.camera import fake_camera
from tierwise.testing import detections
from tierwise.vision.decide.decider import Decider
from tierwise.vision.decide.hooks import Script
from tierwise.vision.tasks.stage_results import StageResults

EVERYWHERE = ((0, 0), (1, 0), (1, 1), (0, 1))
RULES = {when: Rule(when=when, zone=EVERYWHERE) for when in ("enter", "leave")}


class Worker:
    def __init__(self, kept, watch=1):
        self.decider, self.now_ms = Decider(Script(), print), 0
        keeper = Keeper(self.decider, dict(kept), kept.update, lambda: self.now_ms)
        self.scenes = self.decider.new_scenes(is_video=True)
        self.note = keeper.keep("watch", watch, self.scenes)

    def events(self, now_ms, *xs):
        self.now_ms, frame = now_ms, SimpleNamespace(width=1000, height=500, timestamp=now_ms)
        found = StageResults()
        found["model"] = detections(*(("person", 0.9, (x, 100, x + 80, 400)) for x in xs))
        _, events = self.decider.decide(self.scenes, found, frame, VisionSettings(rules=RULES))
        self.note(SimpleNamespace(events=events))
        return [(e["name"], e["data"]["trackId"], e["data"]["total"]) for e in events]


def test_who_stayed_keeps_an_id_who_went_leaves_and_the_totals_go_on():
    kept = {}
    assert Worker(kept).events(0, 100, 400) == [("enter", 1, 1), ("enter", 2, 2)]
    second = Worker(kept)
    assert second.events(9_000, 100, 800) == [("enter", 3, 3)]
    later = [second.events(now_ms, 100, 800) for now_ms in range(9_200, 11_000, 200)]
    assert [events for events in later if events] == [[("leave", 2, 1)]]


def test_another_watch_counts_afresh_and_gives_no_id_twice():
    kept = {}
    Worker(kept).events(0, 100)
    assert Worker(kept, watch=2).events(9_000, 100) == [("enter", 2, 1)]


@pytest.mark.parametrize("unfit", [lambda: 0, bytes(MOST_STATE_BYTES)], ids=["code", "large"])
def test_a_state_that_cannot_be_saved_starts_empty_and_never_stale(unfit):
    kept = {}
    first = Worker(kept)
    first.decider.state["count"] = 1
    first.events(0, 100)
    assert Worker(kept).decider.state == {"count": 1}
    first.decider.state |= {"count": 2, "unfit": unfit}
    first.events(2_000, 100)
    second = Worker(kept)
    assert (second.decider.state, second.events(9_000, 100)) == ({}, [])


def test_a_face_enters_once_though_the_worker_dies(host, recipe, tmp_path):
    camera = fake_camera([(PHOTOS / "astronaut.jpg", 0)], tmp_path / "film.mjpeg", (512, 512))
    rules = {"visitor": {"when": "enter", "zone": EVERYWHERE}}
    agent = host(recipe("face") / "dist", NO_GPU + camera).start(budget_ms=60_000, rules=rules)
    agent.evaluate("async () => { await agent.watch(); await until(() => seen.event.length); }")
    [worker] = (one for one in agent.page.workers if one.evaluate("name") == "tierwise-agent")
    worker.evaluate("setTimeout(() => close())")
    agent.evaluate(
        "async () => { await until(() => seen.state.length > 1); await moreResults(5); }"
    )
    events, [face] = agent.evaluate("() => [seen.event, seen.result.at(-1).predictions]")
    assert [event["data"]["trackId"] for event in events] == [face["trackId"]]
