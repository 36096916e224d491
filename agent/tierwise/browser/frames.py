"""Reads a frame's pixels at the model's size."""

import asyncio
from typing import Any, NamedTuple

import js
import numpy as np
from numpy.typing import NDArray

from tierwise.browser import interop
from tierwise.browser.scaling import copied, drawn, scaled
from tierwise.browser.warping import Warper
from tierwise.errors import TierwiseError
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.geometry import Placement
from tierwise.vision.input.headers import require_within_limit
from tierwise.vision.input.pending import Portable
from tierwise.vision.input.warp import Warp

OPAQUE = 0xFF000000
_stage_is_free = asyncio.Lock()


class Shortcuts(NamedTuple):
    """The quicker ways to read a frame. Without any, it is drawn whole and then cut and shrunk."""

    # A warp may read the frame's own bytes, here or in the runtime worker.
    warps_bytes: bool = True
    # The frame's bytes may be copied onto a canvas, to be scaled.
    copies_bytes: bool = True
    # `drawImage` is given a source rectangle.
    draws_parts: bool = True
    # A photo is shrunk in one step, by the canvas's best filter.
    filters: bool = True


ALL_SHORTCUTS = Shortcuts()


class WebFrame(Portable):
    """Owns an ImageBitmap or a VideoFrame."""

    # Whether the page can take this frame's matte as a picture that stays on the GPU.
    takes_drawn_matte = False
    follows_jump = False

    def __init__(
        self,
        image: Any,
        timestamp: float,
        must_be_opaque: bool = False,
        is_photo: bool = False,
        shortcuts: Shortcuts = ALL_SHORTCUTS,
    ) -> None:
        self._is_filtered, self._shortcuts = is_photo and shortcuts.filters, shortcuts
        self._image, self.timestamp, self._must_be_opaque = image, timestamp, must_be_opaque
        self._is_video_frame = hasattr(image, "displayWidth")
        self.width: int = image.displayWidth if self._is_video_frame else image.width
        self.height: int = image.displayHeight if self._is_video_frame else image.height
        can_be_sent = self._is_video_frame or (not is_photo and hasattr(js, "VideoFrame"))
        self.is_portable = can_be_sent and shortcuts.warps_bytes
        self._preloaded: dict[Placement, NDArray[np.uint8]] = {}
        self._warper: Warper | None = None
        try:
            require_within_limit(self.width, self.height)
        except TierwiseError:
            image.close()
            raise

    async def preload(self, wanted: Placement | Warp) -> None:
        if not self._is_video_frame:
            return
        if isinstance(wanted, Warp):
            if self._shortcuts.warps_bytes:
                await self._warping().preload(wanted)
            return
        if not self._shortcuts.copies_bytes:
            return
        placement = wanted
        _, _, width, height = map(int, placement.target)
        async with _stage_is_free:
            if copy := await copied(self._image, placement.source):
                rgb = self._on_white(scaled(*copy, width, height, placement.interpolation))
                is_reversed = self._image.format.startswith("BGR")
                self._preloaded = {placement: rgb[..., ::-1] if is_reversed else rgb}

    def render(self, placement: Placement) -> NDArray[np.uint8]:
        x, y, width, height = map(int, placement.target)
        inner = self._preloaded.pop(placement, None)
        if inner is None:
            part = self._image, placement.source
            part = part if self._shortcuts.draws_parts else drawn(*part)
            inner = self._on_white(
                scaled(*part, width, height, placement.interpolation, self._is_filtered)
            )
        if (width, height) == (placement.width, placement.height):
            return inner
        padded = np.full((placement.height, placement.width, 3), placement.padding, np.uint8)
        padded[y : y + height, x : x + width] = inner
        return padded

    def warped(self, warp: Warp, spec: InputSpec) -> NDArray[Any]:
        tensor, is_opaque = self._warping().warped(warp, spec)
        self._require(is_opaque)
        return tensor

    @property
    def for_the_gpu(self) -> Any:
        """The VideoFrame for a shader to read, or None. A bitmap that was wrapped in a VideoFrame
        is left out, because a shader cannot report whether it was opaque."""
        return self._image if self._is_video_frame and not self._must_be_opaque else None

    def handle(self) -> tuple[Any, bool]:
        """Returns a VideoFrame that refers to the same pixels, and a flag. If the flag is set, the
        VideoFrame has the right colours only if the picture is opaque."""
        if self._is_video_frame:
            return self._image.clone(), self._must_be_opaque
        # Chromium darkens the translucent pixels of a bitmap that is wrapped.
        return js.VideoFrame.new(self._image, interop.options(timestamp=0)), True

    def close(self) -> None:
        if self._warper:
            self._warper.close()
        self._image.close()

    def _warping(self) -> Warper:
        self._warper = self._warper or Warper(self._image, self.width, self.height)
        return self._warper

    def _require(self, is_opaque: bool) -> None:
        if self._must_be_opaque and not is_opaque:
            raise TierwiseError("translucent", "The page has to send this picture as a bitmap.")

    def _on_white(self, rgba: NDArray[np.uint8]) -> NDArray[np.uint8]:
        if rgba.view("<u4").min() >= OPAQUE:
            return rgba[..., :3]
        self._require(is_opaque=False)
        alpha = rgba[..., 3:] / np.float32(255)
        return np.asarray(rgba[..., :3] * alpha + 255 * (1 - alpha) + 0.5, np.uint8)
