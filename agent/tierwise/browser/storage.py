"""How a picture's pixels are stored, as `pixels.js` describes it."""

import json
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from tierwise.vision.input.order import AS_RGB, Colours
from tierwise.vision.input.warp import Matrix

RGB_FORMATS = ("RGBA", "RGBX", "BGRA", "BGRX")
# With how many pixels share a sample of colour, across and down.
YUV_FORMATS = {"I420": (2, 2), "NV12": (2, 2), "I422": (2, 1), "I444": (1, 1)}
BITMAP = "bitmap"
# The shares of red and of blue in luma. A camera that sends MJPEG names no matrix.
BT601 = (0.299, 0.114)
MATRICES = {"bt709": (0.2126, 0.0722), "smpte170m": BT601, "bt470bg": BT601, None: BT601}
# Models are trained on such pictures as they are, with no conversion to sRGB.
PLAIN_TRANSFERS = (None, "bt709", "smpte170m", "iec61966-2-1")
PLAIN_PRIMARIES = (None, "bt709", "smpte170m", "bt470bg")


class ColourSpace(NamedTuple):
    """Its names are those of a VideoColorSpace."""

    matrix: str | None = None
    primaries: str | None = None
    transfer: str | None = None
    fullRange: bool | None = None  # noqa: N815


class Kind(NamedTuple):
    """All about a picture, but its size, that bears on how it is read."""

    format: str | None
    space: ColourSpace
    rotation: int
    flip: bool

    @property
    def colours(self) -> Colours | None:
        """From its channels to red, green and blue. None if the browser must convert them."""
        matrix, primaries, transfer, is_full_range = self.space
        if primaries not in PLAIN_PRIMARIES or transfer not in PLAIN_TRANSFERS:
            return None
        if self.format in RGB_FORMATS:
            return AS_RGB[::-1] if self.format.startswith("BGR") else AS_RGB
        if self.format not in YUV_FORMATS or matrix not in MATRICES:
            return None
        red, blue = MATRICES[matrix]
        black, contrast, saturation = (0, 1, 2) if is_full_range else (16, 255 / 219, 510 / 224)
        to_red, to_blue = saturation * (1 - red), saturation * (1 - blue)
        to_green = (-to_blue * blue / (1 - red - blue), -to_red * red / (1 - red - blue))
        shares = ((0, to_red), to_green, (to_blue, 0))
        return [(contrast, u, v, -contrast * black - 128 * (u + v)) for u, v in shares]


class Storage(NamedTuple):
    kind: Kind
    shown_size: tuple[int, int]
    size: tuple[int, int]
    colours: Colours | None
    # From the picture as it is shown to its stored pixels. None if they are the same.
    to_stored: Matrix | None

    @property
    def is_scaled(self) -> bool:
        return self.shown_size != (self.size[::-1] if self.kind.rotation % 180 else self.size)


@lru_cache(maxsize=16)
def storage_of(description: str) -> Storage:
    stored_as, space, rotation, flip, shown, stored = json.loads(description)
    kind = Kind(stored_as, ColourSpace(**space), rotation, flip)
    is_plain = shown == stored and not (rotation or flip)
    matrix = None if is_plain else to_stored(rotation, flip, shown, stored)
    return Storage(kind, tuple(shown), tuple(stored), kind.colours, matrix)


def to_stored(rotation: int, flip: bool, shown: Sequence[int], stored: Sequence[int]) -> Matrix:
    """A picture is shown turned clockwise, and then flipped."""
    cosine, sine = {0: (1, 0), 90: (0, 1), 180: (-1, 0), 270: (0, -1)}[rotation]
    back = np.array([[cosine, sine], [-sine, cosine]]) * (-1 if flip else 1, 1)
    corner = (1 - back.sum(1)) / 2
    return np.asarray(np.column_stack([back / shown, corner]) * np.array(stored)[:, None])
