"""A static server that sends the headers a release wants."""

import os
import re
import threading
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from typing import Any, BinaryIO
from urllib.parse import unquote, urlsplit

from tierwise.errors import TierwiseError
from tierwise.published import IMMUTABLE, SHARING_HEADERS

ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
ENCODINGS = {"br": ".br", "gzip": ".gz"}


@dataclass
class Site:
    """`mounts` maps URL prefixes, such as "/dist/", to folders. The longest prefix wins."""

    mounts: Mapping[str, Path]
    headers: Mapping[str, str] = field(default_factory=lambda: ISOLATION)
    encodings: Collection[str] = tuple(ENCODINGS)

    def find(self, url_path: str) -> Path | None:
        for prefix in sorted(self.mounts, key=len, reverse=True):
            if url_path.startswith(prefix):
                parts = url_path.removeprefix(prefix).split("/")
                is_hidden = any(part.startswith(".") or {"\\", ":"} & set(part) for part in parts)
                return None if is_hidden else self.mounts[prefix].joinpath(*parts)
        return None


class Handler(SimpleHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    extensions_map = {".js": "text/javascript", ".mjs": "text/javascript"}  # noqa: RUF012
    server: "Server"

    def translate_path(self, path: str) -> str:
        return str(self.server.site.find(unquote(urlsplit(path).path)) or "")

    def send_head(self) -> BinaryIO | None:
        """Sends a compressed copy where there is one, unless the file has changed since."""
        original = Path(self.translate_path(self.path))
        accepted = self.headers.get("Accept-Encoding", "").replace(",", " ").split()
        for encoding in filter(accepted.__contains__, self.server.site.encodings):
            copy = Path(f"{original}{ENCODINGS[encoding]}")
            with suppress(OSError, ValueError):
                if copy.stat().st_mtime >= original.stat().st_mtime:
                    return self._send_copy(copy.open("rb"), encoding, self.guess_type(original))
        return super().send_head()

    def _send_copy(self, copy: BinaryIO, encoding: str, kind: str) -> BinaryIO:
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Encoding", encoding)
        self.send_header("Content-Length", str(os.fstat(copy.fileno()).st_size))
        self.send_header("Vary", "Accept-Encoding")
        self.end_headers()
        return copy

    def list_directory(self, path: Any) -> None:
        self.send_error(404, "There is no index.html here")

    def send_response(self, code: int, message: str | None = None) -> None:
        super().send_response(code, message)
        path = urlsplit(getattr(self, "path", "")).path
        is_pinned = code < 400 and re.search(r"/dist/(files/|releases/|tierwise\.\w+\.js)", path)
        headers = {"Cache-Control": IMMUTABLE if is_pinned else "no-cache"}
        # Only the release is for other origins; the project's samples and settings are not.
        headers |= SHARING_HEADERS if "/dist/" in path else {}
        for name, value in {**headers, **self.server.site.headers}.items():
            self.send_header(name, value)

    def handle(self) -> None:
        with suppress(ConnectionError):  # browsers drop connections at will
            super().handle()

    def log_message(self, format: str, *args: Any) -> None:
        """A page load is dozens of requests; none of them is news."""


class Server(ThreadingHTTPServer):
    request_queue_size = 64

    def __init__(
        self, site: Site, host: str = "127.0.0.1", port: int = 0, handler: type[Handler] = Handler
    ) -> None:
        self.site = site
        try:
            super().__init__((host, port), handler)
        except OSError as error:
            problem = f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port."
            raise TierwiseError("port_in_use", problem) from None
        self.url = f"http://{host}:{self.server_port}"

    @contextmanager
    def running(self) -> Iterator["Server"]:
        threading.Thread(target=self.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()
