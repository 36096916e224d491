import numpy as np
import pytest

from tests.support.projects import CAT
from tierwise import TierwiseError
from tierwise.assets import PHOTOS, WEB
from tierwise.testing import Harness, classification, detections

RIGHT_HALF = [[0.5, 0], [1, 0], [1, 1], [0.5, 1]]


def person(x, y=240, score=0.9):
    return ("person", score, (x - 40, y - 80, x + 40, y + 80))


def play(rule, scenes, step_ms=100, **config):
    """(time, data) of each event. A scene is a cat's score, or a list of objects."""
    harness, events = Harness(rules={"rule": rule}, **config), []
    for index, scene in enumerate(scenes):
        result = detections(*scene) if isinstance(scene, list) else classification({"cat": scene})
        events += harness.feed(result, index * step_ms)
    assert len({event["id"] for event in events}) == len(events)
    return [(event["timestamp"], event["data"]) for event in events]


def times(events):
    return [at for at, _ in events]


@pytest.mark.parametrize("step_ms", [20, 100, 250])
def test_a_duration_is_time_whatever_the_frame_rate(step_ms):
    rule = {"when": "label", "label": "cat", "for_ms": 500}
    assert times(play(rule, [0.9] * 60, step_ms)) == [500]


def test_a_score_that_hovers_fires_once_and_a_cool_down_spaces_events():
    rule = {"when": "label", "label": "cat"}
    assert times(play(rule, [0.52, 0.48] * 10)) == [0]
    assert times(play({**rule, "cooldown_ms": 700}, [0.9, 0.1] * 10)) == [0, 800, 1600]


def test_a_pause_counts_for_no_duration():
    assert play({"when": "label", "label": "cat", "for_ms": 500}, [0.9, 0.9], 60_000) == []


def test_jitter_on_a_zones_border_is_one_entry_and_vanishing_is_leaving():
    walk = [[person(x)] for x in (260, 300, 330, 318, 324, 317, 340)] + [[]] * 12
    [(entered, data)] = play({"when": "enter", "zone": RIGHT_HALF}, walk)
    assert (entered, data["label"], data["trackId"]) == (200, "person", 1)
    assert times(play({"when": "leave", "zone": RIGHT_HALF}, walk)) == [1700]


@pytest.mark.parametrize(
    "rule", [{"when": "enter", "zone": RIGHT_HALF}, {"when": "count", "at_least": 1}]
)
def test_one_sighting_is_no_duration(rule):
    assert play({**rule, "for_ms": 500}, [[person(400)]] + [[]] * 20) == []
    assert times(play({**rule, "for_ms": 500}, [[person(400)]] * 20)) == [500]


def test_a_dip_in_score_does_not_reset_an_objects_cool_down():
    rule = {"when": "enter", "zone": RIGHT_HALF, "threshold": 0.8, "cooldown_ms": 60_000}
    assert times(play(rule, [[person(400, score=score)] for score in (0.9, 0.55) * 3])) == [0]


def test_a_line_counts_both_directions_but_only_between_its_ends():
    rule = {"when": "cross", "line": [[0.5, 1], [0.5, 0.4]]}
    xs = (260, 300, 322, 318, 350, 380, 340, 300)
    events = play(rule, [[person(x, 380), person(x, 90)] for x in xs])
    assert [(data["side"], data["total"]) for _, data in events] == [("right", 1), ("left", 2)]


def test_a_count_rides_out_a_missed_detection():
    both, one = [person(400), person(560), person(100)], [person(400), person(100)]
    rule = {"when": "count", "label": "person", "zone": RIGHT_HALF, "at_least": 2}
    assert play(rule, [one, both, one, both]) == [(100, {"count": 2, "total": 1})]


def test_ids_survive_a_crossing_and_a_slower_frame_rate(tmp_path):
    (tmp_path / "ids.py").write_text(
        "import tierwise\n@tierwise.on_result\ndef ids(result, emit): emit('ids', ids=result.track_ids)"
    )
    harness = Harness(tmp_path / "ids.py")
    for at_ms in (0, 30, 60, 90, 400, 800, 1200, 1600, 2000):
        moved = at_ms / 5
        [event] = harness.feed(detections(person(100 + moved), person(540 - moved, 260)), at_ms)
        assert event["data"]["ids"] == [1, 2]


