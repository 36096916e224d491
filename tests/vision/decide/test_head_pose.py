"""Head poses of the canonical face itself, turned by known angles."""

import tomllib

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.transform import Rotation

from tests.support.anatomy import anatomy_of
from tierwise import Keypoints
from tierwise.build.recipes import FOLDER
from tierwise.formats.settings import Camera
from tierwise.vision.decide.head_pose import HeadFitter
from tierwise.vision.input.geometry import orientation

HEAD = tomllib.loads((FOLDER / "face-mesh.toml").read_text())["stages"]["mesh"]["head"]
FACE = np.zeros((468, 3))
FACE[list(map(int, HEAD))] = [*HEAD.values()]


def poses(xy, camera=None, scores=None):
    points = Keypoints(np.float32(xy), scores)
    return HeadFitter(anatomy_of("face-mesh").head).poses(points, camera or Camera())


@given(
    st.tuples(st.integers(-85, 85), st.integers(-70, 70), st.integers(-170, 170)),
    st.builds(Camera, rotation=st.sampled_from([0, 90, 180, 270]), mirror=st.booleans()),
)
def test_the_angles_come_back_however_the_camera_is_mounted(angles, camera):
    turned = Rotation.from_euler("YXZ", np.multiply(angles, (-1, -1, 1)), degrees=True).apply(FACE)
    [pose] = poses([20 * turned[:, :2] @ orientation(camera) + 300], camera)
    assert list(pose.values()) == pytest.approx(angles, abs=0.1)


def test_a_nose_that_points_up_and_to_the_right_has_positive_angles():
    xy = FACE[:, :2] + FACE[:, 2:] * (-0.2, 0.2)
    [pose] = poses([xy])
    assert xy[4, 0] > 0 and pose["yaw"] > 10 and pose["pitch"] > 10


def test_a_head_whose_points_are_hidden_unknown_or_in_one_place_has_no_pose():
    xy, scores = [FACE[:, :2] * factor for factor in (1, 1, np.nan, 0)], np.ones((4, 468))
    scores[1, 4] = 0.1
    assert [pose is None for pose in poses(xy, scores=scores)] == [False, True, True, True]
