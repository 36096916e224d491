"""Tries the executors on this device with a known picture, once for each kind of frame.

Verification feeds a model with raw pixels, so it cannot see a browser that reads a frame wrongly.
"""

import asyncio
from collections.abc import Collection
from contextlib import closing
from typing import Any

import js
import numpy as np
from numpy.typing import NDArray
from pyodide.ffi import JsException

from tierwise.backends.webgpu import POWER_PREFERENCE
from tierwise.browser import interop
from tierwise.browser.channel import Channel
from tierwise.browser.gpu_colours import NO_CORRECTIONS, corrections_for
from tierwise.browser.known_picture import SIDE, known_bitmap, known_colours, known_frame
from tierwise.browser.pixels import Pixels, Way, ways_for
from tierwise.browser.storage import BITMAP, RGB_FORMATS, YUV_FORMATS, ColourSpace, Kind, Storage
from tierwise.errors import TierwiseError
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.order import packed
from tierwise.vision.input.warp import Warp

GPU_STEP, GPU_TIMEOUT_MS = "gpu-trial", 10_000
LEVELS = InputSpec(layout="NHWC", scale=1)
WHOLE = Warp.scaling((SIDE, SIDE), SIDE, SIDE)
BT709 = ColourSpace("bt709", "bt709", "bt709", False)
# A decoder's picture is often larger than the part that shows.
VISIBLE = {"x": 4, "y": 2, "width": 56, "height": 48}
KNOWN_WARPS = (
    Warp(np.array([[0.6, 0, 11.3], [0, 0.7, 7.6]]), 30, 27, (0, 0, 30, 27)),
    Warp(np.array([[2.6, 0, 1.3], [0, 2.2, 3.6]]), 16, 18, (0, 0, 16, 18), filter="bicubic"),
    # A turned region, which is padded and reaches over the picture's edges.
    Warp(np.array([[1.7, 0.3, -6], [-0.2, 1.5, 2]]), 40, 36, (2, 1, 38, 35), (10, 20, 30)),
)
# The tolerances are in levels out of 255. This one is around each channel's mean, since browsers
# differ in how they manage colour.
MOST_ERROR_ON_CPU = 9
# The GPU mixes the colours of four pixels, where the CPU takes the colour of the nearest. Edges
# therefore differ, so for a real frame only the mean difference is limited.
MOST_ERROR_ON_GPU, MOST_MEAN_ERROR_ON_GPU = 6, 2
# A frame whose levels spread less than this would pass however it was read.
LEAST_DEVIATION = 4 * MOST_MEAN_ERROR_ON_GPU