def test_a_rule_changes_and_goes_while_running():
    harness = Harness(rules={"cat": {"when": "label", "label": "cat", "threshold": 0.9}})
    assert harness.feed(classification({"cat": 0.7})) == []
    harness.configure(rules={"cat": {"threshold": 0.6}})
    assert len(harness.feed(classification({"cat": 0.7}))) == 1
    harness.configure(rules={"cat": None})
    harness.feed(classification({"cat": 0}))
    assert harness.feed(classification({"cat": 1})) == []


@pytest.mark.parametrize(
    ("rule", "expected"),
    [
        ({"when": "enter"}, "zone needs three"),
        ({"when": "cross", "line": [[0, 0], [0, 0]]}, "two different points"),
        ({"when": "enter", "zone": [[0, 0], [640, 0], [640, 480]]}, "must be 0 to 1"),
        ({"when": "count"}, "at_least"),
    ],
)
def test_a_rule_that_could_never_fire_is_refused(rule, expected):
    with pytest.raises(TierwiseError, match=rf"rules\.door.*{expected}"):
        Harness(rules={"door": rule})


@pytest.mark.parametrize(
    ("pictures", "scores", "variants", "changes"),
    [
        ("aaaabbbb", "aaaabbbb", "11111111", 1),
        ("aaaabbaa", "aaaabbaa", "11111111", 0),
        ("aaaaaaaa", "aaaabbbb", "11112222", 0),
        ("aaaabbbb", "aaaabbbb", "11111222", 1),
    ],
    ids=["a cut", "a glimpse", "another variant's view", "a new plan just after a cut"],
)
def test_the_example_reports_a_scene_that_lasts(pictures, scores, variants, changes):
    harness, events = Harness(WEB / "examples/scene-change/decide.py"), []
    results = {"a": {"cat": 0.9, "cup": 0.1}, "b": {"cat": 0.1, "cup": 0.9}}
    for step, (picture, seen, variant) in enumerate(zip(pictures, scores, variants, strict=True)):
        image = PHOTOS / {"a": "cat.jpg", "b": "coffee.jpg"}[picture]
        events += harness.feed(classification(results[seen]), 200 * step, image, variant)
    assert [event["data"] for event in events] == [{"before": "cat", "after": "cup"}] * changes


def test_hooks_get_the_frame_and_may_replace_both_ends(tmp_path):
    (tmp_path / "hooks.py").write_text(
        """
import tierwise

@tierwise.preprocess
def invert(pixels): return 255 - pixels.transpose(2, 0, 1)

@tierwise.decode
def total(outputs, settings): return {"total": outputs["y"].sum() * settings["gain"]}

@tierwise.on_result
def look(frame, emit): emit("seen", shape=frame.pixels.shape, size=frame.to_pil().size)
"""
    )
    harness = Harness(tmp_path / "hooks.py", settings={"gain": 2})
    assert harness.preprocess(None, size=(4, 2)).tolist() == np.full((1, 3, 2, 4), 255).tolist()
    assert harness.decode({"y": np.ones(3)}) == {"total": 6}
    assert harness.feed({}, image=CAT)[0]["data"] == {"shape": [300, 451, 3], "size": [451, 300]}


@pytest.mark.parametrize(
    ("hook", "expected"),
    [
        ("def f(result): 1 / 0", r'(?s)hooks.py", line 3.*1 / 0.*ZeroDivisionError'),
        ("def f(reslt): pass", 'Did you mean "result"'),
        ("async def f(): pass", "Remove `async`"),
        ("def f(emit): emit('x', y=object())", "not JSON"),
    ],
)
def test_a_hooks_mistake_is_explained(tmp_path, hook, expected):
    (tmp_path / "hooks.py").write_text(f"import tierwise\n@tierwise.on_result\n{hook}")
    with pytest.raises(TierwiseError, match=expected):
        Harness(tmp_path / "hooks.py").feed({})
