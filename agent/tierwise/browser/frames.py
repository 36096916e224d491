"""Reads a frame's pixels at the model's size, through a canvas."""

import math
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import lru_cache
from typing import Any

import js
import numpy as np
from numpy.typing import NDArray

from tierwise.browser import interop
from tierwise.errors import TierwiseError
from tierwise.vision.geometry import Placement, Rect
from tierwise.vision.headers import require_within_limit


class WebFrame:
    """Owns an ImageBitmap or a VideoFrame."""

    def __init__(self, image: Any, timestamp: float) -> None:
        self._image, self.timestamp = image, timestamp
        self.width: int = interop.member(image, "displayWidth") or image.width
        self.height: int = interop.member(image, "displayHeight") or image.height
        try:
            require_within_limit(self.width, self.height)
        except TierwiseError:
            image.close()
            raise

    def render(self, placement: Placement) -> NDArray[np.uint8]:
        width, height = placement.width, placement.height
        context = _canvas(width, height)
        source, target = placement.source, placement.target
        context.fillRect(*target)
        with self._narrowed(source) as (image, area):
            context.drawImage(*_evened(image, area, target), *target)
        rgba = context.getImageData(0, 0, width, height).data
        pixels = interop.numpy_array(rgba, "uint8", (height, width, 4))
        x, y, inner_width, inner_height = map(int, target)
        pixels[:y] = pixels[y + inner_height :] = placement.padding
        pixels[:, :x] = pixels[:, x + inner_width :] = placement.padding
        return pixels[..., :3]

    @contextmanager
    def _narrowed(self, area: Rect) -> Iterator[tuple[Any, Rect]]:
        """A canvas converts all of a video frame to RGB, so it is handed only the part in use."""
        image, visible = self._image, interop.member(self._image, "visibleRect")
        is_turned = interop.member(image, "rotation") or interop.member(image, "flip")
        if not visible or is_turned or (visible.width, visible.height) != (self.width, self.height):
            yield image, area
            return
        # Colour is stored for pairs of pixels, so edges are even.
        left, top = 2 * int(area.x / 2), 2 * int(area.y / 2)
        width = min(2 * math.ceil((area.x + area.width) / 2), self.width) - left
        height = min(2 * math.ceil((area.y + area.height) / 2), self.height) - top
        part = {"x": visible.x + left, "y": visible.y + top, "width": width, "height": height}
        shown = interop.options(visibleRect=part, displayWidth=width, displayHeight=height)
        with closing(js.VideoFrame.new(image, shown)) as narrow:
            yield narrow, area._replace(x=area.x - left, y=area.y - top)

    def close(self) -> None:
        self._image.close()


def _evened(image: Any, area: Rect, target: Rect) -> tuple[Any, float, float, float, float]:
    """A canvas filters for the axis that shrinks less, so a squashed panorama would alias. The
    other axis is halved until they are alike. Returns the image, and the area of it to draw."""
    while True:
        across, down = area.width / target.width, area.height / target.height
        if max(across, down) <= 2 * max(min(across, down), 1):
            return image, *area
        width = math.ceil(area.width / (2 if across > down else 1))
        height = math.ceil(area.height / (1 if across > down else 2))
        half = js.OffscreenCanvas.new(width, height)
        context = half.getContext("2d", interop.options(willReadFrequently=True))
        context.drawImage(image, *area, 0, 0, width, height)
        image, area = half, Rect(0, 0, width, height)


@lru_cache(maxsize=4)
def _canvas(width: int, height: int) -> Any:
    # A canvas in main memory reads back quickly, and survives the loss of the GPU.
    settings = interop.options(willReadFrequently=True, alpha=False)
    context = js.OffscreenCanvas.new(width, height).getContext("2d", settings)
    context.imageSmoothingQuality = "high"
    context.fillStyle = "#fff"
    return context
