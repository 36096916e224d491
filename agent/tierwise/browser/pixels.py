"""The CPU's executor of orders. It holds the pixels of one picture at a time. See `pixels.js`."""

import asyncio
from itertools import count
from typing import Any, Literal

import js
import numpy as np
from numpy.typing import NDArray

from tierwise.browser import interop
from tierwise.browser.event_loop import listener
from tierwise.browser.storage import BITMAP, YUV_FORMATS, Storage, storage_of
from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.order import packed
from tierwise.vision.input.warp import Warp

# The ways in which a picture's pixels can be had, the quickest first.
Way = Literal["copied", "converted", "drawn", "drawn as a bitmap"]


def ways_for(storage: Storage) -> list[Way]:
    if storage.kind.format == BITMAP:
        return ["copied", "drawn"]
    ways: list[Way] = ["copied"] if storage.colours else []
    # Chromium keeps a converted copy of each YUV frame that a canvas draws, up to about 500 MB.
    if storage.kind.format in YUV_FORMATS:
        ways.append("converted")
    return [*ways, "drawn", "drawn as a bitmap"]


class Pixels:
    _storage: Storage
    # The browser's error, if that is why the last `take` has failed.
    problem = ""

    def __init__(self) -> None:
        # A callback costs a fraction of what awaiting a promise does.
        self._takes: dict[int, asyncio.Future[str]] = {}
        self._tickets = count()
        script = js.Pixels.new(listener(self._taken))
        self._take, self._fill, self.release = script.take, script.fill, script.release
        # A stage that sees the whole frame gives the same order for each frame.
        self._orders: dict[int, tuple[Warp, InputSpec, Storage, Any]] = {}

    async def take(self, image: Any, way: Way) -> bool:
        """False if this way cannot give the picture as it shows."""
        ticket = next(self._tickets)
        taken = self._takes[ticket] = asyncio.get_running_loop().create_future()
        self._take(image, way, ticket)
        if description := await taken:
            self._storage = storage_of(description)
        return bool(description and self._storage.colours)

    def fill(self, warp: Warp, spec: InputSpec, tensor: Any = None) -> Any:
        """Fills a typed array. Without one, it gives one that is valid until the next call."""
        last_warp, _, last_storage, order = self._orders.get(id(spec), (None,) * 4)
        storage = self._storage
        if warp is not last_warp or storage is not last_storage:
            assert storage.colours
            on_stored = warp if storage.to_stored is None else warp.on_stored(storage.to_stored)
            numbers = packed(on_stored, spec, storage.size, storage.colours)
            is_spare = order is not None and len(order) == len(numbers)
            order = interop.typed_array(numbers, order if is_spare else None)
            self._orders[id(spec)] = warp, spec, storage, order
        return self._fill(order, spec.dtype, tensor)

    def read(self, warp: Warp, spec: InputSpec) -> NDArray[Any]:
        tensor = np.empty(spec.shape(warp.width, warp.height), spec.dtype)
        self.fill(warp, spec).assign_to(tensor.reshape(-1))
        return tensor

    def _taken(self, ticket: int, description: str, problem: str = "") -> None:
        self.problem = problem
        if not (taken := self._takes.pop(ticket)).cancelled():
            taken.set_result(description)
