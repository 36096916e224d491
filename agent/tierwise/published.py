"""Reads a built `dist/`: its current release, and the earlier ones that it still holds."""

import json
import re
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from tierwise.errors import TierwiseError
from tierwise.formats.release import PinnedFile, Release, read_release
from tierwise.formats.schema import Reader
from tierwise.textfiles import read_json, read_toml

PROJECT_FILE = "tierwise.toml"
DIST = "dist"
POINTER = "release.json"
HISTORY = "history.json"
HISTORY_FORMAT = 1
SHORT_ID_LENGTH = 12
# Matches a whole id, or a short id, which is the start of the whole id.
RELEASE_ID = re.compile(rf"[0-9a-f]{{{SHORT_ID_LENGTH},64}}")
# The first group is the URL of `dist/`, and the second is the id.
RELEASE_URL = re.compile(rf"(.*/)releases/({RELEASE_ID.pattern})\.json(\?.*)?")
PINNED_SCRIPT = re.compile(r"tierwise\.[0-9a-f]{16}\.js")
IMMUTABLE = "public, max-age=31536000, immutable"
SHARING_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Cross-Origin-Resource-Policy": "cross-origin",
}
# Cloudflare Pages refuses a larger file.
LARGEST_HOSTED_BYTES = 25 * 2**20


def dist_of(folder: Path) -> Path:
    """Where the project in `folder` is built. A folder with no project file may have a `dist/`."""
    project = read_toml(folder / PROJECT_FILE) if (folder / PROJECT_FILE).is_file() else {}
    out: str = Reader(PROJECT_FILE).check(str, project.get("out", DIST), "out")
    if not out.strip() or not out.isprintable():
        cure = 'Write one such as "public/tierwise", with forward slashes.'
        raise TierwiseError("bad_config", f"{PROJECT_FILE}: out = {out!r:.80} is no path. {cure}")
    if out.encode(encoding := sys.getfilesystemencoding(), "replace").decode(encoding) != out:
        problem = (
            f"{PROJECT_FILE}: out = {out!a:.80} has letters that {encoding} paths cannot have."
        )
        raise TierwiseError("bad_config", f"{problem} Set LANG=C.UTF-8.")
    return folder / out.replace("\\", "/")


def require_dist(folder: Path) -> Path:
    if not ((dist := dist_of(folder)) / POINTER).is_file():
        raise TierwiseError(
            "missing_file",
            f"There is no {(dist / POINTER).resolve()}. Run `tierwise build` first.",
        )
    return dist


def release_uri(release_id: str) -> str:
    return f"releases/{release_id}.json"


def short_id_uri(release_id: str) -> str:
    """Returns the URI of the file that maps a short id to the whole id. Unlike `history.json`, that
    file is not replaced by a later upload."""
    return f"ids/{release_id[:SHORT_ID_LENGTH]}.json"


def file_url(file: PinnedFile, base: str, models_url: str | None) -> str:
    if models_url and file.uri.endswith((".onnx", ".tflite", ".weights")):
        return urljoin(urljoin(base, models_url.rstrip("/") + "/"), Path(file.uri).name)
    return urljoin(base, file.uri)


def current_id(dist: Path) -> str:
    return Path(_key_of(dist / POINTER, "release", str)).stem


def load_release(dist: Path, release_id: str | None = None) -> Release:
    return read_release(read_json(dist / release_uri(release_id or current_id(dist))))


def history(dist: Path) -> list[str]:
    """The ids of the releases in `dist`, oldest first. Any that the list lacks count as oldest."""
    present = sorted(path.stem for path in dist.glob(release_uri("*")))
    listed = (
        _key_of(dist / HISTORY, "releases", tuple[str, ...]) if (dist / HISTORY).is_file() else []
    )
    return [*(id for id in present if id not in listed), *(id for id in listed if id in present)]


def history_file(ids: list[str], names: Iterable[str] = ()) -> bytes:
    """Of the files in `names`, it lists the scripts that tags pin, since a host lists no folder."""
    listed: dict[str, object] = {"format": HISTORY_FORMAT, "releases": ids}
    if scripts := sorted(set(filter(PINNED_SCRIPT.fullmatch, names))):
        listed["scripts"] = scripts
    return f"{json.dumps(listed, indent=1)}\n".encode()


def find_release(dist: Path, prefix: str) -> str:
    matches = [release_id for release_id in history(dist) if release_id.startswith(prefix)]
    if len(matches) != 1:
        problem = f'{len(matches)} releases start with "{prefix}". `tierwise releases` lists them.'
        raise TierwiseError("bad_release", problem)
    return matches[0]


def named_release(dist: Path, name: str | None) -> str:
    """The id that a `release` setting stands for: an id, its start, or the URL of a release or of
    `dist/release.json`. Without a name, it is the current release."""
    if not name or re.fullmatch(rf"[^:]*\b({DIST}|{re.escape(dist.name)})/{POINTER}", name):
        return current_id(dist)
    parts = RELEASE_URL.fullmatch(f"/{name}")
    return find_release(dist, parts[2] if parts else name)


def _key_of(path: Path, key: str, kind: Any) -> Any:
    data, reader = read_json(path), Reader(str(path), code="bad_file")
    return reader.check(kind, reader.check(dict[str, Any], data).get(key), key)
