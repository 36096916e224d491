"""Serves folders with the headers that Tierwise needs. Werkzeug speaks the HTTP."""

import mimetypes
import re
import ssl
import threading
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from socketserver import BaseServer
from typing import Any, Self
from urllib.parse import quote

from werkzeug import Request, Response
from werkzeug.exceptions import Forbidden, HTTPException, MethodNotAllowed, NotFound
from werkzeug.serving import ThreadedWSGIServer, WSGIRequestHandler
from werkzeug.utils import redirect, send_file
from werkzeug.wsgi import FileWrapper

from tierwise.listening import is_own_host, listen
from tierwise.published import IMMUTABLE, SHARING_HEADERS

ISOLATION = {
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Embedder-Policy": "require-corp",
}
ENCODINGS = {"br": ".br", "gzip": ".gz"}
PINNED = re.compile(r"/dist/(files/|releases/|tierwise\.\w+\.js)")
CHUNK_BYTES = 65_536


@dataclass
class Site:
    """`mounts` maps URL prefixes, such as "/dist/", to folders. The longest prefix wins."""

    mounts: Mapping[str, Path]
    headers: Mapping[str, str] = field(default_factory=lambda: ISOLATION)
    encodings: Collection[str] = tuple(ENCODINGS)

    def usual_path(self, url_path: str) -> str:
        """A page may also name `dist/` by the path that the project's `out` gives it."""
        with suppress(KeyError, ValueError):
            within = self.mounts["/dist/"].absolute().relative_to(self.mounts["/"].absolute())
            if url_path.startswith(prefix := f"/{within.as_posix()}/"):
                return f"/dist/{url_path.removeprefix(prefix)}"
        return url_path

    def find(self, url_path: str) -> Path | None:
        for prefix in sorted(self.mounts, key=len, reverse=True):
            if url_path.startswith(prefix):
                parts = url_path.removeprefix(prefix).split("/")
                is_hidden = any(part.startswith(".") or {"\\", ":"} & set(part) for part in parts)
                return None if is_hidden else self.mounts[prefix].joinpath(*parts)
        return None

    def answer(self, request: Request) -> Response:
        if request.method not in ("GET", "HEAD"):
            raise MethodNotAllowed(["GET", "HEAD"])
        if not (path := self.find(request.path)):
            raise NotFound
        try:
            if request.path.endswith("/"):
                return self._send(path / "index.html", request)
            if path.is_dir():  # with the slash, its page's relative links work
                query = request.query_string.decode("latin-1")
                return redirect(f"{quote(path.name)}/{query and '?'}{query}", 301)
            return self._send(path, request)
        except (OSError, ValueError):
            raise NotFound from None

    def headers_for(self, url_path: str, status: int) -> dict[str, str]:
        is_pinned = status < 400 and PINNED.search(url_path)
        return {
            "Cache-Control": IMMUTABLE if is_pinned else "no-cache",
            # Other origins may read the release, but not the project's samples and settings.
            **(SHARING_HEADERS if "/dist/" in url_path else {}),
            **self.headers,
        }

    def _send(self, original: Path, request: Request) -> Response:
        encoding, file = self._best_copy(original, request)
        response = send_file(file, request.environ, media_type(original.name))
        response.content_type = media_type(original.name)  # a page declares its own charset
        response.vary.add("Accept-Encoding")
        if encoding:
            response.content_encoding = encoding
        del response.headers["Content-Disposition"], response.headers["Date"]
        return response

    def _best_copy(self, original: Path, request: Request) -> tuple[str | None, Path]:
        """Picks a compressed copy of the file, unless the original is newer than the copy."""
        for encoding in self.encodings:
            copy = Path(f"{original}{ENCODINGS[encoding]}")
            with suppress(OSError):
                is_current = copy.stat().st_mtime >= original.stat().st_mtime
                if is_current and request.accept_encodings[encoding]:
                    return encoding, copy
        return None, original


def media_type(name: str) -> str:
    if name.endswith((".js", ".mjs")):  # Windows may have these registered as plain text
        return "text/javascript"
    kind, compression = mimetypes.guess_type(name)
    return kind if kind and not compression else "application/octet-stream"


class _QuietHandler(WSGIRequestHandler):
    disable_nagle_algorithm = True

    def connection_dropped(self, error: BaseException, environ: Any = None) -> None:
        self.close_connection = True

    def log(self, type: str, message: str, *args: Any) -> None:
        """Logs nothing, because each page load would print dozens of lines."""


class Server(ThreadedWSGIServer):
    """A subclass may override `answer`. Raising ConnectionError there drops the connection."""

    # Names that it answers to, besides this machine's own.
    other_names: Collection[str] = ()

    def __init__(self, site: Site, host: str = "127.0.0.1", port: int = 0) -> None:
        self.site = site
        with listen(host, port) as listener:
            super().__init__(host, port, self._application, _QuietHandler, fd=listener.fileno())
        self.server_port = self.port
        self.url = f"http://[{host}]:{self.port}" if ":" in host else f"http://{host}:{self.port}"

    def answer(self, request: Request) -> Response:
        return self.site.answer(request)

    def use_tls(self, certificate: Path, key: Path) -> None:
        self.ssl_context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.ssl_context.load_cert_chain(certificate, key)
        # The TLS handshake is left to each connection's thread, so an idle client blocks no others.
        self.socket = self.ssl_context.wrap_socket(
            self.socket, server_side=True, do_handshake_on_connect=False
        )
        self.url = self.url.replace("http:", "https:")

    def serve_forever(self, poll_interval: float = 0.5) -> None:
        BaseServer.serve_forever(self, poll_interval)  # Werkzeug's own would swallow Ctrl-C

    @contextmanager
    def running(self) -> Iterator[Self]:
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield self
        finally:
            self.shutdown()
            self.server_close()

    def _require_own_host(self, request: Request) -> None:
        # Over TLS, the browser has checked the name against the certificate.
        header = request.headers.get("Host", "")
        if not (self.ssl_context or is_own_host(header, self.host, self.other_names)):
            cure = "Use its address, or give the name to `tierwise serve --allow-host`."
            raise Forbidden(f"This server does not answer to that name. {cure}")

    def _application(self, environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        environ["wsgi.file_wrapper"] = lambda file, _: FileWrapper(file, CHUNK_BYTES)
        request = Request(environ)
        request.path = self.site.usual_path(request.path)
        try:
            self._require_own_host(request)
            response = self.answer(request)
        except HTTPException as refusal:
            response = Response.force_type(refusal.get_response(), environ)
        response.headers.update(self.site.headers_for(request.path, response.status_code))
        return response(environ, start_response)
