"""A part of a frame, upright or turned, as a picture of its own."""

import math
from dataclasses import dataclass
from typing import Any

from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.warp import Matrix, Warp


@dataclass(eq=False)
class Crop:
    """`to_frame` is the 2 by 3 matrix from its pixels to the frame's. Beyond the frame, the frame's
    edge is repeated."""

    frame: Picture
    to_frame: Matrix
    width: int
    height: int

    @classmethod
    def of(cls, frame: Picture, region: Matrix) -> "Crop":
        """`region` takes the unit square onto the frame."""
        (a, b, _), (d, e, _) = region.tolist()
        width, height = max(1, round(math.hypot(a, d))), max(1, round(math.hypot(b, e)))
        return cls(frame, region / (width, height, 1), width, height)

    @property
    def timestamp(self) -> float:
        return self.frame.timestamp

    def read(self, warp: Warp, spec: InputSpec) -> NDArray[Any]:
        return self.frame.read(self.on_frame(warp), spec)

    def on_frame(self, warp: Warp) -> Warp:
        return warp.through(self.to_frame)
