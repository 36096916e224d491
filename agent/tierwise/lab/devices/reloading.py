"""A server whose pages reload when the release or their own files change."""

import json
from contextlib import suppress
from pathlib import Path
from threading import Lock

from werkzeug import Request, Response

from tierwise.assets import WEB
from tierwise.errors import TierwiseError
from tierwise.lab.devices.server import Server, Site
from tierwise.published import current_id

SCRIPT, STATUS = "/.tierwise/reload.js", "/.tierwise/status"


class ReloadingServer(Server):
    """Whoever builds sets `is_building`, and `problem` to why the last build failed."""

    is_building = False
    problem = ""

    def __init__(self, site: Site, host: str = "127.0.0.1", port: int = 0) -> None:
        super().__init__(site, host, port)
        # When each of the pages' own files had last been changed.
        self._served: dict[Path, int] = {}
        self._edits, self._lock = 0, Lock()

    def answer(self, request: Request) -> Response:
        if request.path == SCRIPT:
            return Response((WEB / "lab/reload.js").read_bytes(), content_type="text/javascript")
        if request.path == STATUS:
            state = {"isBuilding": self.is_building, "problem": self.problem}
            status = json.dumps({**state, "version": self._version()})
            return Response(status, content_type="application/json")
        if request.path.startswith("/dist/") or not (file := self.site.find(request.path)):
            return super().answer(request)
        file = file / "index.html" if request.path.endswith("/") else file
        # It is taken before the file is read, so that no edit can fall between the two.
        version = self._version()
        with suppress(OSError, ValueError):
            if file.is_file():
                with self._lock:
                    self._served.setdefault(file, file.stat().st_mtime_ns)
                if file.suffix == ".html" and request.method == "GET":
                    tag = f'\n<script type="module" src="{SCRIPT}?{version}"></script>\n'
                    return Response(file.read_bytes() + tag.encode(), content_type="text/html")
        return super().answer(request)

    def _version(self) -> str:
        with self._lock:
            for file, was in self._served.items():
                with suppress(OSError):  # an editor is replacing it
                    self._served[file] = file.stat().st_mtime_ns
                    self._edits += self._served[file] != was
            try:
                return f"{current_id(self.site.mounts['/dist/'])}-{self._edits}"
            except TierwiseError:  # no build has succeeded yet
                return f"none-{self._edits}"
