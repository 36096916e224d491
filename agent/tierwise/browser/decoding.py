"""Decodes a file that the page has sent, as Pillow would."""

from contextlib import closing
from io import BytesIO
from typing import Any

import js
import numpy as np
from pyodide.ffi import JsException

from tierwise.browser import interop
from tierwise.browser.frames import WebFrame
from tierwise.browser.trial import Trial
from tierwise.core.plans.platform import Frame
from tierwise.errors import TierwiseError
from tierwise.vision.input import headers

# By EXIF orientation, the first four numbers of the canvas transform that sets a picture upright.
UPRIGHT = {
    1: (1, 0, 0, 1),
    2: (-1, 0, 0, 1),
    3: (-1, 0, 0, -1),
    4: (1, 0, 0, -1),
    5: (0, 1, 1, 0),
    6: (0, 1, -1, 0),
    7: (0, -1, -1, 0),
    8: (0, -1, 1, 0),
}


async def open_file(blob: Any, timestamp: float, trial: Trial, with_pillow: bool) -> Frame:
    head = (await blob.slice(0, headers.HEADER_BYTES).arrayBuffer()).to_bytes()
    headers.require_within_limit(*headers.declared_size(head))
    if with_pillow and (frame := await _decoded_by_pillow(blob, timestamp)):
        return frame
    decode = _decoded_webp if headers.is_webp_with_exif(head) else _decoded_by_browser
    return WebFrame(await decode(blob), timestamp, trial)


async def _decoded_by_browser(blob: Any) -> Any:
    try:
        # Pillow ignores colour profiles, so that is what models were trained on.
        return await js.createImageBitmap(blob, interop.options(colorSpaceConversion="none"))
    except JsException:
        name = interop.member(blob, "name") or "The blob"
        raise TierwiseError(
            "bad_image",
            f"{name} ({blob.size} bytes) is not an image that this browser can decode. "
            "Use JPEG, PNG or WebP.",
        ) from None


async def _decoded_by_pillow(blob: Any, timestamp: float) -> Frame | None:
    from tierwise.vision.input.pillow import open_image

    try:
        return open_image(BytesIO((await blob.arrayBuffer()).to_bytes()), timestamp)
    except TierwiseError:  # the browser knows formats that Pyodide's Pillow lacks
        return None


async def _decoded_webp(blob: Any) -> Any:
    """Chromium ignores a WebP's EXIF orientation. So it is hidden from every browser, and applied
    here."""
    content = bytearray((await blob.arrayBuffer()).to_bytes())
    a, b, c, d = UPRIGHT[headers.webp_orientation(bytes(content))]
    content[headers.WEBP_FLAGS_AT] &= ~headers.WEBP_HAS_EXIF
    parts = js.Array.of(interop.typed_array(np.frombuffer(content, np.uint8)))
    with closing(await _decoded_by_browser(js.Blob.new(parts))) as stored:
        width, height = (stored.width, stored.height) if a else (stored.height, stored.width)
        canvas = js.OffscreenCanvas.new(width, height)
        context = canvas.getContext("2d", interop.options(willReadFrequently=True))
        context.setTransform(a, b, c, d, width * (a + c < 0), height * (b + d < 0))
        context.drawImage(stored, 0, 0)
        return canvas.transferToImageBitmap()
