"""A server behind an emulated network. Slowing it here reaches workers too."""

import time
from collections.abc import Callable
from threading import Lock
from typing import Any
from urllib.parse import urlsplit

from tierwise.lab.devices.server import Handler, Server, Site
from tierwise.lab.devices.tiers import Network

CHUNK_BYTES = 65_536


class LinkHandler(Handler):
    server: "Link"

    def do_GET(self) -> None:  # noqa: N802
        link, path = self.server, urlsplit(self.path).path
        # An offline app still has its page and script, from its own service worker.
        if link.is_cut and path.startswith("/dist/") and not path.endswith("/tierwise.js"):
            link.refused += 1
            self.close_connection = True
            return
        link.paths.append(path)
        if link.network:
            time.sleep(link.network.latency_ms / 1000)
        if path in link.bodies:
            self.send_body(link.bodies[path])
        else:
            super().do_GET()

    def do_POST(self) -> None:  # noqa: N802
        receive = self.server.inboxes.get(urlsplit(self.path).path)
        length = self.headers.get("Content-Length", "")
        if not receive or not length.isdecimal() or int(length) > self.server.largest_post:
            self.send_error(400)
            return
        self.send_body(receive(self.rfile.read(int(length))).encode())

    def send_body(self, body: bytes) -> None:
        self.send_response(200)
        self.send_header("Content-Type", self.guess_type(urlsplit(self.path).path))
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def copyfile(self, source: Any, outputfile: Any) -> None:
        while chunk := source.read(CHUNK_BYTES):
            self.server.carry(len(chunk))
            outputfile.write(chunk)


class Link(Server):
    """`bodies` answers paths from memory, and `inboxes` take what is posted to them."""

    largest_post = 1_000_000

    def __init__(
        self, site: Site, network: Network | None = None, host: str = "127.0.0.1", port: int = 0
    ) -> None:
        super().__init__(site, host, port, LinkHandler)
        self.network = network
        self.bodies: dict[str, bytes] = {}
        self.inboxes: dict[str, Callable[[bytes], str]] = {}
        self.paths: list[str] = []
        self.is_cut = False
        self.refused = self.bytes_sent = 0
        self._free_at = 0.0
        self._lock = Lock()

    def carry(self, count: int) -> None:
        """All connections share the one bandwidth."""
        with self._lock:
            self.bytes_sent += count
            if not self.network:
                return
            # A little slack makes up for sleeps that ran long.
            start = max(self._free_at, time.monotonic() - 0.02)
            self._free_at = due = start + 8 * count / (self.network.mbps * 1e6)
        time.sleep(max(0, due - time.monotonic()))
