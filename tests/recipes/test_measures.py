"""The manual's rules and the recipes' gestures, on the real models."""

import tomllib

import pytest
from PIL import ImageOps

from tests.support.anatomy import anatomy_of
from tests.support.films import Viewer, with_eyes_shut
from tests.support.manual import blocks
from tests.support.people import GREY, subjects

pytestmark = pytest.mark.slow


def test_the_manuals_rule_counts_blinks(recipe):
    [sample] = [block for block in blocks("docs/measures.md", "toml") if "blink" in block]
    viewer = Viewer(recipe("face-mesh"), **tomllib.loads(sample)["config"])
    face = subjects("face")[0]
    mesh, skeleton = viewer.see(face).keypoints.xy[0], anatomy_of("face-mesh").skeleton
    eyes = [skeleton[eye]["points"] for eye in ("left_eye", "right_eye")]
    pictures = {"o": face, "-": with_eyes_shut(face, mesh, eyes)}
    for state in "oo--ooo--oo":
        viewer.see(pictures[state])
    assert [event["data"]["count"] for event in viewer.events] == [1, 2]


def test_an_open_hand_and_a_half_closed_one_keep_their_gestures_turned_and_mirrored(recipe):
    viewer = Viewer(recipe("hands"))
    for picture, label in zip(subjects("hands"), ("open_palm", "none"), strict=True):
        for view in (picture, ImageOps.mirror(picture), picture.rotate(25, fillcolor=GREY)):
            viewer.cut()
            assert [gesture["label"] for gesture in viewer.see(view).gestures] == [label]
