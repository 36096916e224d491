"""JSON lines to standard output and to a local socket. No reader can hold up the loop."""

import asyncio
import json
import os
import queue
import socket
import stat
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, cast

from tierwise.errors import TierwiseError
from tierwise.formats.schema import snake_keys
from tierwise.native import system

# How far one reader may fall behind before lines are dropped and counted.
MOST_UNREAD_BYTES = 1_000_000
# How long the readers get to take the last lines when the process ends.
LAST_WORDS_S = 2


class Printer:
    """Writes to a file descriptor from a thread, so that a full pipe blocks nothing. It has the two
    methods of a socket's transport that `Reader` uses."""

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


class Reader:
    """Decides which lines one reader gets when it has fallen behind.

    A result is soon replaced by the next one, but an event happens only once. So events, and all
    other lines that are not results, have an allowance of their own that results cannot use up.
    """

    def __init__(self, channel: Printer | asyncio.WriteTransport) -> None:
        self.channel = channel
        self._sent_bytes = self._unread_event_bytes = 0
        # For each event that may be unread: where in the stream it ends, and its length.
        self._unread_events = deque[tuple[int, int]]()
        self._missed = self._missed_events = 0

    @property
    def unread_bytes(self) -> int:
        return self.channel.get_write_buffer_size()

    def offer(self, line: bytes, is_result: bool) -> None:
        read_bytes = self._sent_bytes - self.unread_bytes
        while self._unread_events and self._unread_events[0][0] <= read_bytes:
            self._unread_event_bytes -= self._unread_events.popleft()[1]
        if (self.unread_bytes if is_result else self._unread_event_bytes) > MOST_UNREAD_BYTES:
            self._missed += 1
            self._missed_events += not is_result
            return
        self.report_missed_lines()
        self._send(line)
        if not is_result:
            self._unread_events.append((self._sent_bytes, len(line)))
            self._unread_event_bytes += len(line)

    def report_missed_lines(self) -> None:
        if self._missed:
            notice = {"type": "dropped", "count": self._missed, "events": self._missed_events}
            self._send(_line(notice))
            self._missed = self._missed_events = 0

    def _send(self, line: bytes) -> None:
        self._sent_bytes += len(line)
        self.channel.write(line)


class Output:
    def __init__(self, only_results: bool) -> None:
        """With `only_results`, the other lines go to standard error."""
        sys.stdout.flush()
        self.printer = Printer(os.dup(1))
        os.dup2(2, 1)  # a script's `print` must not end up among the results
        self._for_results = Reader(self.printer)
        self._for_the_rest = Reader(Printer(2)) if only_results else self._for_results
        self._subscribers: set[Reader] = set()
        self._server: tuple[asyncio.Server, Path] | None = None

    async def listen(self, path: Path) -> None:
        if system.IS_WINDOWS:
            problem = "--socket needs a Unix socket, which Python does not offer on Windows."
            raise TierwiseError("bad_config", f"{problem} Read standard output instead.")
        loop = asyncio.get_running_loop()
        try:
            with socket.socket(socket.AF_UNIX) as other:
                if other.connect_ex(str(path)) == 0:
                    raise OSError("another process serves it")
            server = await loop.create_unix_server(
                lambda: _Subscriber(self._subscribers), path, start_serving=False
            )
            _close_to_other_users(path)
            await server.start_serving()
        except OSError as error:
            cure = "Give --socket a short path that is free, in a folder that exists."
            raise TierwiseError(
                "port_in_use", f"Cannot listen on {path} ({error}). {cure}"
            ) from None
        self._server = server, path

    def publish(self, kind: str, detail: dict[str, Any]) -> None:
        line = _line({"type": kind, **snake_keys(detail)})
        is_result = kind == "result"
        for reader in (self._for_results if is_result else self._for_the_rest, *self._subscribers):
            reader.offer(line, is_result)

    async def printed(self, but_bytes: int = 0) -> None:
        """Waits until at most `but_bytes` of standard output are unread. A file, unlike a camera,
        can wait for its reader, so none of its results has to be dropped."""
        await _drained(lambda: self.printer.get_write_buffer_size() <= but_bytes)

    async def close(self) -> None:
        printers = {self._for_results, self._for_the_rest}
        for reader in printers | self._subscribers:
            reader.report_missed_lines()
        with suppress(TimeoutError):
            async with asyncio.timeout(LAST_WORDS_S):
                await _drained(
                    lambda: not any(r.unread_bytes for r in printers | self._subscribers)
                )
        if self._server:
            server, path = self._server
            server.close()
            path.unlink(missing_ok=True)


def _close_to_other_users(path: Path) -> None:
    """The umask decides only whether the socket's group may read the results."""
    path.chmod(path.stat().st_mode & ~stat.S_IRWXO)


async def _drained(is_done: Callable[[], bool]) -> None:
    while not is_done():  # noqa: ASYNC110 (a thread does the writing)
        await asyncio.sleep(0.01)


class _Subscriber(asyncio.Protocol):
    def __init__(self, subscribers: set[Reader]) -> None:
        self._subscribers = subscribers

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._reader = Reader(cast(asyncio.WriteTransport, transport))
        self._subscribers.add(self._reader)

    def eof_received(self) -> bool:
        # Keep the connection open: a subscriber that has closed its own side may still be reading.
        return True

    def connection_lost(self, exc: Exception | None) -> None:
        self._subscribers.remove(self._reader)


def _line(message: dict[str, Any]) -> bytes:
    return json.dumps(message, default=lambda array: array.ravel().tolist()).encode() + b"\n"
