"""Gestures from folders of pictures. Each picture's colour names the made-up hand that it shows."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

from tests.support.anatomy import declared_in, hand, seen, turned
from tests.support.families import FAMILIES
from tests.support.projects import make_project, painted, tierwise
from tierwise import TierwiseError
from tierwise.build.anatomy.anatomies import Anatomies
from tierwise.build.cache.keys import Key, Witness
from tierwise.build.recipes import init_recipe
from tierwise.formats.settings import Camera
from tierwise.vision.decide.interpreter import Interpreter

THREE, CALL, GUN = hand("|||o", "in"), hand("ooo|", "out"), hand("|ooo", "out")


def takes(shape, count=4):
    noise = np.random.default_rng(count).normal
    return [turned(shape, *noise(0, 10, 2)) + noise(0, 0.001, shape.shape) for _ in range(count)]


@pytest.fixture
def learned(tmp_path):
    """Gives what `build` says, and a function that names hands. None is a picture of no hand."""

    def learn(folders, **keys):
        init_recipe(tmp_path, "hands")
        hands, said = [], []
        for label, shown in folders.items():
            (folder := tmp_path / "signs" / label).mkdir(parents=True, exist_ok=True)
            for number, one in enumerate(shown):
                Image.new("L", (8, 8), len(hands)).save(folder / f"{number}.png")
                hands.append(seen(THREE)[:0] if one is None else seen(one))
        declared = declared_in(tmp_path)
        entry = replace(declared.entry, gesture_pictures="signs", **keys)
        anatomies = Anatomies({"model": replace(declared, entry=entry)}, tmp_path, said.append)
        anatomy = anatomies.learned(
            lambda frame: {"model": hands[frame.image.getpixel((0, 0))[0]]},
            Key.of(Witness("the hands are made up")),
        )

        def name(*shown, scores=None, **camera):
            found = seen(*shown, scores=scores)
            gestures = Interpreter(anatomy["model"]).interpret(found, Camera(**camera)).gestures
            return [gesture["label"] for gesture in gestures]

        return "\n".join(said), name

    return learn


def test_own_signs_are_known_in_either_hand_and_others_are_not(learned):
    said, name = learned({"three": takes(THREE), "call me": takes(CALL)})
    assert "held out in turn, 8 of 8 are named rightly" in said
    assert "whole label held out, 8 of 8 are rightly none" in said
    assert name(turned(THREE, 80, 40), 2 * CALL * (-1, 1, 1)) == ["three", "call me"]
    assert name(GUN, hand("((((", "loose"), hand("||oo", "in")) == ["none", "none", "victory"]
    assert name(THREE, scores=np.zeros((1, 21))) == ["none"]


def test_the_way_that_a_shape_points_tells_labels_apart_and_a_none_folder_refuses(learned):
    left, right, down = turned(GUN, -90), turned(GUN, 90), turned(GUN, 180)
    _, name = learned({"left": takes(left), "right": takes(right), "None": takes(down, 1)})
    assert name(left, right, down) == ["left", "right", "none"]
    assert name(turned(left, 180), rotation=180) == ["left"]


def test_a_misplaced_picture_and_those_that_are_not_used_are_named(learned, tmp_path):
    (tmp_path / "signs/three").mkdir(parents=True)
    (tmp_path / "signs/three/cut.jpg").write_bytes(b"\xff\xd8")
    (tmp_path / "signs/three/photo.heic").touch()
    said, _ = learned({"three": [*takes(THREE), CALL, None], "call": takes(CALL, 5), "": [GUN]})
    assert "three: 4 of 5; taken for call: three/4.png" in said
    assert "finds nothing in it): three/5.png" in said and "label's folder): 0.png" in said
    assert "as a picture): three/cut.jpg" in said and "PNG): three/photo.heic" in said


@pytest.mark.slow
def test_a_users_own_model_learns_from_pictures_and_a_box_fires_on_them(tmp_path):
    """Its joints lie along the diagonal of the red part, so only their direction differs."""
    for label, (width, height) in {"flat": (300, 60), "steep": (60, 300)}.items():
        (folder := tmp_path / "poses" / label).mkdir(parents=True)
        for at in (40, 80, 120):
            painted(folder / f"{at}.png", ("red", (at, at, at + width, at + height)))
    said, rules = [], {"up": {"when": "gesture", "gesture": "steep"}}
    keys = {"precisions": ["fp32"], "webgl_sizes": [], "gesture_pictures": "poses"}
    make_project(
        tmp_path, FAMILIES["pose"].model(), say=said.append, model=keys, config={"rules": rules}
    )
    assert "6 of 6 are named rightly" in " ".join(said)
    picture = painted(tmp_path / "new.png", ("red", (300, 100, 380, 340)))
    done = tierwise("run", picture, "--native", "--json", cwd=tmp_path)
    [result] = [line for line in map(json.loads, done.stdout.splitlines()) if "events" in line]
    [found], [event] = result["predictions"], result["events"]
    assert (found["gesture"]["label"], event["name"]) == ("steep", "up")
    assert found["measures"]["left_knee"] == pytest.approx(180, abs=0.5)


def test_only_the_named_points_are_compared(learned):
    _, name = learned({"gun": takes(GUN)}, gesture_points=("thumb", "index", "pinky_mcp"))
    assert name(hand("|(((", "out"), hand("o(((", "in")) == ["gun", "none"]


@pytest.mark.parametrize(
    ("shown", "message"),
    [([GUN] * 2, '3 pictures for "gun", and has 2'), ([GUN, None, None], "finds its subject")],
)
def test_too_few_pictures_are_refused(learned, shown, message):
    with pytest.raises(TierwiseError, match=message):
        learned({"gun": shown})
