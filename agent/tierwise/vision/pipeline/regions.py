"""Where the next stage looks. A region is the 2 by 3 matrix from the unit square to the frame."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.settings import Camera
from tierwise.formats.stages import Keypoint, Region
from tierwise.vision.input.geometry import orientation
from tierwise.vision.tasks.boxes import Boxes, bounds
from tierwise.vision.tasks.objects.detections import Detections

# One region for each object, as (objects, 2, 3).
Regions = NDArray[np.float64]
DIRECTIONS = {"right": 0, "down": np.pi / 2, "left": np.pi, "up": -np.pi / 2}
CORNERS = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])


def regions_of(objects: Detections, spec: Region, camera: Camera) -> Regions:
    """The crop for each object. Directions such as "up" refer to the frame after the camera's
    `rotation` and `mirror` have been applied."""
    if not len(objects):
        return np.empty((0, 2, 3))
    to_view = orientation(camera)

    def points(which: tuple[Keypoint, ...]) -> NDArray[Any]:
        return np.asarray(positions_of(objects, which) @ to_view.T)

    angles = np.zeros(len(objects))
    if spec.turn:
        across, down = np.diff(points(spec.turn), axis=1)[:, 0].T
        angles = np.arctan2(down, across) - DIRECTIONS[spec.turn_to]
    elif objects.oriented_boxes:
        across, down = to_view @ np.diff(objects.oriented_boxes.corners[:, :2], axis=1)[:, 0].T
        angles = np.arctan2(down, across) + np.pi * camera.mirror
    cosine, sine = np.cos(angles), np.sin(angles)
    axes = np.array([[cosine, -sine], [sine, cosine]]).transpose(2, 0, 1)

    if spec.around == "circle":
        centres, on_it = points(spec.points).transpose(1, 0, 2)
        sizes = np.repeat(2 * np.linalg.norm(on_it - centres, axis=1, keepdims=True), 2, axis=1)
    elif spec.around == "keypoints":
        centres, sizes = _turned_bounds(points(spec.points), axes)
    elif objects.oriented_boxes:
        centres, sizes = _turned_bounds(objects.oriented_boxes.corners @ to_view.T, axes)
    else:
        corners = objects.xyxy.reshape(-1, 2, 2) @ to_view.T
        centres, sizes = corners.mean(1), np.ptp(corners, axis=1)

    centres = centres + (axes @ (sizes * spec.shift)[..., None])[..., 0]
    sizes = np.maximum((sizes.max(1, keepdims=True) if spec.square else sizes) * spec.scale, 1)
    sides = axes * sizes[:, None]
    return np.asarray(to_view.T @ np.dstack([sides, centres - sides.sum(2) / 2]))


def upright_boxes(regions: Regions) -> Boxes:
    return bounds((regions @ CORNERS.T).transpose(0, 2, 1))


def by_prominence(objects: Detections) -> NDArray[np.intp]:
    """The objects' row numbers, with the largest and most confident first."""
    areas = (objects.xyxy[:, 2:] - objects.xyxy[:, :2]).prod(1)
    return np.argsort(-areas * objects.scores, kind="stable")


def _turned_bounds(points: NDArray[Any], axes: NDArray[Any]) -> tuple[NDArray[Any], NDArray[Any]]:
    along = points @ axes
    middles = (along.min(1) + along.max(1)) / 2
    return (axes @ middles[..., None])[..., 0], np.ptp(along, axis=1)


def positions_of(objects: Detections, which: tuple[Keypoint, ...]) -> NDArray[Any]:
    """The positions of these keypoints. They can be missing only if a hook made the objects,
    because `build` checks the names otherwise."""
    points = objects.keypoints
    try:
        assert points
        rows = [points.names.index(one) if isinstance(one, str) else one for one in which]
        return points.xy[:, rows] if which else points.xy
    except (AssertionError, ValueError, IndexError):
        problem = f"A crop needs keypoints {list(which)}, which a hook's objects do not have."
        raise TierwiseError("hook_error", f"{problem} Return them, or change the crop.") from None
