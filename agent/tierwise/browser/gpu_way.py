"""Decides, run by run, whether a frame goes to a model without leaving the GPU."""

from collections.abc import Awaitable, Callable
from contextlib import closing
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray
from pyodide.ffi import JsException

from tierwise.browser.frames import WebFrame
from tierwise.browser.gpu_colours import NO_CORRECTIONS
from tierwise.browser.known_picture import video_frame
from tierwise.browser.trial import Trial, say_why_not
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.reduction import Wanted
from tierwise.vision.input.order import Feeds, Order
from tierwise.vision.input.preprocess import resize_exactly, to_tensor
from tierwise.vision.input.warp import Warp

# The runtime survives these errors, so the run can be tried again without the shader.
SURVIVABLE = ("gpu_pixels", "runtime_error")
# As a share of an output's length. The inputs differ by rounding only, which fp16 magnifies.
TOLERANCE = 0.01
SUBJECT = "this model's frames"

# Its last argument says whether the GPU carries out the order.
Run = Callable[[Feeds, Wanted, bool], Awaitable[Tensors]]


class GpuWay:
    """For one runtime. The shader feeds a model only once that model has answered a known picture
    alike with it and without it."""

    def __init__(self, trial: Trial, pictures: Callable[[], Awaitable[NDArray[np.uint8]]]) -> None:
        self._trial, self._pictures = trial, pictures
        self._verdicts: dict[tuple[str, int, int], bool] = {}

    async def run(self, session: str, feeds: Feeds, wanted: Wanted, run: Run) -> Tensors:
        order = next(iter(feeds.values()))
        if not isinstance(order, Order) or not isinstance(frame := order.frame, WebFrame):
            return await run(feeds, wanted, False)
        model, failure = (session, order.warp.width, order.warp.height), None
        if frame.gpu_corrections is not None and order.spec.dtype == "float32":
            if model not in self._verdicts:
                frame.was_held_up = True
                self._verdicts[model] = await self._passes(feeds, wanted, run)
            try:
                if self._verdicts[model]:
                    return await run(feeds, wanted, True)
            except TierwiseError as error:
                if error.code not in SURVIVABLE:
                    raise
                failure = error
        await frame.load()
        outputs = await run(feeds, wanted, False)
        if failure:  # only now is it clear that the shader was to blame
            say_why_not(SUBJECT, failure)
            self._verdicts[model], frame.was_held_up = False, True
        return outputs

    async def _passes(self, feeds: Feeds, wanted: Wanted, run: Run) -> bool:
        try:
            for picture in await self._pictures():
                found, expected = await self._both_ways(picture, feeds, Wanted(wanted.outputs), run)
                if not _are_alike(found, expected):
                    raise TierwiseError("gpu_pixels", "it answers a known picture differently")
                if any(one.size and one.min() != one.max() for one in expected.values()):
                    return True
            raise TierwiseError("gpu_pixels", "its blank answers to known pictures prove nothing")
        except (TierwiseError, JsException) as error:
            if type(error) is TierwiseError and error.code not in SURVIVABLE:
                raise
            say_why_not(SUBJECT, error)
            return False

    async def _both_ways(
        self, picture: NDArray[np.uint8], feeds: Feeds, wanted: Wanted, run: Run
    ) -> tuple[Tensors, Tensors]:
        name, order = next(iter(feeds.items()))
        assert isinstance(order, Order)
        width, height = order.warp.width, order.warp.height
        stored = np.full((height, width, 4), 255, np.uint8)
        stored[..., :3] = resize_exactly(picture, width, height)
        # Mirrored, since verification may have left this very picture in the input's buffer.
        mirror = Warp(np.array([[-1.0, 0, width], [0, 1, 0]]), width, height, (0, 0, width, height))
        image = video_frame(stored, width, height, format="RGBX")
        with closing(WebFrame(image, 0, self._trial)) as frame:
            frame.gpu_corrections = NO_CORRECTIONS
            known = replace(order, frame=frame, warp=mirror)
            found = await run({**feeds, name: known}, wanted, True)
        tensor = to_tensor(stored[:, ::-1, :3], order.spec)
        return found, await run({**feeds, name: tensor}, wanted, False)


def _are_alike(found: Tensors, expected: Tensors) -> bool:
    if {n: o.size for n, o in found.items()} != {n: o.size for n, o in expected.items()}:
        return False
    pairs = ((found[name].ravel(), one.ravel().astype(float)) for name, one in expected.items())
    return all(np.linalg.norm(a - b) <= TOLERANCE * np.linalg.norm(b) for a, b in pairs)
