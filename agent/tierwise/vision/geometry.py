"""Which part of a frame goes where in the model's input."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np
from numpy.typing import NDArray

from tierwise.spec import InputSpec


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
    padding: int = 0
    interpolation: str = "bicubic"


class Picture(Protocol):
    """A frame that the platform can scale. Transparent parts show white."""

    @property
    def width(self) -> int: ...
    @property
    def height(self) -> int: ...
    def render(self, placement: Placement) -> NDArray[np.uint8]:
        """RGB pixels, as (height, width, 3). They may be overwritten by the next call."""


def place(region: Rect, spec: InputSpec, width: int, height: int) -> Placement:
    source, target = region, Rect(0, 0, width, height)
    if spec.resize == "crop":
        scale = min(region.width / width, region.height / height) * spec.crop_fraction
        kept_width, kept_height = width * scale, height * scale
        left = region.x + max(0, region.width - kept_width) / 2
        top = region.y + max(0, region.height - kept_height) / 2
        source = Rect(left, top, kept_width, kept_height)
    elif spec.resize == "letterbox":
        scale = min(width / region.width, height / region.height)
        inner_width = max(1, round(region.width * scale))
        inner_height = max(1, round(region.height * scale))
        left, top = (width - inner_width) // 2, (height - inner_height) // 2
        target = Rect(left, top, inner_width, inner_height)
    return Placement(width, height, source, target, spec.padding, spec.interpolation)
