"""Tells a page's assets from the other files of the project that it lies in."""

import posixpath
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from urllib.parse import unquote, urlsplit

from tierwise.errors import TierwiseError
from tierwise.lab.devices.server import Site
from tierwise.listening import LOOPBACK_NAMES
from tierwise.textfiles import read_text

PAGES = ("*.html", "*/index.html")
# Files that may name further files.
TEXT_SUFFIXES = (".html", ".js", ".mjs", ".css", ".json", ".webmanifest", ".svg", ".gltf")
COMMENT = re.compile(r"<!--.*?-->|^[ \t]*(?://|\* |/\*\* )[^\n]*", re.DOTALL | re.MULTILINE)
# An attribute's value or a url() without quotes, and an entry of a srcset.
UNQUOTED = re.compile(r"(?:\w=|url\()([^\s\"'`<>)]+)|(?<=[\s,\"'])([^\s,\"']+) [\d.]+[wx]\b")


@dataclass
class ProjectSite(Site):
    """Of the folder at "/", it serves only the pages and what they name. `on_refusal` hears of
    each other file there that is asked for."""

    on_refusal: Callable[[str], None] = field(default=lambda _: None)

    def find(self, url_path: str) -> Path | None:
        path = super().find(url_path)
        if not path or url_path.startswith("/dist/") or self._is_asset(url_path):
            return path
        with suppress(OSError):
            if path.is_file():
                self.on_refusal(url_path)
        return None

    def _is_asset(self, url_path: str) -> bool:
        spellings = (url_path, posixpath.join(url_path, "index.html"))
        return any(
            name in spellings or (name.endswith("/") and url_path.startswith(name))
            for name in self._named()
        )

    def _named(self) -> Iterator[str]:
        """The URL paths of the pages, and of whatever can be reached from them. One that ends in a
        slash stands for all of a folder."""
        root = self.mounts["/"]
        pages = (path for pattern in PAGES for path in root.glob(pattern))
        waiting = [(url, url) for url in (f"/{p.relative_to(root).as_posix()}" for p in pages)]
        seen = set(waiting)
        yield "/favicon.ico"  # browsers ask for it unbidden
        while waiting:
            url, page = waiting.pop()
            yield url
            is_text = url.endswith(TEXT_SUFFIXES) and not url.startswith("/dist/")
            if not (file := is_text and super().find(url)):
                continue
            page = url if url.endswith(".html") else page
            # A script's imports are relative to the script, and its fetches to its page.
            for base in {url, page}:
                for name in _names_in(file, base):
                    if name.endswith("/") and (root / name[1:] / "index.html").is_file():
                        name += "index.html"  # a link to a page, and not to all that is beside it
                    if (name, page) not in seen:
                        seen.add((name, page))
                        waiting.append((name, page))


def _names_in(file: Path, base: str) -> frozenset[str]:
    try:
        return _resolved(read_text(file), posixpath.dirname(base))
    except (TierwiseError, ValueError):
        return frozenset()


@lru_cache(maxsize=256)
def _resolved(text: str, folder: str) -> frozenset[str]:
    text = COMMENT.sub("", text)
    # Splitting at every quote, unlike matching pairs, is not led astray by an apostrophe.
    strings = {*re.split("[\"'`]", text), *map("".join, UNQUOTED.findall(text))}
    names = set()
    for string in strings:
        start, is_template, _ = string.partition("${")
        with suppress(ValueError):
            address = urlsplit(start[: start.rfind("/") + 1] if is_template else start)
            path = unquote(address.path)
            is_here = address.hostname in (None, *LOOPBACK_NAMES)
            # "/" and "../" name no folder in particular, and must not open the whole project.
            if is_here and path.strip("./") and len(path) < 256:
                name = posixpath.normpath(posixpath.join(folder, path)).rstrip("/")
                if name:
                    names.add(name + "/" * path.endswith("/"))
    return frozenset(names)
