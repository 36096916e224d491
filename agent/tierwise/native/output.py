"""JSON lines to standard output and to a local socket. No reader can hold up the loop."""

import asyncio
import json
import os
import queue
import socket
import sys
import threading
from pathlib import Path
from typing import Any

from tierwise.errors import TierwiseError
from tierwise.schema import snake_keys

# For each reader. Past it, lines are dropped and counted.
MOST_UNREAD_BYTES = 1_000_000
LAST_WORDS_S = 2


class Printer:
    """Standard output, with the two methods of a socket's transport that `Output` uses."""

    def __init__(self) -> None:
        # A script's `print` must not end up among the results.
        sys.stdout.flush()
        self._descriptor = os.dup(1)
        os.dup2(2, 1)
        self._lines = queue.SimpleQueue[bytes]()
        self._queued = self._written = 0
        self.is_broken = False
        threading.Thread(target=self._print, daemon=True).start()

    def write(self, line: bytes) -> None:
        self._queued += len(line)
        self._lines.put(line)

    def get_write_buffer_size(self) -> int:
        return 0 if self.is_broken else self._queued - self._written

    def _print(self) -> None:
        try:
            while line := self._lines.get():
                while line:
                    count = os.write(self._descriptor, line)
                    line, self._written = line[count:], self._written + count
        except OSError:
            self.is_broken = True


class Output:
    def __init__(self, only_results: bool) -> None:
        """With `only_results`, the other lines go to standard error."""
        self.printer, self._only_results = Printer(), only_results
        self._missed: dict[Printer | asyncio.WriteTransport, int] = {self.printer: 0}
        self._server: tuple[asyncio.Server, Path] | None = None

    async def listen(self, path: Path) -> None:
        with socket.socket(socket.AF_UNIX) as other:
            if other.connect_ex(str(path)) == 0:
                problem = f"Another process serves {path}. Give each camera a socket of its own."
                raise TierwiseError("port_in_use", problem)
        loop = asyncio.get_running_loop()
        self._server = await loop.create_unix_server(lambda: _Subscriber(self._missed), path), path

    def publish(self, kind: str, detail: dict[str, Any]) -> None:
        line = _line({"type": kind, **snake_keys(detail)})
        for reader, missed in self._missed.items():
            if reader is self.printer and self._only_results and kind != "result":
                print(line.decode(), end="", file=sys.stderr)
            elif reader.get_write_buffer_size() > MOST_UNREAD_BYTES:
                self._missed[reader] += 1
            else:
                reader.write(
                    (_line({"type": "dropped", "count": missed}) if missed else b"") + line
                )
                self._missed[reader] = 0

    async def printed(self, but_bytes: int = 0) -> None:
        """A file's results can wait for their reader."""
        while self.printer.get_write_buffer_size() > but_bytes:  # noqa: ASYNC110 (a thread writes)
            await asyncio.sleep(0.01)

    def close(self) -> None:
        if self._server:
            server, path = self._server
            server.close()
            path.unlink(missing_ok=True)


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
