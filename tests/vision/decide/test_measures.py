"""The recipes' measures and gestures, and rules on them, on points whose truth is known."""

import json
from itertools import count, product
from types import SimpleNamespace

import numpy as np
import pytest

from tests.support.anatomy import anatomy_of, body, hand, seen, turned
from tierwise import TierwiseError
from tierwise.formats.anatomy import Anatomy, Measure
from tierwise.formats.config import Layers
from tierwise.formats.schema import Reader, snake_keys, to_data
from tierwise.formats.settings import Camera
from tierwise.testing import Harness, detections
from tierwise.vision.decide.interpreter import Interpreter
from tierwise.vision.decide.scene import Scene

SQUAT = {"when": "repetition", "below": {"knees": 110}, "until": {"knees": 150}}
PINCH = {"when": "measure", "below": {"pinch": 0.3, "index_curl": 125}, "until": {"pinch": 0.5}}
GESTURES = {
    "closed_fist": hand("oooo", "in"),
    "open_palm": hand("||||", "out"),
    "pointing_up": hand("|ooo", "in"),
    "thumb_up": turned(hand("oooo", "out"), -65),
    "thumb_down": turned(hand("oooo", "out"), 115),
    "victory": hand("||oo", "in"),
    "i_love_you": hand("|oo|", "out"),
}


def read(recipe, found, **camera):
    return Interpreter(anatomy_of(recipe)).interpret(found, Camera(**camera))


def labels(*hands, **camera):
    return [gesture["label"] for gesture in read("hands", seen(*hands), **camera).gestures]


def watch(recipe, rule, film, step_ms=100):
    """(frame, data) of each event."""
    scene = Scene(count(1), interpreter=Interpreter(anatomy_of(recipe)))
    config = Layers().add({"rules": {"rule": rule}}, "a test").resolve()
    frames = (SimpleNamespace(width=640, height=480, timestamp=n * step_ms) for n in count())
    due = [scene.update(found, next(frames), config, 0) for found in film]
    return [(step, data) for step, events in enumerate(due) for _, data in events]


def knees(*angles):
    return [seen(body(angle, angle)) for angle in angles]


def test_each_kind_of_measure_has_its_value_in_each_space():
    corner = seen([(0, 0, 0), (0.3, 0, 0), (0.3, -0.4, 1.2), (0.3, 0.4, 0)])
    kinds = (
        Measure("metres", "distance", ((0,), (2,)), "world"),
        Measure("pixels", "distance", ((0,), (2,))),
        Measure("to_a_centre", "distance", ((0,), (2, 3)), "world"),
        Measure("flat", "ratio", ((0,), (2,), (0,), (1,))),
        Measure("deep", "ratio", ((0,), (2,), (0,), (1,)), "xyz"),
        Measure("corner", "angle", ((1,), (0,), (1,), (2,)), "world"),
        Measure("downhill", "tilt", ((0,), (3,))),
        Measure("least", "smallest", of=("flat", "deep")),
        Measure("a_choice_of_choices", "largest", of=("least", "metres")),
    )
    stored = json.dumps(to_data(Anatomy(4, measures=kinds)), sort_keys=True)  # as in a release
    anatomy = Reader("a test").read(Anatomy, json.loads(stored))
    [measures] = Interpreter(anatomy).interpret(corner, Camera()).measures
    right = [1.3, 62.5, 0.45**0.5, 5 / 3, 13 / 3, 90, 143.13, 5 / 3, 5 / 3]
    assert list(measures) == [kind.name for kind in kinds]
    assert list(measures.values()) == pytest.approx(right, rel=1e-4)


@pytest.mark.parametrize("turn", [0, 40, 90])
def test_a_knee_has_its_angle_from_any_side(turn):
    [measures] = read("pose", seen(turned(body(80, 140), 0, turn))).measures
    found = [measures[name] for name in ("left_knee", "right_knee", "knees")]
    assert found == pytest.approx([80, 140, 140], abs=0.01)


