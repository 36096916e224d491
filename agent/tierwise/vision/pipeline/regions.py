"""Where the next stage looks. A region is the 2 by 3 matrix from the unit square to the frame."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.formats.settings import Camera
from tierwise.formats.stages import Keypoint, Region
from tierwise.vision.input.geometry import Picture, orientation
from tierwise.vision.tasks.boxes import Boxes, bounds, mapped
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.oriented import OrientedBoxes

# One region for each object, as (objects, 2, 3).
Regions = NDArray[np.float64]
DIRECTIONS = {"right": 0, "down": np.pi / 2, "left": np.pi, "up": -np.pi / 2}
CORNERS = np.array([[0, 0, 1], [1, 0, 1], [1, 1, 1], [0, 1, 1]])
# The unit square onto itself, after 0 to 3 quarter turns clockwise.
QUARTER_TURNS = np.array(
    [
        [
            [cosine, -sine, (1 - cosine + sine) / 2],
            [sine, cosine, (1 - cosine - sine) / 2],
            [0, 0, 1],
        ]
        for cosine, sine in ((1, 0), (0, 1), (-1, 0), (0, -1))
    ]
)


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
        aligned = mapped(outline[None], np.array([[ux, uy, 0], [vx, vy, 0]]))
        [(left, top, right, bottom)] = bounds(aligned).tolist()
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


def quarter_turned(regions: Regions, turns: Sequence[int]) -> Regions:
    return np.asarray(regions @ QUARTER_TURNS[list(turns)])


def turned(objects: Detections, turns: NDArray[Any], camera: Camera) -> Detections:
    """The objects with oriented boxes, whose tops lie so many quarter turns further clockwise."""
    if not (boxes := objects.oriented_boxes):
        corners = (regions_of(objects, Region(), camera) @ CORNERS.T).transpose(0, 2, 1)
        boxes = OrientedBoxes.from_corners(corners[:, [1, 0, 3, 2]] if camera.mirror else corners)
    return objects.replaced(oriented_boxes=boxes.quarter_turned(-turns if camera.mirror else turns))


def seen_part(frame: Picture, camera: Camera) -> NDArray[np.float64]:
    """The region that the camera's settings leave of a frame."""
    x, y, width, height = np.multiply((frame.width, frame.height) * 2, camera.region).tolist()
    sides = np.multiply(orientation(camera), (width, height)).T
    return np.column_stack([sides, (x + width / 2, y + height / 2) - sides.sum(1) / 2])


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