class Trial:
    """Remembers each outcome for the rest of the visit. A trial replaces what `pixels` holds."""

    def __init__(self, page: Channel, hung_steps: Collection[str]) -> None:
        self.pixels, self.count = Pixels(), 0
        self._page, self._has_hung = page, GPU_STEP in hung_steps
        self._on_cpu: dict[tuple[Kind, Way], bool] = {}
        self._on_gpu: dict[Kind, NDArray[Any] | None] = {}

    async def on_cpu(self, kind: Kind, way: Way, wraps_bitmap: bool = False) -> bool:
        """Whether pictures of this kind come out right in this way."""
        kind = Kind(BITMAP, ColourSpace(), 0, False) if wraps_bitmap else kind
        if (kind, way) not in self._on_cpu:
            self.count += 1
            try:
                has_passed = await self._try_cpu(kind, way)
            except JsException:
                has_passed = False
            if not has_passed:
                problem = f"a known picture comes out wrong when it is {way}"
                js.console.info(f"Tierwise reads {_named(kind)} in a slower way: {problem}.")
            self._on_cpu[kind, way] = has_passed
        return self._on_cpu[kind, way]

    async def on_gpu(self, image: Any, storage: Storage) -> NDArray[Any] | None:
        """The corrections with which the GPU reads such frames as the CPU does, if there are."""
        kind = storage.kind
        if kind.format == BITMAP or storage.is_scaled:
            return None
        whole = Warp.scaling(storage.shown_size, SIDE, SIDE)
        if kind not in self._on_gpu and (levels := await self._levels(image, storage, whole)):
            self.count += 1
            # A camera's first frames may be black.
            if levels[0].std((0, 1)).max() >= LEAST_DEVIATION:
                self._on_gpu[kind] = await self._judge_gpu(image, storage, whole, levels[0])
        return self._on_gpu.get(kind)

    async def _try_cpu(self, kind: Kind, way: Way) -> bool:
        # A format that has no known picture is always drawn, so any other can stand in for it.
        like = kind._replace(space=BT709)
        if kind.format not in YUV_FORMATS:
            stored_as = kind.format if kind.format in RGB_FORMATS else "RGBX"
            like = kind._replace(format=stored_as, space=ColourSpace())
        image = await known_bitmap(like) if kind.format == BITMAP else known_frame(like)
        with closing(image):
            if not await self.pixels.take(image, way):
                return False
        error = (self.pixels.read(WHOLE, LEVELS) - known_colours(like)).reshape(-1, 3)
        return bool(np.abs(error - error.mean(0)).mean(0).max() <= MOST_ERROR_ON_CPU)

    async def _levels(self, image: Any, storage: Storage, *warps: Warp) -> list[NDArray[Any]]:
        """What the CPU reads. Nothing, if it cannot."""
        for way in ways_for(storage):
            if await self.on_cpu(storage.kind, way) and await self.pixels.take(image, way):
                return [self.pixels.read(warp, LEVELS)[0] for warp in warps]
        return []

    async def _judge_gpu(
        self, image: Any, storage: Storage, whole: Warp, expected: NDArray[Any]
    ) -> NDArray[Any] | None:
        async def on_own_device() -> NDArray[Any]:
            _require(not self._has_hung, "an earlier trial hung")
            with closing(await js.openGpuTrial(POWER_PREFERENCE)) as gpu:
                corrections = await self._try_gpu(gpu, storage)
                # The known picture is not stored the way a camera's frame is.
                error = np.abs(await _on_gpu(gpu, image, whole, corrections) - expected).mean()
                problem = f"a frame is off by {error:.1f} levels on average"
                _require(error <= MOST_MEAN_ERROR_ON_GPU, problem)
                return corrections

        try:
            # The time-out catches a promise that never settles. Announcing the step lets the page
            # catch a call that blocks this thread.
            with self._page.step(GPU_STEP, GPU_TIMEOUT_MS):
                return await asyncio.wait_for(on_own_device(), GPU_TIMEOUT_MS / 1000)
        except Exception as error:  # whatever went wrong, the CPU can do the work
            say_why_not(_named(storage.kind), error)
            return None

    async def _try_gpu(self, gpu: Any, storage: Storage) -> NDArray[Any]:
        kind = storage.kind
        if kind.format is None:  # a frame that is a texture already may name none
            kind = kind._replace(format="RGBX", space=ColourSpace())
        _require(kind.format in (*RGB_FORMATS, *YUV_FORMATS), "their format has no known picture")
        with closing(known_frame(kind._replace(rotation=0, flip=False))) as known:
            [expected] = await self._levels(known, storage, WHOLE)
            corrections = corrections_for(await _on_gpu(gpu, known, WHOLE), expected)
        with closing(known_frame(kind, visibleRect=interop.options(**VISIBLE))) as known:
            on_cpu = await self._levels(known, storage, *KNOWN_WARPS)
            for warp, expected in zip(KNOWN_WARPS, on_cpu, strict=True):
                error = np.abs(await _on_gpu(gpu, known, warp, corrections) - expected).max()
                _require(
                    error <= MOST_ERROR_ON_GPU, f"a known picture is off by {error:.0f} levels"
                )
        return corrections


def say_why_not(subject: str, error: Exception) -> None:
    cause = str(error).partition("\n")[0] or type(error).__name__
    js.console.info(f"Tierwise takes {subject} through main memory, not the GPU alone: {cause}")


async def _on_gpu(
    gpu: Any, frame: Any, warp: Warp, corrections: NDArray[Any] = NO_CORRECTIONS
) -> NDArray[Any]:
    order = packed(warp, LEVELS, (frame.displayWidth, frame.displayHeight))
    levels = await gpu.warp(frame, *map(interop.typed_array, (order, corrections)))
    return interop.numpy_array(levels, "float32", (warp.height, warp.width, 3))


def _named(kind: Kind) -> str:
    return "bitmaps" if kind.format == BITMAP else f"frames like {kind}"


def _require(holds: object, problem: str) -> None:
    if not holds:
        raise TierwiseError("gpu_pixels", problem)
