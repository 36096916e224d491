"""What a box keeps on disk. Each write is one rename, so a kill at any moment leaves it whole."""

import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from http.client import HTTPException
from pathlib import Path
from typing import IO, Any
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

from tierwise.core.plans.eviction import evictions
from tierwise.errors import FileError
from tierwise.formats.release import PinnedFile
from tierwise.native.claims import Claims

FORMAT = 1
TIMEOUT_S = 15
CHUNK_BYTES = 1_000_000
ABANDONED_AFTER_S = 3_600


class Store:
    """The state folder. Several processes may share one, and it may be deleted at any time."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.scratch, self._files = folder, folder / "scratch", folder / "files"
        self.claims = Claims(folder / "claims")
        # What this process has fetched and from where, by hash, in case the folder is wiped.
        self._fetched: dict[str, tuple[PinnedFile, str]] = {}
        for part in (self.scratch, self._files, folder / "claims"):
            self._make_folder(part)
        for leftover in self.scratch.iterdir():
            with suppress(OSError):
                if leftover.stat().st_mtime < time.time() - ABANDONED_AFTER_S:
                    leftover.unlink()

    def has(self, file: PinnedFile) -> bool:
        return (self._files / file.sha256).is_file()

    def fetch(self, file: PinnedFile, url: str) -> Path:
        """Returns the path of the file in the cache, after checking its hash. A file that is
        missing or damaged is downloaded first."""
        path = self._files / file.sha256
        with suppress(OSError), path.open("rb") as cached:
            if hashlib.file_digest(cached, "sha256").hexdigest() == file.sha256:
                self._fetched[file.sha256] = file, url
                return path
        digest, size = hashlib.sha256(), 0
        with opened(url, file.sha256) as source, self._replacing(path) as target:
            while size <= file.size and (chunk := source.read(CHUNK_BYTES)):
                digest.update(chunk)
                size += target.write(chunk)
            if digest.hexdigest() != file.sha256:
                raise FileError(
                    "bad_file",
                    f"{url} is not the file that the release pins. Expected SHA-256 {file.sha256}, "
                    f"got {size} bytes with {digest.hexdigest()}. Deploy dist/ again, unchanged.",
                    file.sha256,
                    url,
                )
        self._fetched[file.sha256] = file, url
        return path

    def refill(self, hashes: Collection[str]) -> None:
        """Fetches again those of these files that this process has had, and that are gone."""
        for sha256 in hashes:
            if (known := self._fetched.get(sha256)) and not self.has(known[0]):
                self.fetch(*known)

    def scratch_path(self) -> Path:
        """A new name for a temporary file."""
        with suppress(OSError):  # whoever writes the file will meet the error, and report it
            self._make_folder(self.scratch)
        return self.scratch / os.urandom(8).hex()

    def evict(self, release_ids: Collection[str], spare_mb: float) -> None:
        """Deletes unused files, oldest first, until they fit in `spare_mb`. A file is in use if it
        belongs to one of these releases, or to a release that a running process has claimed."""
        in_use = set[str]()
        for release_id in {*release_ids, *self.claims.of_all_processes()}:
            in_use.add(release_id)
            # It is searched and not parsed, since it may be in a newer Tierwise's format.
            with suppress(OSError, ValueError):
                release = (self._files / release_id).read_bytes().decode()
                in_use.update(re.findall("[0-9a-f]{64}", release))
        # Another process may be deleting them too, and Windows does not delete an open file.
        with suppress(OSError):
            oldest_first = sorted(self._files.iterdir(), key=lambda path: path.stat().st_mtime)
            sizes = {path.name: path.stat().st_size for path in oldest_first}
            for sha256 in evictions(sizes, in_use, spare_mb):
                (self._files / sha256).unlink()

    def read(self, name: str) -> dict[str, Any]:
        """Reads a JSON note. One that is absent, damaged or of another format reads as empty, which
        is safe because every note can be made again."""
        with suppress(OSError, ValueError, AttributeError):
            if (note := json.loads((self.folder / name).read_bytes())).get("format") == FORMAT:
                return dict(note)
        return {}

    def write(self, name: str, note: dict[str, Any]) -> bool:
        """Returns whether it worked. A full disk must not stop the camera."""
        try:
            with self._replacing(self.folder / name) as target:
                target.write(json.dumps({"format": FORMAT, **note}).encode())
        except OSError:
            return False
        return True

    def hand_over(self, path: Path) -> None:
        """What root makes in a service's folder, as with `sudo tierwise recalibrate`, must belong
        to the service, which could not read it otherwise."""
        if sys.platform != "win32" and os.geteuid() == 0:
            with suppress(OSError):
                owner = self.folder.stat()
                os.chown(path, owner.st_uid, owner.st_gid, follow_symlinks=False)

    def _make_folder(self, path: Path) -> None:
        path.mkdir(parents=True, exist_ok=True)
        if path != self.folder:
            self.hand_over(path)

    @contextmanager
    def _replacing(self, path: Path) -> Iterator[IO[bytes]]:
        temporary = self.scratch_path()
        try:
            with open(temporary, "xb", opener=partial(os.open, mode=0o600)) as target:
                self.hand_over(temporary)
                yield target
                target.flush()
                os.fsync(target.fileno())
            self._make_folder(path.parent)
            temporary.replace(path)  # only now, because Windows does not rename an open file
        finally:
            with suppress(OSError):
                temporary.unlink()


@contextmanager
def opened(url: str, sha256: str = "", method: str = "GET") -> Iterator[IO[bytes]]:
    """Opens a file:, http: or https: URL. A failure becomes an error that says what to check."""
    try:
        if urlsplit(url).scheme not in ("file", "http", "https"):
            raise OSError("it is no path, and no http or https URL")
        with urlopen(Request(url, method=method), timeout=TIMEOUT_S) as response:
            yield response
    except (OSError, HTTPException) as error:
        problem = f"Could not fetch {url} ({error}). Check the address, the network and the disk."
        raise FileError("fetch_failed", problem, sha256, url) from None