def test_a_measure_of_hidden_or_unknown_or_coinciding_points_is_null():
    scores = np.ones((3, 33), np.float32)
    scores[0, 28] = 0.2  # the right ankle
    found = seen(body(80, 140), body(80, 140), body(80, 140), scores=scores)
    found.keypoints.world[1] = 0
    found.keypoints.xy[2] = found.keypoints.world[2] = np.nan
    hidden, coinciding, unknown = read("pose", found).to_plain()["predictions"]
    assert (hidden["measures"]["right_knee"], round(hidden["measures"]["knees"])) == (None, 80)
    assert coinciding["measures"]["knees"] is None and "measures" not in unknown
    json.dumps([hidden, coinciding], allow_nan=False)


def test_a_decode_hook_with_other_keypoints_than_the_declared_is_named():
    with pytest.raises(TierwiseError, match=r"gave 21 keypoints .* declares 33"):
        read("pose", seen(GESTURES["victory"]))


def test_squats_count_once_each_however_the_knees_waver():
    film = knees(170, 108, 112, 107, 140, 100, 165, 120, 170, 90, 160, 149, 151, 80)
    events = watch("pose", SQUAT, film)
    assert [(step, data["count"]) for step, data in events] == [(1, 1), (9, 2), (13, 3)]
    assert events[0][1]["measures"] == {"knees": pytest.approx(108, abs=0.01)}


def test_one_bent_knee_is_no_squat_and_nor_is_being_first_seen_seated():
    assert watch("pose", SQUAT, [seen(body(170, angle)) for angle in (170, 80, 170, 80)]) == []
    assert watch("pose", SQUAT, knees(90, 90, 170)) == []
    assert len(watch("pose", SQUAT, knees(140, 90))) == 1
    assert len(watch("pose", {**SQUAT, "when": "measure"}, knees(90, 90, 170))) == 1


def test_legs_out_of_view_count_nothing_and_end_nothing():
    hidden = np.zeros((1, 33), np.float32)
    standing, seated = (seen(body(angle, angle), scores=hidden) for angle in (170, 90))
    assert watch("pose", SQUAT, [*knees(170), seated, standing, seated]) == []
    assert len(watch("pose", SQUAT, [*knees(170, 90), standing, *knees(90)])) == 1


def test_each_person_has_a_count_of_their_own():
    film = [seen(body(a, a), body(b, b)) for a, b in [(170, 170), (90, 170), (170, 170), (90, 90)]]
    counts = [(d["trackId"], d["count"], d["total"]) for _, d in watch("pose", SQUAT, film)]
    assert counts == [(1, 1, 1), (1, 2, 2), (2, 1, 3)]


@pytest.mark.parametrize(
    ("limits", "values"),
    [
        ({"below": {"x": 100}}, [99, 109, 99, 111, 99]),
        ({"above": {"x": 100}}, [101, 91, 101, 89, 101]),
        ({"above": {"x": 100}, "until": {"x": 50}}, [101, 51, 101, 49, 101]),
        ({"above": {"x": 50}, "below": {"x": 100}}, [70, 105, 70, 40, 70]),
    ],
)
def test_a_rule_fires_again_only_after_its_measure_has_come_back(limits, values):
    harness = Harness(rules={"rule": {"when": "measure", **limits}})
    film = [detections(("one", 1, (0, 0, 9, 9)), measures=[{"x": x}]) for x in values]
    assert [len(harness.feed(found, n)) for n, found in enumerate(film)] == [1, 0, 0, 0, 1]


