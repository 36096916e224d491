"""Drives a runtime in a worker of its own."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import count
from math import prod
from typing import TYPE_CHECKING, Any

import js

from tierwise.browser import interop
from tierwise.browser.channel import Channel
from tierwise.browser.frames import WebFrame, put
from tierwise.browser.gpu_way import GpuWay
from tierwise.browser.interop import member
from tierwise.core.choose.head_start import load_request, session_request
from tierwise.core.choose.plan import Plan
from tierwise.errors import TierwiseError, error_from
from tierwise.formats.model import Tensors
from tierwise.formats.reduction import EVERYTHING, Wanted
from tierwise.formats.release import ModelVariant
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.input.order import Feeds, Order, packed

if TYPE_CHECKING:
    from tierwise.formats.messages import FrameInput, Run, RunReply, StartedRuntime

TICK_MS = 250
# A worker can hold several sessions. This is the one that it loads as it starts.
FIRST_SESSION = "main"
_worker_ids = count(1)


class WebSession:
    def __init__(
        self,
        page: Channel,
        head_start: "StartedRuntime | None" = None,
        gpu_way: GpuWay | None = None,
    ) -> None:
        """With a `head_start`, it takes over the worker that the page has started already."""
        self._page, self._gpu_way = page, gpu_way
        self._ports = None if head_start else js.MessageChannel.new()
        self._id = head_start["id"] if head_start else next(_worker_ids)
        handlers = {"progress": self._progress, "died": lambda e: self._die(error_from(e))}
        self._worker = Channel(
            head_start["port"] if head_start else member(self._ports, "port1"), handlers
        )
        self._one_at_a_time = asyncio.Lock()
        self._deadline: tuple[float, str] | None = None
        self._waited_ms = 0.0
        self._spares: dict[str, dict[tuple[str, tuple[int, ...]], Any]] = {}
        self._on_death: Callable[[TierwiseError], None] | None = None
        self._watchdog = asyncio.create_task(self._watch())

    async def load(self, plan: Plan, timeout_ms: float) -> None:
        port = member(self._ports, "port2")
        await self._page.call("spawn", {"id": self._id, "load": load_request(plan), "port": port})
        await self._call("ready", None, timeout_ms, "load_timeout")

    async def add(self, plan: Plan, part: ModelVariant, timeout_ms: float) -> None:
        request = {"session": _in_the_worker(part.session_name), **session_request(plan, part)}
        await self._call("open", request, timeout_ms, "load_timeout")

    async def run(
        self, session: str, feeds: Feeds, timeout_ms: float, wanted: Wanted = EVERYTHING
    ) -> Tensors:
        if self._gpu_way:
            return await self._gpu_way.run(
                session, feeds, wanted, partial(self._run, session, timeout_ms)
            )
        return await self._run(session, timeout_ms, feeds, wanted, False)

    async def _run(
        self, session: str, timeout_ms: float, feeds: Feeds, wanted: Wanted, is_on_gpu: bool
    ) -> Tensors:
        request: Run = {"session": _in_the_worker(session), "inputs": {}, "frames": {}}
        spares, kinds = self._spares.pop(session, {}), []
        for name, feed in feeds.items():
            if is_on_gpu and isinstance(feed, Order):
                request["frames"][name] = _frame_input(feed)
                continue
            dtype = feed.spec.dtype if isinstance(feed, Order) else feed.dtype.name
            kinds.append(kind := (dtype, feed.shape))
            data = spares.pop(kind, None) or interop.new_array(dtype, prod(feed.shape))
            put(feed, data)
            request["inputs"][name] = {"type": dtype, "dims": list(feed.shape), "data": data}
        if wanted.outputs:
            request["outputs"] = wanted.outputs
        if wanted.reduction:
            request["reduction"] = dict(wanted.reduction)
        # A cancelled caller must not free the session while the worker is still running.
        reply: RunReply = await asyncio.shield(
            self._call("run", request, timeout_ms, "run_timeout")
        )
        self._spares[session] = dict(zip(kinds, reply["spent"], strict=True))
        return {
            name: interop.numpy_array(tensor["data"], tensor["type"], tuple(tensor["dims"]))
            for name, tensor in reply["outputs"].items()
        }

    def on_death(self, listener: Callable[[TierwiseError], None]) -> None:
        self._on_death = listener

    def close(self) -> None:
        self._end(TierwiseError("runtime_closed", "the runtime was closed"))

    async def _call(self, method: str, data: object, timeout_ms: float, timeout_code: str) -> Any:
        async with self._one_at_a_time:
            self._deadline, self._waited_ms = (timeout_ms, timeout_code), 0
            try:
                return await self._worker.call(method, data)
            finally:
                self._deadline = None

    def _progress(self, _: None) -> None:
        self._waited_ms = 0

    async def _watch(self) -> None:
        # This counts timer ticks and does not read a clock, so that a frozen tab or a sleeping
        # laptop is not mistaken for a hang.
        while not (self._deadline and self._waited_ms > self._deadline[0]):
            await asyncio.sleep(TICK_MS / 1000)
            self._waited_ms += TICK_MS
        timeout_ms, code = self._deadline
        self._die(TierwiseError(code, f"the runtime was silent for {timeout_ms / 1000:.1f} s"))

    def _die(self, cause: TierwiseError) -> None:
        listener = self._on_death
        self._end(cause)
        if listener:
            listener(cause)

    def _end(self, cause: TierwiseError) -> None:
        self._on_death = None
        self._watchdog.cancel()
        self._worker.close(cause)
        self._page.notify("kill", self._id)


def _frame_input(order: Order) -> "FrameInput":
    frame = order.frame
    assert isinstance(frame, WebFrame)
    return {
        "dims": list(order.shape),
        "frame": frame.image.clone(),
        "order": packed(order.warp, order.spec, (frame.width, frame.height)),
        "corrections": frame.gpu_corrections,
    }


def _in_the_worker(session: str) -> str:
    return FIRST_SESSION if session == FIRST_STAGE else session
