"""Drives onnxruntime-web in a worker of its own."""

import asyncio
from collections.abc import Callable
from itertools import count
from typing import Any

import js

from tierwise.browser import interop
from tierwise.browser.channel import Channel, error_from
from tierwise.core.plan import Plan
from tierwise.errors import TierwiseError
from tierwise.schema import to_data
from tierwise.spec import Tensors

TICK_MS = 250
_worker_ids = count(1)


class WebSession:
    def __init__(self, page: Channel, on_progress: Callable[[Any], None]) -> None:
        self._page = page
        self._on_progress = on_progress
        self._id = next(_worker_ids)
        self._ports = js.MessageChannel.new()
        handlers = {"progress": self._progress, "died": lambda e: self._die(error_from(e))}
        self._worker = Channel(self._ports.port1, handlers)
        self._one_at_a_time = asyncio.Lock()
        self._deadline: tuple[float, str] | None = None
        self._waited_ms = 0.0
        self._on_death: Callable[[TierwiseError], None] | None = None
        self._watchdog = asyncio.create_task(self._watch())

    async def load(self, plan: Plan, base_url: str, timeout_ms: float) -> None:
        script = to_data(plan.runtime.worker)
        await self._page.call("spawn", {"id": self._id, "file": script, "port": self._ports.port2})
        request = {
            "base": base_url,
            "wasm": to_data(plan.runtime.wasm),
            "model": to_data(plan.variant.file),
            "threads": plan.threads,
            "options": {"executionProviders": [plan.backend], "logSeverityLevel": 3},
        }
        await self._call("create", request, timeout_ms, "load_timeout")

    async def run(self, feeds: Tensors, timeout_ms: float) -> Tensors:
        tensors = {
            name: {"type": array.dtype.name, "dims": array.shape, "data": array}
            for name, array in feeds.items()
        }
        # A cancelled caller must not free the session while the worker is still running.
        outputs = await asyncio.shield(self._call("run", tensors, timeout_ms, "run_timeout"))
        return {
            name: interop.numpy_array(tensor["data"], tensor["type"], tuple(tensor["dims"]))
            for name, tensor in outputs.items()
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

    def _progress(self, progress: Any) -> None:
        self._waited_ms = 0
        self._on_progress(progress)

    async def _watch(self) -> None:
        # Counting ticks, not reading a clock: a frozen tab or a sleeping laptop is no hang.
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
