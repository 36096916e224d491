"""Frames held by Pillow. This is the preprocessing that the browser has to agree with.

In the browser, it is imported only if the release brings Pillow.
"""

from pathlib import Path
from typing import Any, BinaryIO
from warnings import catch_warnings

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from tierwise.errors import TierwiseError
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.headers import MOST_PIXELS, require_within_limit
from tierwise.vision.input.preprocess import to_tensor
from tierwise.vision.input.warp import Warp, warp_pixels


class PillowFrame:
    follows_jump = was_held_up = False

    def __init__(self, image: Image.Image, timestamp: float = 0) -> None:
        self.image, self.timestamp = image, timestamp
        self.width, self.height = image.size

    async def load(self, for_gpu: bool = False) -> None:
        """Does nothing, because the pixels are already in memory."""

    def read(self, warp: Warp, spec: InputSpec) -> NDArray[Any]:
        image = self.image
        if patch := warp.patch(self.width, self.height):
            resample = Image.Resampling[warp.filter.upper()]
            image, warp = image.resize((patch.width, patch.height), resample, patch.box), patch.warp
            if patch.is_exact:
                return to_tensor(_arranged(image, warp), spec)
        area = warp.area(*image.size)
        part = image if area == (0, 0, *image.size) else image.crop(area)
        rgbx = np.frombuffer(part.tobytes("raw", "RGBX"), np.uint8).reshape(part.height, -1, 4)
        return to_tensor(warp_pixels(rgbx, warp, area[:2]), spec)

    def close(self) -> None:
        """Nothing to free: the garbage collector owns the pixels."""


def _arranged(image: Image.Image, warp: Warp) -> NDArray[np.uint8]:
    """Carries out a warp that only pads, mirrors and turns by right angles."""
    fill = (warp.padding,) * 3 if isinstance(warp.padding, int) else warp.padding
    size, matrix = (warp.width, warp.height), warp.matrix.round().ravel().tolist()
    return np.asarray(image.transform(size, Image.Transform.AFFINE, matrix, fillcolor=fill))


def open_image(file: Path | BinaryIO, timestamp: float = 0) -> PillowFrame:
    try:
        with catch_warnings(action="ignore"), Image.open(file) as stored:  # our limit is higher
            require_within_limit(*stored.size)
            return PillowFrame(_as_displayed(ImageOps.exif_transpose(stored)), timestamp)
    except FileNotFoundError:
        raise TierwiseError("missing_file", f"{file} does not exist. Check the path.") from None
    except Image.DecompressionBombError:
        problem = f"{file} is over the limit of {MOST_PIXELS // 10**6} megapixels. Scale it down."
        raise TierwiseError("image_too_large", problem) from None
    except (OSError, SyntaxError) as error:
        problem = f"{file} is not an image that can be decoded ({error}). Use JPEG, PNG or WebP."
        raise TierwiseError("bad_image", problem) from None


def _as_displayed(image: Image.Image) -> Image.Image:
    if image.mode.startswith("I;16"):  # Pillow's own conversion would clip at 255
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
