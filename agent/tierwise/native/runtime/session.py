"""Runs onnxruntime in a child process, which unlike a thread can be ended when it hangs."""

import asyncio
import os
import pickle
import socket
import struct
import subprocess
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass, field
from time import perf_counter
from typing import Any

from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.reduction import EVERYTHING, Wanted
from tierwise.formats.stages import FIRST_STAGE
from tierwise.native import system
from tierwise.vision.input.order import Feeds, Order, made

LENGTH = struct.Struct("!Q")
BUFFER_BYTES = 4_000_000
STANDARD_ERROR = 2


@dataclass(frozen=True)
class Load:
    """A request to load the model at the path `model`. onnxruntime writes its profile to a file
    whose path begins with `profile`."""

    model: str
    provider: str
    profile: str
    threads: int = 1
    options: dict[str, Any] = field(default_factory=dict)
    dimensions: dict[str, int] = field(default_factory=dict)
    name: str = FIRST_STAGE
    # Whether it is one stage of a pipeline, so that other models run between its runs.
    takes_turns: bool = False
    # The providers, with their options, that take the operators that `provider` cannot run.
    behind: dict[str, dict[str, Any]] = field(default_factory=dict)


class ProcessSession:
    def __init__(
        self,
        process: subprocess.Popen[bytes],
        reader: asyncio.StreamReader,
        writer: asyncio.StreamWriter,
    ) -> None:
        self._process, self._writer = process, writer
        self._one_at_a_time = asyncio.Lock()
        self._reply: asyncio.Future[tuple[str | None, Any]] | None = None
        self._ended_by: TierwiseError | None = None
        self._on_death: Callable[[TierwiseError], None] | None = None
        self._reading = asyncio.create_task(self._read(reader))

    @classmethod
    async def spawn(cls) -> "ProcessSession":
        ours, theirs = socket.socketpair()
        with theirs:
            for end in (ours, theirs):
                end.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, BUFFER_BYTES)
            streams = await asyncio.open_connection(sock=ours, limit=BUFFER_BYTES)
            return cls(_start_worker(theirs), *streams)

    async def run(
        self, name: str, feeds: Feeds, timeout_ms: float, wanted: Wanted = EVERYTHING
    ) -> Tensors:
        began, tensors = perf_counter(), made(feeds)
        if isinstance(order := next(iter(feeds.values())), Order):
            order.took_ms = 1000 * (perf_counter() - began)
        # A cancelled caller must not free the session while the process is still running.
        running = asyncio.create_task(
            self.call("run", (name, tensors, wanted.outputs), timeout_ms, "run_timeout")
        )
        running.add_done_callback(lambda task: task.cancelled() or task.exception())
        return dict(await asyncio.shield(running))

    async def call(self, method: str, data: object, timeout_ms: float, timeout_code: str) -> Any:
        async with self._one_at_a_time:
            if self._ended_by:
                raise self._ended_by
            loop, body = (
                asyncio.get_running_loop(),
                pickle.dumps((method, data), pickle.HIGHEST_PROTOCOL),
            )
            self._reply = loop.create_future()
            self._writer.write(LENGTH.pack(len(body)) + body)
            silence = f"the runtime was silent for {timeout_ms / 1000:.1f} s"
            deadline = loop.call_later(
                timeout_ms / 1000, self._die, TierwiseError(timeout_code, silence)
            )
            try:
                code, answer = await self._reply
            finally:
                deadline.cancel()
        if code:
            raise TierwiseError(code, answer)
        return answer

    def on_death(self, listener: Callable[[TierwiseError], None]) -> None:
        self._on_death = listener

    def close(self) -> None:
        self._end(TierwiseError("runtime_closed", "the runtime was closed"))

    async def _read(self, reader: asyncio.StreamReader) -> None:
        try:
            while True:
                body = await reader.readexactly(
                    *LENGTH.unpack(await reader.readexactly(LENGTH.size))
                )
                if self._reply and not self._reply.done():
                    self._reply.set_result(pickle.loads(body))
        except (asyncio.IncompleteReadError, ConnectionError):
            self._die(TierwiseError("runtime_crashed", "the runtime's process ended"))

    def _die(self, cause: TierwiseError) -> None:
        listener = self._on_death
        self._end(cause)
        if listener:
            listener(cause)

    def _end(self, cause: TierwiseError) -> None:
        if self._ended_by:
            return
        self._ended_by, self._on_death = cause, None
        if self._reply and not self._reply.done():
            self._reply.set_result((cause.code, str(cause)))
        self._reading.cancel()
        self._writer.transport.abort()
        self._process.kill()
        # A process that is stuck in a driver can take long to go.
        threading.Thread(target=self._process.wait, daemon=True).start()


def _start_worker(channel: socket.socket) -> subprocess.Popen[bytes]:
    return subprocess.Popen(
        [
            sys.executable,
            "-P",
            "-m",
            "tierwise.native.runtime.worker",
            str(channel.fileno()),
            str(os.getpid()),
        ],
        stdin=subprocess.DEVNULL,
        stdout=STANDARD_ERROR,  # providers print, and standard output is for results
        **system.handing_over(channel),
    )