@pytest.mark.parametrize("usual", [0.2, 0.35])
def test_relative_limits_suit_narrow_and_wide_eyes_and_a_lasting_change(usual):
    rule = {"when": "repetition", "below": {"x": 0.78}, "until": {"x": 0.9}, "relative": True}
    blink = [1, 0.9, 1, 0.7, 0.8, 0.7, 1]
    shares = [*blink, *[0.7] * 30, *blink, *[0.7] * 200, *(0.7 * share for share in blink)]
    harness, box = Harness(rules={"blink": rule}), ("face", 1, (0, 0, 9, 9))
    film = [detections(box, measures=[{"x": usual * share}]) for share in shares]
    steps = [step for step, found in enumerate(film) if harness.feed(found, 100 * step)]
    assert steps == [3, 7, 40, 44, 247]


def test_a_pinch_fires_and_a_fist_does_not():
    apart, pinch = hand("((((", "out"), hand("p(((", "pinching")
    film = [
        seen(one) for one in (apart, pinch, pinch, apart, GESTURES["closed_fist"], apart, pinch)
    ]
    assert [step for step, _ in watch("hands", PINCH, film)] == [1, 6]


def test_the_seven_gestures_of_either_hand_turned_and_shaken():
    noise = np.random.default_rng(0).normal
    for mirror, clockwise, aside in product((1, -1), (-45, 0, 45), (-50, 0, 50, 180)):
        hands = [turned(one * (mirror, 1, 1), clockwise, aside) for one in GESTURES.values()]
        assert labels(*(one + noise(0, 0.001, one.shape) for one in hands)) == list(GESTURES)


@pytest.mark.parametrize("rotation", [90, 180, 270])
def test_up_is_where_the_cameras_rotation_puts_it(rotation):
    hands = [turned(one, -rotation) for one in GESTURES.values()]
    assert labels(*hands, rotation=rotation) == list(GESTURES)


def test_a_relaxed_hand_and_other_signs_are_none():
    others = [
        *(hand("((((", thumb) for thumb in ("loose", "out", "in")),
        *(hand(fingers, "in") for fingers in ("|||o", "||||", "ooo|", "o|oo", "|oo|")),
        *(hand(fingers, "out") for fingers in ("|ooo", "ooo|")),
        hand("p|||", "pinching"),
        turned(GESTURES["pointing_up"], 180),
        turned(GESTURES["thumb_up"], 90),
    ]
    gestures = read("hands", seen(*others)).gestures
    assert [gesture["label"] for gesture in gestures] == ["none"] * len(others)
    assert all(0.5 < gesture["score"] <= 1 for gesture in gestures)


def test_a_gesture_fires_once_it_has_been_held():
    rule = {"when": "gesture", "gesture": "victory", "for_ms": 200}
    signs = {"v": seen(GESTURES["victory"]), ".": seen(hand("((((", "loose"))}
    events = watch("hands", rule, [signs[sign] for sign in "vv.vvvv.vvv...vvv"])
    assert [(step, data["gesture"]) for step, data in events] == [(5, "victory"), (16, "victory")]


def test_a_rule_watches_its_own_stage_alone():
    assert watch("pose", {**SQUAT, "stage": "other"}, knees(170, 90)) == []


def test_the_command_line_keeps_the_names_of_measures():
    named = {"measures": {"leftKnee": 1}}
    assert snake_keys({"trackId": 1, **named}) == {"track_id": 1, **named}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"below": {}, "until": {}}, "needs below or above"),
        ({"below": 110}, "below must be a table"),
        ({"below": {"knees": -1}}, "a limit above 0"),
        ({"above": {"knees": 120}}, "Exchange the two"),
        ({"until": {"knees": 100}}, "not on its way back"),
        ({"until": {"hips": 100}}, "must name it too"),
        ({"when": "count", "at_least": 1}, 'need when = "measure"'),
        ({"relative": True}, "a share of the usual value"),
        ({"when": "gesture"}, "and a gesture"),
    ],
)
def test_a_rule_that_could_not_work_is_refused(change, message):
    with pytest.raises(TierwiseError, match=message):
        Harness(rules={"squat": SQUAT | change})
