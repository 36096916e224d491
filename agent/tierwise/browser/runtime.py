"""Drives a runtime in a worker of its own."""

import asyncio
from collections.abc import Callable
from functools import partial
from itertools import count
from typing import TYPE_CHECKING, Any

import js
from pyodide.ffi import JsException

from tierwise.browser import interop
from tierwise.browser.channel import Channel
from tierwise.browser.frames import WebFrame
from tierwise.browser.gpu_way import GpuWay, Shaders
from tierwise.browser.interop import member
from tierwise.browser.warping import warp_order
from tierwise.errors import TierwiseError, error_from
from tierwise.formats.model import Tensors
from tierwise.formats.reduction import EVERYTHING, Wanted
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.input.pending import Feeds, PendingInput, UnreadFrameError

if TYPE_CHECKING:
    from tierwise.formats.messages import FrameInput, Run, RunReply, StartedRuntime, Tensor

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

    async def load(self, request: dict[str, Any], timeout_ms: float) -> None:
        port = member(self._ports, "port2")
        await self._page.call("spawn", {"id": self._id, "load": request, "port": port})
        await self._call("ready", None, timeout_ms, "load_timeout")

    async def add(self, session: str, request: dict[str, Any], timeout_ms: float) -> None:
        await self._call(
            "open", {"session": _in_the_worker(session), **request}, timeout_ms, "load_timeout"
        )

    async def run(
        self, session: str, feeds: Feeds, timeout_ms: float, wanted: Wanted = EVERYTHING
    ) -> Tensors:
        if self._gpu_way:
            return await self._gpu_way.run(
                session, feeds, wanted, partial(self._run, session, timeout_ms)
            )
        return await self._run(session, timeout_ms, feeds, wanted)

    async def _run(
        self,
        session: str,
        timeout_ms: float,
        feeds: Feeds,
        wanted: Wanted,
        gpu: Shaders | None = None,
    ) -> Tensors:
        pending = {name: feed for name, feed in feeds.items() if isinstance(feed, PendingInput)}
        arrays = {name: feed for name, feed in feeds.items() if not isinstance(feed, PendingInput)}
        kinds = [(array.dtype.name, array.shape) for array in arrays.values()]
        spares = self._spares.pop(session, {})
        inputs: dict[str, Tensor] = {
            name: {
                "type": kind[0],
                "dims": list(kind[1]),
                "data": interop.typed_array(array, spares.pop(kind, None)),
            }
            for (name, array), kind in zip(arrays.items(), kinds, strict=True)
        }
        request: Run = {"session": _in_the_worker(session), "inputs": inputs}
        if pending:
            request["frames"] = {name: _frame_input(feed) for name, feed in pending.items()}
        if wanted.outputs:
            request["outputs"] = wanted.outputs
        if wanted.reduction:
            request["reduction"] = dict(wanted.reduction)
        if gpu:
            request["gpu"] = gpu
        # A cancelled caller must not free the session while the worker is still running.
        reply: RunReply | None = await asyncio.shield(
            self._call("run", request, timeout_ms, "run_timeout")
        )
        if reply is None:
            raise UnreadFrameError
        self._spares[session] = dict(zip(kinds, reply["spent"], strict=True))
        for feed in pending.values():
            feed.took_ms = reply["warpMs"] / len(pending)
            feed.drawn_matte = reply.get("matte")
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


def _frame_input(pending: PendingInput) -> "FrameInput":
    frame, warp, spec = pending.frame, pending.warp, pending.spec
    assert isinstance(frame, WebFrame)
    try:
        handle, must_be_opaque = frame.handle()
    except JsException:
        raise UnreadFrameError from None
    return {
        "type": spec.dtype,
        "dims": list(spec.shape(warp.width, warp.height)),
        "frame": handle,
        "mustBeOpaque": must_be_opaque,
        "warp": warp_order(warp, spec, frame.width, frame.height),
    }


def _in_the_worker(session: str) -> str:
    return FIRST_SESSION if session == FIRST_STAGE else session
