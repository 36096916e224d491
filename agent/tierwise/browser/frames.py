"""Reads a frame's pixels at the model's size, through a canvas."""

from functools import lru_cache
from typing import Any

import js
import numpy as np
from numpy.typing import NDArray

from tierwise.browser import interop
from tierwise.errors import TierwiseError
from tierwise.vision.geometry import Placement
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
        context.drawImage(self._image, *source, *target)
        rgba = context.getImageData(0, 0, width, height).data
        pixels = interop.numpy_array(rgba, "uint8", (height, width, 4))
        x, y, inner_width, inner_height = map(int, target)
        pixels[:y] = pixels[y + inner_height :] = placement.padding
        pixels[:, :x] = pixels[:, x + inner_width :] = placement.padding
        return pixels[..., :3]

    def close(self) -> None:
        self._image.close()


@lru_cache(maxsize=4)
def _canvas(width: int, height: int) -> Any:
    # A canvas in main memory reads back quickly, and survives the loss of the GPU.
    settings = interop.options(willReadFrequently=True, alpha=False)
    context = js.OffscreenCanvas.new(width, height).getContext("2d", settings)
    context.imageSmoothingQuality = "high"
    context.fillStyle = "#fff"
    return context
