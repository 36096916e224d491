"""Where the next stage looks. A region is the 2 by 3 matrix from the unit square to the frame."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.settings import Camera
from tierwise.formats.stages import Keypoint, Region
from tierwise.vision.input.geometry import orientation
from tierwise.vision.tasks.boxes import Boxes, bounds, mapped
from tierwise.vision.tasks.objects.detections import Detections

# One region for each object, as (objects, 2, 3).
Regions = NDArray[np.float64]
DIRECTIONS = {"right": 0, "down": np.pi / 2, "left": np.pi, "up": -np.pi / 2}
CORNERS = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])


def regions_of(objects: Detections, spec: Region, camera: Camera) -> Regions:
    """The crop for each object. Directions such as "up" refer to the frame after the camera's
    `rotation` and `mirror` have been applied."""
    regions = [_region(objects, row, spec, camera) for row in range(len(objects))]
    return np.array(regions, np.float64).reshape(-1, 2, 3)


def _region(objects: Detections, row: int, spec: Region, camera: Camera) -> tuple[float, ...]:
    (a, b), (d, e) = orientation(camera)
    corners = objects.oriented_boxes.corners[row] if objects.oriented_boxes else None
    angle = 0.0
    if spec.turn or corners is not None:
        line = positions_of(objects, row, spec.turn) if spec.turn else corners
        (x0, y0), (x1, y1), *_ = line.tolist()  # type: ignore[union-attr]
        angle = math.atan2(d * (x1 - x0) + e * (y1 - y0), a * (x1 - x0) + b * (y1 - y0))
        angle += -DIRECTIONS[spec.turn_to] if spec.turn else math.pi * camera.mirror
    cosine, sine = math.cos(angle), math.sin(angle)
    # The crop's right and down, as directions in the frame.
    ux, uy = a * cosine + d * sine, b * cosine + e * sine
    vx, vy = d * cosine - a * sine, e * cosine - b * sine

    outline = positions_of(objects, row, spec.points) if spec.around != "box" else corners
    if outline is None:
        left, top, right, bottom = objects.xyxy[row].tolist()
        x, y, sides = (left + right) / 2, (top + bottom) / 2, (abs(right - left), abs(bottom - top))
        width, height = sides if a else sides[::-1]
    elif spec.around == "circle":
        (x, y), on_it = outline.tolist()
        width = height = 2 * math.dist((x, y), on_it)
    else:
        turned = mapped(outline[None], np.array([[ux, uy, 0], [vx, vy, 0]]))
        [(left, top, right, bottom)] = bounds(turned).tolist()
        u, v, width, height = (left + right) / 2, (top + bottom) / 2, right - left, bottom - top
        x, y = u * ux + v * vx, u * uy + v * vy

    u, v = width * spec.shift[0], height * spec.shift[1]
    if spec.square:
        width = height = max(width, height)
    width, height = max(width * spec.scale, 1), max(height * spec.scale, 1)
    u, v = u - width / 2, v - height / 2
    return (
        ux * width,
        vx * height,
        x + u * ux + v * vx,
        uy * width,
        vy * height,
        y + u * uy + v * vy,
    )


def upright_boxes(regions: Regions) -> Boxes:
    return bounds((regions @ CORNERS.T).transpose(0, 2, 1))


def by_prominence(objects: Detections) -> NDArray[np.intp]:
    """The objects' row numbers, with the largest and most confident first."""
    areas = (objects.xyxy[:, 2:] - objects.xyxy[:, :2]).prod(1)
    return np.argsort(-areas * objects.scores, kind="stable")


def positions_of(objects: Detections, row: int, which: tuple[Keypoint, ...]) -> NDArray[Any]:
    """Where one object has these keypoints. They can be missing only if a hook made the objects,
    because `build` checks the names otherwise."""
    points = objects.keypoints
    try:
        assert points
        numbers = [points.names.index(one) if isinstance(one, str) else one for one in which]
        return np.asarray(points.xy[row][numbers] if which else points.xy[row])
    except (AssertionError, ValueError, IndexError):
        problem = f"A crop needs keypoints {list(which)}, which a hook's objects do not have."
        raise TierwiseError("hook_error", f"{problem} Return them, or change the crop.") from None
