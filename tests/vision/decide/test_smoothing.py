from itertools import count
from types import SimpleNamespace

import numpy as np
import pytest

from tierwise import Detections, Keypoints
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.scene import Scene

NOISE = np.random.default_rng(0).normal(0, 0.5, 90)


def followed(xs, is_video=True, labels=None, **settings):
    scene, seen = Scene(count(1), is_video), []
    for step, x in enumerate(xs):
        found = Detections(
            np.float32([[x - 100, 0, x + 100, 200]]),
            np.float32([0.9]),
            np.array([labels[step] if labels else 0]),
            keypoints=Keypoints(np.float32([[[x, 50]]])),
        )
        frame = SimpleNamespace(width=2000, height=480, timestamp=step * 33)
        scene.update(found, frame, VisionSettings(**settings), 0)
        seen.append(scene.result)
    return np.array([one.keypoints.xy[0, 0, 0] for one in seen]), {
        int(o.track_ids[0]) for o in seen
    }


def test_jitter_at_rest_is_damped():
    assert followed(300 + NOISE)[0][30:].std() < NOISE[30:].std() / 2


def test_a_quick_movement_is_followed_closely():
    xs = 200 + 15 * np.arange(60)
    assert np.abs(followed(xs)[0] - xs)[10:].max() < 1


@pytest.mark.parametrize("how", [{"smoothing": False}, {"is_video": False}])
def test_it_can_be_turned_off_and_leaves_photos_alone(how):
    np.testing.assert_allclose(followed(300 + NOISE, **how)[0], 300 + NOISE, atol=1e-4)


@pytest.mark.parametrize("step_ms", [1000 / 30, 100])
def test_visibility_follows_at_mediapipes_pace_whatever_the_frame_rate(step_ms):
    scene, box = Scene(count(1), True), np.float32([[0, 0, 200, 200]])
    for step in range(round(300 / step_ms) + 1):
        points = Keypoints(np.float32([[[100, 50]]]), np.float32([[step == 0]]))
        found = Detections(box, np.float32([0.9]), np.array([0]), keypoints=points)
        frame = SimpleNamespace(width=640, height=480, timestamp=step * step_ms)
        scene.update(found, frame, VisionSettings(), 0)
    assert scene.result.keypoints.scores.item() == pytest.approx(0.9**9, abs=0.002)


def test_metres_are_steadied_as_pixels_are():
    scene, box = Scene(count(1), True), np.float32([[0, 0, 200, 200]])
    for step, x in enumerate(100 + NOISE):
        xy = np.float32([[[0, 0], [x, 200]]])
        points = Keypoints(xy, world=np.dstack([xy, [[0, 0]]]).astype(np.float32) / 1000)
        found = Detections(box, np.float32([0.9]), np.array([0]), keypoints=points)
        frame = SimpleNamespace(width=640, height=480, timestamp=step * 33)
        scene.update(found, frame, VisionSettings(), 0)
    steadied = scene.result.keypoints
    assert abs(steadied.xy[0, 1, 0] - x) > 0.1
    np.testing.assert_allclose(steadied.world[..., :2] * 1000, steadied.xy, atol=1e-3)


def test_a_hand_keeps_its_id_when_its_side_is_misjudged_for_a_frame():
    assert followed([300, 302, 304], labels=[0, 1, 0])[1] == {1}
