"""Which part of a frame goes where in the model's input."""

import math
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import Camera
from tierwise.vision.input.warp import ROUNDING, Matrix, Warp, composed, inverse

RGB_BYTES = InputSpec(layout="NHWC", dtype="uint8")


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


class Placement(NamedTuple):
    """`source`, in the frame, is scaled onto `target`, in a padded `width` by `height` picture."""

    width: int
    height: int
    source: Rect
    target: Rect
    padding: int | tuple[int, ...] = 0
    interpolation: str = "bicubic"

    def as_warp(self) -> Warp:
        (x, y, width, height), source = self.target, self.source
        across, down = source.width / width, source.height / height
        matrix = np.array([[across, 0, source.x - across * x], [0, down, source.y - down * y]])
        inner = (x, y, x + width, y + height)
        return Warp(matrix, self.width, self.height, inner, self.padding, self.interpolation)


class Picture(Protocol):
    """A frame that the platform can scale. Transparent parts show white."""

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def timestamp(self) -> float: ...
    def read(self, warp: Warp, spec: InputSpec) -> NDArray[Any]:
        """As the input tensor that `spec` describes."""


def place(region: Rect, spec: InputSpec, width: int, height: int) -> Placement:
    source, target = region, Rect(0, 0, width, height)
    kept = spec.crop_fraction if spec.resize.endswith("crop") else 1
    if spec.resize == "crop":
        scale = min(region.width / width, region.height / height) * kept
        source = _middle(region, width * scale, height * scale)
    elif spec.resize == "stretch-crop":
        source = _middle(region, region.width * kept, region.height * kept)
    elif spec.resize == "line":  # a longer one is squeezed
        scale = height / region.height if width >= height else width / region.width
        columns, rows = (math.ceil(side * scale - ROUNDING) for side in region[2:])
        target = Rect(0, 0, min(columns, width), min(rows, height))
    elif spec.resize != "stretch":
        scale = min(width / region.width, height / region.height) / kept
        if kept < 1:
            source = _middle(
                region, min(region.width, width / scale), min(region.height, height / scale)
            )
        inner_width = max(1, round(source.width * scale))
        inner_height = max(1, round(source.height * scale))
        left, top = (width - inner_width) // 2, (height - inner_height) // 2
        if spec.align == "top-left":
            left = top = 0
        target = Rect(left, top, inner_width, inner_height)
        if spec.interpolation == "warp" and spec.align == "center":
            across, down = source.width * scale, source.height * scale
            target = Rect((width - across) / 2, (height - down) / 2, across, down)
    return Placement(width, height, source, target, spec.padding, spec.interpolation)


def _middle(region: Rect, width: float, height: float) -> Rect:
    left = region.x + max(0, region.width - width) / 2
    top = region.y + max(0, region.height - height) / 2
    return Rect(left, top, width, height)


class View(NamedTuple):
    """How the model sees a frame: a placement, turned clockwise and then mirrored."""

    frame: Picture
    placement: Placement
    camera: Camera
    size: tuple[int, int]
    warp: Warp
    # The 2 by 3 matrix from shares of the model's input to the frame's pixels.
    to_frame: Matrix
    # Whether boxes are clipped to what the model saw. A box that a later stage crops around must be
    # able to reach beyond that.
    clips_boxes: bool = True

    @classmethod
    def of(
        cls,
        frame: Picture,
        spec: InputSpec,
        size: tuple[int, int],
        camera: Camera,
        clips_boxes: bool = True,
    ) -> "View":
        x, y, width, height = camera.region
        region = Rect(x * frame.width, y * frame.height, width * frame.width, height * frame.height)
        placement = place(region, spec, *(size[::-1] if camera.rotation % 180 else size))
        warp, to_frame = placement.as_warp(), _to_frame(placement, camera)
        if camera.rotation or camera.mirror:
            warp = _turned(warp, to_frame / (*size, 1), size)
        return cls(frame, placement, camera, size, warp, to_frame, clips_boxes)

    def pixels(self) -> NDArray[np.uint8]:
        return np.asarray(self.frame.read(self.warp, RGB_BYTES)[0])

    def boxes_to_frame(self, xyxy: NDArray[Any]) -> NDArray[np.float32]:
        """Boxes in shares of the input become pixels, clipped to what the model saw."""
        matrix, (x, y, width, height) = self.to_frame, self.placement.source
        corners = xyxy.reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2]
        corners = np.clip(np.sort(corners, axis=1), (x, y), (x + width, y + height))
        return np.asarray(corners.reshape(-1, 4), np.float32)


def _to_frame(placement: Placement, camera: Camera) -> Matrix:
    source, target = placement.source, placement.target
    across, down = source.width / target.width, source.height / target.height
    width, height = across * placement.width, down * placement.height
    x, y = source.x - across * target.x + width / 2, source.y - down * target.y + height / 2
    (a, d), (b, e) = orientation(camera)
    a, b, d, e = width * a, width * b, height * d, height * e
    return np.array([[a, b, x - (a + b) / 2], [d, e, y - (d + e) / 2]])


def _turned(warp: Warp, matrix: Matrix, size: tuple[int, int]) -> Warp:
    """The same part of the picture, read through a matrix that turns or mirrors it."""
    turning = composed(inverse(matrix), warp.matrix)
    corners = np.reshape(warp.inner, (2, 2)) @ turning[:, :2].T + turning[:, 2]
    inner = tuple(np.sort(corners.round(6), axis=0).ravel().tolist())
    return warp._replace(matrix=matrix, width=size[0], height=size[1], inner=inner)


def orientation(camera: Camera) -> tuple[tuple[float, float], tuple[float, float]]:
    """The matrix that turns a direction in the frame into one in the model's view."""
    cosine, sine = {0: (1, 0), 90: (0, 1), 180: (-1, 0), 270: (0, -1)}[camera.rotation]
    flip = -1 if camera.mirror else 1
    return (flip * cosine, -flip * sine), (sine, cosine)


def bearings(xyxy: NDArray[Any], frame: Picture, camera: Camera) -> NDArray[np.float64] | None:
    """Degrees right of and above the optical axis, for each box's centre."""
    if (lens := camera.intrinsics) is None:
        return None
    to_calibrated = (lens.width / frame.width, lens.height / frame.height)
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 * to_calibrated
    right, down = (
        np.array(orientation(camera)) @ ((centres - (lens.cx, lens.cy)) / (lens.fx, lens.fy)).T
    )
    angles = np.column_stack([np.arctan(right), np.arctan2(-down, np.hypot(1, right))])
    return np.asarray(np.degrees(angles))
