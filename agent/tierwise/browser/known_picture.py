"""A small picture whose pixels are known, for trying the ways from a frame to a tensor."""

from typing import Any

import js
import numpy as np
from numpy.typing import NDArray

from tierwise.browser import interop
from tierwise.browser.storage import RGB_FORMATS, YUV_FORMATS, Kind

SIDE = 64
# Its last rows are grey, and run from black to white.
GREY_ROWS = 8


def video_frame(stored: NDArray[np.uint8], width: int, height: int, **init: object) -> Any:
    size = {"codedWidth": width, "codedHeight": height}
    return js.VideoFrame.new(
        interop.typed_array(stored), interop.options(timestamp=0, **size, **init)
    )


def known_frame(kind: Kind, **init: object) -> Any:
    """`kind` has one of the RGB or YUV formats."""
    channels = _channels(kind)
    if kind.format in RGB_FORMATS:
        stored = _opaque(channels)
    else:
        across, down = YUV_FORMATS[str(kind.format)]
        colour = channels[::down, ::across, 1:]
        colour = colour if kind.format == "NV12" else colour.transpose(2, 0, 1)
        stored = np.concatenate([channels[..., 0], colour], axis=None)
    space = {key: value for key, value in kind.space._asdict().items() if value is not None}
    init |= {"format": kind.format, "rotation": kind.rotation, "flip": kind.flip}
    return video_frame(stored, SIDE, SIDE, colorSpace=interop.options(**space), **init)


async def known_bitmap(kind: Kind) -> Any:
    pixels = js.ImageData.new(SIDE, SIDE)
    pixels.data.assign(_opaque(_channels(kind)).ravel())
    return await js.createImageBitmap(pixels)


def known_colours(kind: Kind) -> NDArray[Any]:
    """The red, green and blue that the picture shows."""
    shares = np.array(kind.colours, np.float64)
    colours = np.rot90(_channels(kind) @ shares[:, :3].T + shares[:, 3], -kind.rotation // 90)
    return colours[:, ::-1] if kind.flip else colours


def _channels(kind: Kind) -> NDArray[np.uint8]:
    """Neighbours differ in brightness, but little in colour."""
    rows, columns = np.indices((SIDE, SIDE))
    detail = (37 * columns + 101 * rows + 13 * rows * columns) % 256
    if kind.format in RGB_FORMATS:
        channels = np.dstack([detail, 4 * columns, 4 * rows])
        channels[-GREY_ROWS:] = columns[0, :, None] * 255 // (SIDE - 1)
    else:
        # No colour is out of range, since the ways clip those differently.
        channels = np.dstack([84 + detail // 3, 96 + rows // 2 * 2, 96 + columns // 2 * 2])
        black, white = (0, 255) if kind.space.fullRange else (16, 235)
        channels[-GREY_ROWS:] = 128
        channels[-GREY_ROWS:, :, 0] = black + columns[0] * (white - black) // (SIDE - 1)
    return channels.astype(np.uint8)


def _opaque(channels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.dstack([channels, np.full((SIDE, SIDE), 255, np.uint8)])
