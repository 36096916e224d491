"""Writes `dist/`, so that at every moment it holds a whole release."""

import hashlib
import json
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path, PurePath

from filelock import FileLock

from tierwise.build.publish.compression import COMPRESSORS, compressed_copies
from tierwise.formats.release import PinnedFile, Release
from tierwise.formats.schema import to_data
from tierwise.published import HISTORY, POINTER, history, history_file, release_uri, short_id_uri

POINTER_FORMAT = 1
NAME_HASH_LENGTH = 16


def id_of(release: Release) -> str:
    return hashlib.sha256(_as_json(release)).hexdigest()


def pointer_file(release_id: str) -> bytes:
    pointer = {"format": POINTER_FORMAT, "release": release_uri(release_id)}
    return f"{json.dumps(pointer)}\n".encode()


def _as_json(release: Release) -> bytes:
    return json.dumps(to_data(release), separators=(",", ":"), sort_keys=True).encode()


class Staging:
    def __init__(self, scratch: Path, dist: Path, copies: Collection[str]) -> None:
        """`copies` has the suffixes of the compressed copies that go beside each file."""
        self._scratch, self._dist, self._copies = scratch, dist, copies
        self._staged: dict[str, None] = {}
        # What `dist/` already holds, which is most of a release that is built again.
        self._unchanged: set[str] = set()

    def add(self, name: str, content: bytes) -> PinnedFile:
        sha256, path = hashlib.sha256(content).hexdigest(), PurePath(name)
        uri = f"files/{path.stem}.{sha256[:NAME_HASH_LENGTH]}{path.suffix}"
        self.write_with_copies(uri, content)
        return PinnedFile(uri, sha256, len(content))

    def add_file(self, path: Path) -> PinnedFile:
        return self.add(path.name, path.read_bytes())

    def path_of(self, file: PinnedFile) -> Path:
        return (self._dist if file.uri in self._unchanged else self._scratch) / file.uri

    def publish(self, release: Release) -> str:
        """Writes the release and returns its id."""
        content, release_id = _as_json(release), id_of(release)
        self.write_with_copies(release_uri(release_id), content)
        earlier = [other for other in history(self._dist) if other != release_id]
        self.write_history([*earlier, release_id])
        self.write(POINTER, pointer_file(release_id))
        self.move_into_dist()
        return release_id

    def write_history(self, ids: list[str]) -> None:
        for release_id in ids:
            self.write(short_id_uri(release_id), history_file([release_id]))
        names = (*self._staged, *(path.name for path in self._dist.glob("*.js")))
        self.write(HISTORY, history_file(ids, names))

    def move_into_dist(self) -> None:
        # Each rename is atomic, and `release.json` moves last, so it never names a partial release.
        for uri in sorted(self._staged, key=lambda uri: not uri.startswith("files/")):
            (target := self._dist / uri).parent.mkdir(parents=True, exist_ok=True)
            # `dist/` may be on another disk, and a move there is no single step.
            arrived = shutil.move(self._scratch / uri, f"{target}.partial")
            Path(arrived).replace(target)

    def write_with_copies(self, uri: str, content: bytes) -> None:
        if uri not in self._staged and uri not in self._unchanged:
            self.write(uri, content)
            for suffix, copy in compressed_copies(content).items():
                if suffix in self._copies:
                    self.write(uri + suffix, copy)

    def write(self, uri: str, content: bytes) -> None:
        if uri.startswith("files/") and _holds(self._dist / uri, content):
            self._unchanged.add(uri)
        elif uri not in self._staged:
            (self._scratch / uri).parent.mkdir(parents=True, exist_ok=True)
            (self._scratch / uri).write_bytes(content)
            self._staged[uri] = None


def _holds(path: Path, content: bytes) -> bool:
    return path.is_file() and path.read_bytes() == content


@contextmanager
def staging_for(
    dist: Path, copies: Collection[str] = COMPRESSORS, project: Path | None = None
) -> Iterator[Staging]:
    """`project` is the project's folder, if `dist` is not directly in it."""
    work = (project or dist.parent) / ".tierwise"
    work.mkdir(exist_ok=True)
    (work / ".gitignore").write_text("*\n")
    with FileLock(work / "build.lock"):
        scratch = work / "staging"
        shutil.rmtree(scratch, ignore_errors=True)  # what a killed build left
        try:
            yield Staging(scratch, dist, copies)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
