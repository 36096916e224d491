"""Reads a built `dist/`: its current release, and the earlier ones that it still holds."""

import json
import re
from pathlib import Path
from urllib.parse import urljoin

from tierwise.errors import TierwiseError
from tierwise.formats.release import PinnedFile, Release, read_release
from tierwise.textfiles import read_json

POINTER = "release.json"
HISTORY = "history.json"
HISTORY_FORMAT = 1
SHORT_ID_LENGTH = 12
# Matches a whole id, or a short id, which is the start of the whole id.
RELEASE_ID = re.compile(rf"[0-9a-f]{{{SHORT_ID_LENGTH},64}}")
# The first group is the URL of `dist/`, and the second is the id.
RELEASE_URL = re.compile(rf"(.*/)releases/({RELEASE_ID.pattern})\.json(\?.*)?")
IMMUTABLE = "public, max-age=31536000, immutable"
SHARING_HEADERS = {
    "Access-Control-Allow-Origin": "*",
    "Cross-Origin-Resource-Policy": "cross-origin",
}
# Cloudflare Pages refuses a larger file.
LARGEST_HOSTED_BYTES = 25 * 2**20


def require_dist(folder: Path) -> Path:
    if not (folder / "dist" / POINTER).is_file():
        raise TierwiseError(
            "missing_file",
            f"There is no dist/{POINTER} in {folder.resolve()}. Run `tierwise build` first.",
        )
    return folder / "dist"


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
    return Path(read_json(dist / POINTER)["release"]).stem


def load_release(dist: Path, release_id: str | None = None) -> Release:
    return read_release(read_json(dist / release_uri(release_id or current_id(dist))))


def history(dist: Path) -> list[str]:
    """The ids of the releases in `dist`, oldest first. Any that the list lacks count as oldest."""
    present = sorted(path.stem for path in dist.glob(release_uri("*")))
    listed = read_json(dist / HISTORY)["releases"] if (dist / HISTORY).is_file() else []
    return [*(id for id in present if id not in listed), *(id for id in listed if id in present)]


def history_file(ids: list[str]) -> bytes:
    return f"{json.dumps({'format': HISTORY_FORMAT, 'releases': ids}, indent=1)}\n".encode()


def find_release(dist: Path, prefix: str) -> str:
    matches = [release_id for release_id in history(dist) if release_id.startswith(prefix)]
    if len(matches) != 1:
        problem = f'{len(matches)} releases start with "{prefix}". `tierwise releases` lists them.'
        raise TierwiseError("bad_release", problem)
    return matches[0]


def named_release(dist: Path, name: str | None) -> str:
    """The id that a `release` setting stands for: an id, its start, or the URL of a release or of
    `dist/release.json`. Without a name, it is the current release."""
    if not name or name.lstrip("./") == f"dist/{POINTER}":
        return current_id(dist)
    parts = RELEASE_URL.fullmatch(f"/{name}")
    return find_release(dist, parts[2] if parts else name)
