"""Reads a frame's pixels at the model's size, through a canvas."""

from functools import lru_cache
from typing import Any

import js
import numpy as np
from numpy.typing import NDArray
from pyodide.ffi import JsException

from tierwise.browser import interop
from tierwise.errors import TierwiseError
from tierwise.vision.geometry import Placement


class WebFrame:
    """Owns an ImageBitmap or a VideoFrame."""

    def __init__(self, image: Any, timestamp: float) -> None:
        self._image, self.timestamp = image, timestamp
        self.width: int = interop.member(image, "displayWidth") or image.width
        self.height: int = interop.member(image, "displayHeight") or image.height

    def render(self, placement: Placement) -> NDArray[np.uint8]:
        width, height = placement.width, placement.height
        context = _canvas(width, height)
        if placement.target != (0, 0, width, height):
            context.fillStyle = f"#{placement.padding * 0x010101:06x}"
            context.fillRect(0, 0, width, height)
            context.fillStyle = "#fff"
        context.fillRect(*placement.target)
        context.drawImage(self._image, *placement.source, *placement.target)
        rgba = context.getImageData(0, 0, width, height).data
        return interop.numpy_array(rgba, "uint8", (height, width, 4))[..., :3]

    def close(self) -> None:
        self._image.close()


async def open_frame(source: Any, timestamp: float) -> WebFrame:
    if not hasattr(source, "arrayBuffer"):
        return WebFrame(source, timestamp)
    try:
        return WebFrame(await js.createImageBitmap(source), timestamp)
    except JsException:
        name = interop.member(source, "name") or "The blob"
        raise TierwiseError(
            "bad_image",
            f"{name} ({source.size} bytes) is not an image that this browser can decode. "
            "Use JPEG, PNG or WebP.",
        ) from None


@lru_cache(maxsize=4)
def _canvas(width: int, height: int) -> Any:
    # A canvas in main memory reads back quickly, and survives the loss of the GPU.
    settings = interop.options(willReadFrequently=True, alpha=False)
    context = js.OffscreenCanvas.new(width, height).getContext("2d", settings)
    context.imageSmoothingQuality = "high"
    context.fillStyle = "#fff"
    return context
