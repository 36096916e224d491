"""The recipes' real models on moving pictures, against MediaPipe's own Python package."""

import sys

import numpy as np
import pytest
from PIL import ImageOps

from tests.support.films import (
    SIZE,
    Viewer,
    cut_out,
    on_mediapipe,
    staged,
    subject,
    swaying,
    turned_heads,
)
from tests.support.people import WORLD_LIMITS, distance, subjects
from tierwise.vision.pipeline.continuity import Effort

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(sys.version_info >= (3, 13), reason="MediaPipe 0.10.14 has no wheel"),
]
LANDMARKS = ("face-mesh", "hands", "pose")


def ids_from_the_left(found):
    return found.track_ids[np.argsort(found.xyxy[:, 0] + found.xyxy[:, 2])].tolist()


def both(name):
    picture = ImageOps.contain(subject(name), (310, 310))
    return (picture, 160), (ImageOps.mirror(picture), 480)


@pytest.mark.parametrize(
    ("name", "z_limit"), [("face-mesh", 0.03), ("hands", 0.03), ("pose", 0.15)]
)
def test_every_field_of_a_moving_subject_is_mediapipes(recipe, name, z_limit):
    viewer, film = Viewer(recipe(name)), [swaying(name, step) for step in range(24)]
    apart, z_apart, hidden_apart, metres = [], [], [], []
    for picture, [theirs] in zip(film, on_mediapipe(name, film), strict=True):
        found, points = viewer.see(picture), np.array(theirs["points"]) * (*SIZE, 1)
        assert found.track_ids.tolist() == [1] and found.scores[0] > 0.5
        apart.append(distance(found.keypoints.xy[0], points[:, :2], points[:, 2] > 0.5))
        z = np.multiply(theirs["z"], SIZE[0])
        z_apart.append(np.abs(found.keypoints.z[0] - z).mean() / np.ptp(z))
        if theirs["world"]:
            metres.append(np.linalg.norm(found.keypoints.world[0] - theirs["world"], axis=1).mean())
        if name == "hands":  # MediaPipe names the side as in a mirror
            assert found.names == [{"Left": "right", "Right": "left"}[theirs["side"]]]
        if name == "pose":
            hidden_apart.append(np.abs(found.keypoints.scores[0] - points[:, 2]).max())
    xy, z, visibility = max(apart), np.mean(z_apart), max(hidden_apart, default=0)
    print(f"{name}: points {xy:.1%}, z {z:.1%}, visibility {visibility:.2f}")
    assert xy < 0.02 and z < z_limit and visibility < 0.1
    if name in WORLD_LIMITS:
        print(f"{name}: {1000 * np.mean(metres):.1f} mm on average")
        assert np.mean(metres) < WORLD_LIMITS[name]


def test_every_field_of_a_moving_face_is_mediapipes(recipe):
    viewer = Viewer(recipe("face"), smoothing=False)  # MediaPipe does not smooth these points
    film = [swaying("face", step) for step in range(24)]
    for picture, [theirs] in zip(film, on_mediapipe("face", film), strict=True):
        found, corners = viewer.see(picture), np.array(theirs["points"])[:, :2] * SIZE
        np.testing.assert_allclose(found.xyxy, corners.reshape(1, 4), atol=2)
        np.testing.assert_allclose(found.scores, [theirs["score"]], atol=0.02)
        points = np.multiply(theirs["keypoints"], SIZE)
        np.testing.assert_allclose(found.keypoints.xy[0], points, atol=2)


@pytest.mark.parametrize("name", LANDMARKS)
def test_points_come_to_rest_on_a_still_picture(recipe, name):
    viewer, picture = Viewer(recipe(name)), swaying(name, 0)
    points = [viewer.see(picture).keypoints.xy[0] for _ in range(45)][10:]
    assert np.linalg.norm(np.diff(points, axis=0), axis=2).mean() < 0.2


