"""Which part of a frame goes where in the model's input."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import Camera


class Rect(NamedTuple):
    x: float
    y: float
    width: float
    height: float


@dataclass(frozen=True)
class Placement:
    """`source`, in the frame, is scaled onto `target`, in a padded `width` by `height` picture."""

    width: int
    height: int
    source: Rect
    target: Rect
    padding: int | tuple[int, ...] = 0
    interpolation: str = "bicubic"


class Picture(Protocol):
    """A frame that the platform can scale. Transparent parts show white."""

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    @property
    def timestamp(self) -> float: ...
    def render(self, placement: Placement) -> NDArray[np.uint8]:
        """RGB pixels, as (height, width, 3). They may be overwritten by the next call."""


def place(region: Rect, spec: InputSpec, width: int, height: int) -> Placement:
    source, target = region, Rect(0, 0, width, height)
    kept = spec.crop_fraction if spec.resize.endswith("crop") else 1
    if spec.resize == "crop":
        scale = min(region.width / width, region.height / height) * kept
        source = _middle(region, width * scale, height * scale)
    elif spec.resize == "stretch-crop":
        source = _middle(region, region.width * kept, region.height * kept)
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
    return Placement(width, height, source, target, spec.padding, spec.interpolation)


def _middle(region: Rect, width: float, height: float) -> Rect:
    left = region.x + max(0, region.width - width) / 2
    top = region.y + max(0, region.height - height) / 2
    return Rect(left, top, width, height)


@dataclass(frozen=True)
class View:
    """How the model sees a frame: a placement, turned clockwise and then mirrored."""

    frame: Picture
    placement: Placement
    camera: Camera

    @classmethod
    def of(cls, frame: Picture, spec: InputSpec, size: tuple[int, int], camera: Camera) -> "View":
        x, y, width, height = camera.region
        region = Rect(x * frame.width, y * frame.height, width * frame.width, height * frame.height)
        before_turning = size[::-1] if camera.rotation % 180 else size
        return cls(frame, place(region, spec, *before_turning), camera)

    @property
    def size(self) -> tuple[int, int]:
        width, height = self.placement.width, self.placement.height
        return (height, width) if self.camera.rotation % 180 else (width, height)

    def pixels(self) -> NDArray[np.uint8]:
        pixels = self.frame.render(self.placement)
        if self.camera.rotation:
            pixels = np.rot90(pixels, -int(self.camera.rotation) // 90)
        return pixels[:, ::-1] if self.camera.mirror else pixels

    @property
    def to_frame(self) -> NDArray[np.float64]:
        """The 2 by 3 matrix from shares of the model's input to the frame's pixels."""
        source, target = self.placement.source, self.placement.target
        zoom = np.array([source.width / target.width, source.height / target.height])
        extent = zoom * (self.placement.width, self.placement.height)
        centre = source[:2] - zoom * target[:2] + extent / 2
        linear = extent[:, None] * orientation(self.camera).T
        return np.column_stack([linear, centre - linear.sum(1) / 2])

    def boxes_to_frame(self, xyxy: NDArray[Any]) -> NDArray[np.float32]:
        """Boxes in shares of the input become pixels, clipped to what the model saw."""
        matrix, (x, y, width, height) = self.to_frame, self.placement.source
        corners = xyxy.reshape(-1, 2, 2) @ matrix[:, :2].T + matrix[:, 2]
        corners = np.clip(np.sort(corners, axis=1), (x, y), (x + width, y + height))
        return np.asarray(corners.reshape(-1, 4), np.float32)


def orientation(camera: Camera) -> NDArray[np.float64]:
    """Turns a direction in the frame into one in the model's view."""
    cosine, sine = {0: (1, 0), 90: (0, 1), 180: (-1, 0), 270: (0, -1)}[camera.rotation]
    flip = -1 if camera.mirror else 1
    return np.array([[flip * cosine, -flip * sine], [sine, cosine]], np.float64)


def bearings(xyxy: NDArray[Any], frame: Picture, camera: Camera) -> NDArray[np.float64] | None:
    """Degrees right of and above the optical axis, for each box's centre."""
    if (lens := camera.intrinsics) is None:
        return None
    to_calibrated = (lens.width / frame.width, lens.height / frame.height)
    centres = (xyxy[:, :2] + xyxy[:, 2:]) / 2 * to_calibrated
    right, down = orientation(camera) @ ((centres - (lens.cx, lens.cy)) / (lens.fx, lens.fy)).T
    angles = np.column_stack([np.arctan(right), np.arctan2(-down, np.hypot(1, right))])
    return np.asarray(np.degrees(angles))
