"""JSON lines to standard output and to a local socket. No reader can hold up the loop."""

import asyncio
import json
import os
import queue
import socket
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from tierwise.errors import TierwiseError
from tierwise.formats.schema import snake_keys

# For each reader. Past it, lines are dropped and counted.
MOST_UNREAD_BYTES = 1_000_000
LAST_WORDS_S = 2


class Printer:
    """A file descriptor, with the two methods of a socket's transport that `Output` uses."""

    def __init__(self, descriptor: int) -> None:
        self._descriptor = descriptor
        self._lines = queue.SimpleQueue[bytes]()
        self._queued = self._written = 0
        self.error: OSError | None = None
        threading.Thread(target=self._print, daemon=True).start()

    def write(self, line: bytes) -> None:
        self._queued += len(line)
        self._lines.put(line)

    def get_write_buffer_size(self) -> int:
        return 0 if self.error else self._queued - self._written

    def _print(self) -> None:
        try:
            while line := self._lines.get():
                while line:
                    count = os.write(self._descriptor, line)
                    line, self._written = line[count:], self._written + count
        except OSError as error:
            self.error = error


Reader = Printer | asyncio.WriteTransport


class Output:
    def __init__(self, only_results: bool) -> None:
        """With `only_results`, the other lines go to standard error."""
        sys.stdout.flush()
        self.printer = Printer(os.dup(1))
        os.dup2(2, 1)  # a script's `print` must not end up among the results
        self._for_the_rest = Printer(2) if only_results else self.printer
        self._missed: dict[Reader, int] = {self.printer: 0, self._for_the_rest: 0}
        self._server: tuple[asyncio.Server, Path] | None = None

    async def listen(self, path: Path) -> None:
        loop = asyncio.get_running_loop()
        try:
            with socket.socket(socket.AF_UNIX) as other:
                if other.connect_ex(str(path)) == 0:
                    raise OSError("another process serves it")
            server = await loop.create_unix_server(lambda: _Subscriber(self._missed), path)
        except OSError as error:
            cure = "Give --socket a short path that is free, in a folder that exists."
            raise TierwiseError(
                "port_in_use", f"Cannot listen on {path} ({error}). {cure}"
            ) from None
        self._server = server, path

    def publish(self, kind: str, detail: dict[str, Any]) -> None:
        line = _line({"type": kind, **snake_keys(detail)})
        printer = self.printer if kind == "result" else self._for_the_rest
        for reader in (r for r in self._missed if r is printer or not isinstance(r, Printer)):
            if reader.get_write_buffer_size() > MOST_UNREAD_BYTES:
                self._missed[reader] += 1
            else:
                self._own_up(reader)
                reader.write(line)

    async def printed(self, but_bytes: int = 0) -> None:
        """A file's results can wait for their reader."""
        await _drained(lambda: self.printer.get_write_buffer_size() <= but_bytes)

    async def close(self) -> None:
        for reader in self._missed:
            self._own_up(reader)
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORDS_S):
                await _drained(lambda: not any(r.get_write_buffer_size() for r in self._missed))
        if self._server:
            server, path = self._server
            server.close()
            path.unlink(missing_ok=True)

    def _own_up(self, reader: Reader) -> None:
        if count := self._missed[reader]:
            reader.write(_line({"type": "dropped", "count": count}))
            self._missed[reader] = 0


async def _drained(is_done: Callable[[], bool]) -> None:
    while not is_done():  # noqa: ASYNC110 (a thread does the writing)
        await asyncio.sleep(0.01)


class _Subscriber(asyncio.Protocol):
    def __init__(self, missed: dict[Any, int]) -> None:
        self._missed = missed

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = transport
        self._missed[transport] = 0

    def eof_received(self) -> bool:
        return True  # a subscriber with nothing to say may still listen

    def connection_lost(self, exc: Exception | None) -> None:
        del self._missed[self._transport]


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=lambda array: array.ravel().tolist()).encode() + b"\n"