@pytest.mark.parametrize("frame_ms", [33, 400])
def test_a_hidden_hand_comes_straight_back_under_its_id(recipe, frame_ms):
    viewer, (left, right) = Viewer(recipe("hands"), frame_ms, detect_every=25), both("hands")
    film = [staged(left, right)] * 3 + [staged(left)] * 3 + [staged(left, right)]
    ids = [ids_from_the_left(viewer.see(picture)) for picture in film]
    assert len(ids[0]) == 2 and ids[3:] == [ids[0][:1]] * 3 + [ids[0]]


@pytest.mark.parametrize(("shift", "name"), [(110, "face-mesh"), (200, "pose")])
def test_a_cut_that_nothing_announces_misplaces_points_for_one_frame(recipe, name, shift):
    viewer, after = Viewer(recipe(name)), staged((subject(name), 220 + shift))
    for picture in [staged((subject(name), 220))] * 4 + [after]:
        viewer.see(picture)
    [ours], [right] = viewer.see(after).keypoints.xy, Viewer(recipe(name)).see(after).keypoints.xy
    assert distance(ours, right, slice(None)) < 0.05


@pytest.mark.parametrize(("name", "stands_still"), [("pose", False), ("face-mesh", True)])
def test_people_who_pass_each_other_keep_their_ids(recipe, name, stands_still):
    if name == "pose":
        behind = cut_out("basketball1.png", 440)
        in_front = ImageOps.mirror(cut_out("basketball1.png", 470))
    else:
        behind = subject(name).resize((300, 300)).crop((50, 0, 260, 260))
        in_front = ImageOps.mirror(behind).resize((240, 300))
    viewer = Viewer(recipe(name), frame_ms=125)
    film = [
        staged((behind, x), (in_front, 320 if stands_still else 640 - x))
        for x in np.linspace(90, 550, 32)
    ]
    ids = [ids_from_the_left(viewer.see(picture)) for picture in film]
    assert len(ids[4]) == 2 and min(map(len, ids)) < 2 and ids[-1] == ids[4][::-1]


def test_a_face_that_is_given_up_causes_no_event_until_it_really_goes(recipe):
    everywhere = [[0, 0], [1, 0], [1, 1], [0, 1]]
    rules = {"left": {"when": "leave", "zone": everywhere}, "few": {"when": "count", "at_most": 1}}
    viewer, faces = Viewer(recipe("face-mesh"), 200, rules=rules), both("face-mesh")
    picture, one = staged(*faces), Effort(objects=1)
    before = ids_from_the_left(viewer.see(picture))
    assert [len(viewer.see(picture, one)) for _ in range(30)] == [1] * 30
    assert ids_from_the_left(viewer.see(picture)) == before and viewer.events == []

    [kept] = viewer.see(picture, one).track_ids
    for _ in range(32):
        viewer.see(staged(faces[before.index(kept)]), one)
    assert [event["name"] for event in viewer.events] == ["left", "few"]


@pytest.mark.parametrize(("name", "limit"), [("face-mesh", 5), ("iris", 8)])
def test_a_head_that_is_turned_by_known_angles(recipe, name, limit):
    viewer, picture = Viewer(recipe(name), smoothing=False), subjects(name)[0]
    found = viewer.see(picture)
    mesh, own = np.dstack([found.keypoints.xy, found.keypoints.z])[0], found.head_poses[0]
    poses = [(30, 0, 0), (-30, 0, 0), (15, 0, 0), (0, 25, 0), (0, -25, 0), (0, 0, 40)]
    poses += [(20, -10, -15), (-20, 12, 20)]
    errors = []
    for pose, head in zip(poses, turned_heads(picture, mesh, [*own.values()], poses), strict=True):
        viewer.cut()
        [prediction] = [viewer.see(head) for _ in range(3)][-1].to_plain()["predictions"]
        errors.append(np.subtract([*prediction["headPose"].values()], pose))
    print(f"{name}: {np.abs(errors).max(0).round(1)} degrees at most, from {own}")
    assert np.abs(errors).max() < limit
