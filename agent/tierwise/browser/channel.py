"""Calls and notices over a message port; the Python end of `channel.js`."""

import asyncio
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from inspect import isawaitable
from itertools import count
from typing import Any

from tierwise.browser import interop
from tierwise.errors import TierwiseError, as_plain, error_from


class Channel:
    def __init__(self, port: Any, handlers: Mapping[str, Callable[[Any], Any]]) -> None:
        self._port = port
        self._handlers = handlers
        self._ids = count(1)
        self._waiting: dict[int, asyncio.Future[Any]] = {}
        self._tasks: set[asyncio.Task[None]] = set()
        self._closed_by: TierwiseError | None = None
        self._listener = interop.listen(port, self._receive)

    def notify(self, method: str, data: object = None) -> None:
        interop.post(self._port, {"method": method, "data": data})

    async def call(self, method: str, data: object = None) -> Any:
        if self._closed_by:
            raise self._closed_by
        call_id = next(self._ids)
        reply = self._waiting[call_id] = asyncio.get_running_loop().create_future()
        try:
            interop.post(self._port, {"id": call_id, "method": method, "data": data})
            return await reply
        finally:
            del self._waiting[call_id]

    @contextmanager
    def step(self, name: str, timeout_ms: float) -> Iterator[None]:
        """Announces work that can block this thread, so that the page can end it."""
        self.notify("step", {"name": name, "timeoutMs": timeout_ms})
        try:
            yield
        finally:
            self.notify("step")

    def close(self, cause: TierwiseError) -> None:
        if self._closed_by:
            return
        self._closed_by = cause
        for reply in self._waiting.values():
            if not reply.done():
                reply.set_exception(cause)
        self._port.onmessage = None
        self._port.close()
        self._listener.destroy()
        self._handlers = {}

    def _receive(self, message: dict[str, Any]) -> None:
        if "method" not in message:
            self._settle(message)
        elif "id" in message:
            task = asyncio.create_task(self._answer(message))
            self._tasks.add(task)
            task.add_done_callback(self._tasks.discard)
        else:
            self._handlers[message["method"]](message.get("data"))

    def _settle(self, message: dict[str, Any]) -> None:
        reply = self._waiting.get(message["id"])
        if reply is None or reply.done():  # its caller was cancelled
            return
        if "error" in message:
            reply.set_exception(error_from(message["error"]))
        else:
            reply.set_result(message.get("data"))

    async def _answer(self, message: dict[str, Any]) -> None:
        try:
            answer = self._handlers[message["method"]](message.get("data"))
            data = await answer if isawaitable(answer) else answer
            interop.post(self._port, {"id": message["id"], "data": data})
        except Exception as error:
            interop.post(self._port, {"id": message["id"], "error": as_plain(error)})
