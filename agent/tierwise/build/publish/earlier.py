"""Copies the releases of another `dist/`, such as the deployed one, so that a build goes on from
them."""

import gzip
import hashlib
import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from http import HTTPStatus
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.parse import quote
from urllib.request import Request, urlopen

from tierwise.build.messages import Say
from tierwise.build.project import Project
from tierwise.build.publish.compression import copies_for
from tierwise.build.publish.dist import NAME_HASH_LENGTH, Staging, pointer_file, staging_for
from tierwise.build.publish.hosts import SCRIPT, script_name
from tierwise.build.publish.notices.staging import notices_uri
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.release import PinnedFile
from tierwise.formats.schema import Reader
from tierwise.published import (
    HISTORY,
    PINNED_SCRIPT,
    POINTER,
    file_url,
    history,
    release_uri,
)
from tierwise.textfiles import MAX_BYTES, parse_json

MOST_RELEASES = 200
MOST_BYTES = 5_000_000_000
TIMEOUT_S = 30
WHOLE_ID = re.compile("[0-9a-f]{64}")
# One name in `files/`, with nothing that any system reads as a path or a drive.
FILE_URI = re.compile(r'files/[^/\\:*?"<>|\x00-\x1f]{1,200}')
# A path that stays inside `dist/`, and so is not a URL either.
INNER_PATH = re.compile(r"\w[\w .-]*(/\w[\w .-]*)*")
ABSENT = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE)
FIRST_TIME = "If nothing is deployed there yet, build once without --keep-deployed."


def take_releases(base: str, folder: Path, dist: Path, project: Project, say: Say) -> None:
    """Adds all that `base` holds to `dist`, or else nothing. Only a host's own word that a file is
    not there lets the build go on without it."""
    config = Layers((project.config,)).resolve()
    source = _Source(base, config.models_url if base.startswith("http") else None)
    ids, scripts = _listed(source)
    if not ids:
        say(f"Nothing is deployed at {base} yet, so this release is the first.")
        return
    with staging_for(dist, copies_for(project), folder) as staging:
        copier = _Copier(source, staging, dist)
        copier.copy_scripts(scripts)
        if not (taken := [release_id for release_id in ids if copier.copy_release(release_id)]):
            problem = f"{base} lists {len(ids)} release(s), but has none of them."
            raise TierwiseError("bad_release", f"{problem} Is a deploy under way?")
        if config.baseline:
            copier.copy_baseline(config.baseline.removeprefix("./"))
        # What only this folder has counts as older, so that pruning never prefers it.
        staging.write_history([*(id for id in history(dist) if id not in taken), *taken])
        if not (dist / POINTER).is_file():
            staging.write(POINTER, pointer_file(taken[-1]))
        staging.move_into_dist()
    for uri in copier.absent:
        say(f"{base}{uri} is not there, so it is not in the new folder either.")
    say(f"Kept {len(taken)} earlier release(s) from {base}.")


class _Source:
    def __init__(self, base: str, models_url: str | None) -> None:
        self.base, self._models_url, self._allowance = base, models_url, MOST_BYTES

    def get(self, uri: str, most_bytes: int = MAX_BYTES) -> bytes | None:
        """None if the file is certainly not there."""
        file = PinnedFile(quote(uri), "", most_bytes)
        for url in dict.fromkeys(file_url(file, self.base, at) for at in (self._models_url, None)):
            if (content := self._get(url, uri, most_bytes)) is not None:
                return content
        return None

    def _get(self, url: str, uri: str, most_bytes: int) -> bytes | None:
        if most_bytes > self._allowance:
            raise self.too_much(f"over {MOST_BYTES // 10**9} GB")
        try:
            content = _download(url, most_bytes + 1)
        except (OSError, HTTPException, EOFError, zlib.error) as error:
            is_no_file = isinstance(getattr(error, "reason", None), FileNotFoundError)
            if is_no_file or (isinstance(error, HTTPError) and error.code in ABSENT):
                return None
            problem = f"Could not fetch {url} ({error}), so the earlier releases cannot be kept."
            hint = f" {FIRST_TIME}" if uri in (POINTER, HISTORY) else ""
            raise TierwiseError(
                "fetch_failed", f"{problem} Check the address, and try again.{hint}"
            ) from None
        if len(content) > most_bytes:
            raise self.wrong(uri, f"is over {most_bytes} bytes")
        self._allowance -= len(content)
        return content

    def wrong(self, uri: str, problem: str, cure: str = "") -> TierwiseError:
        cure = cure or "Upload it again, unchanged, or delete it from the host."
        return TierwiseError("bad_file", f"{self.base}{uri:.200} {problem}. {cure}")

    def too_much(self, amount: str) -> TierwiseError:
        cure = "Deploy fewer releases: `tierwise releases --prune N` removes the oldest."
        return TierwiseError("bad_release", f"{self.base} holds {amount}. {cure}")


def _download(url: str, most_bytes: int) -> bytes:
    request = Request(url, headers={"User-Agent": "tierwise", "Cache-Control": "no-cache"})
    with urlopen(request, timeout=TIMEOUT_S) as response:
        if url.startswith("https:") and not response.url.startswith("https:"):
            raise OSError(f"it leads to {response.url}, which is not HTTPS")
        # A bucket sends what was uploaded compressed as it is, whatever the request accepts.
        if response.headers.get("Content-Encoding") == "gzip":
            return gzip.GzipFile(fileobj=response).read(most_bytes)
        content: bytes = response.read(most_bytes)
        if len(content) < most_bytes and getattr(response, "length", None):
            raise OSError("the download broke off")
        return content


def _listed(source: _Source) -> tuple[list[str], list[str]]:
    """The ids of the releases, with the current one last, and the names of the pinned scripts."""
    ids, scripts = list[str](), list[str]()
    for uri in (HISTORY, POINTER):
        if (content := source.get(uri)) is None:
            continue
        try:
            data = parse_json(content, uri)
            ids += data["releases"] if uri == HISTORY else [Path(data["release"]).stem]
            scripts += data.get("scripts", [])
            is_ours = all((*map(WHOLE_ID.fullmatch, ids), *map(PINNED_SCRIPT.fullmatch, scripts)))
        except (TierwiseError, LookupError, TypeError):
            is_ours = False
        if not is_ours:
            cure = f"Check the address. Some hosts answer any address with a page. {FIRST_TIME}"
            raise source.wrong(uri, "is not the file that `tierwise build` writes", cure)
    ids = list(dict.fromkeys(reversed(ids)))[::-1]
    if max(len(ids), len(scripts)) > MOST_RELEASES:
        raise source.too_much(f"over {MOST_RELEASES} releases")
    return ids, scripts


class _Copier:
    def __init__(self, source: _Source, staging: Staging, dist: Path) -> None:
        self._source, self._staging, self._dist = source, staging, dist
        self._seen: set[str] = set()
        self.absent: list[str] = []

    def copy_scripts(self, listed: list[str]) -> None:
        """Tags pin these. An older history lists none, but `tierwise.js` is a copy of the newest,
        and names the one that runs releases of format 1."""
        if current := self._source.get(SCRIPT):
            listed = [*listed, script_name(current), *PINNED_SCRIPT.findall(str(current))]
            if not (self._dist / SCRIPT).is_file():
                self._staging.write_with_copies(SCRIPT, current)
        for name in listed:
            self._copy(name, name.split(".")[1])

    def copy_release(self, release_id: str) -> bool:
        uri = release_uri(release_id)
        if not (
            content := self._kept(uri, release_id) or self._fetched(uri, release_id, MAX_BYTES)
        ):
            return False
        for file in _pinned_in(parse_json(content, uri), Reader(uri, code="bad_release")):
            is_named_right = f".{file.sha256[:NAME_HASH_LENGTH]}" in file.uri
            if not (
                FILE_URI.fullmatch(file.uri) and WHOLE_ID.fullmatch(file.sha256) and is_named_right
            ):
                raise self._source.wrong(uri, f"names {file.uri!r:.80}, which no build writes")
            self._copy(file.uri, file.sha256, max(file.size, 0))
        notices = notices_uri(release_id)
        if not (self._dist / notices).is_file() and (text := self._source.get(notices)):
            self._staging.write(notices, text)
        self._staging.write_with_copies(uri, content)
        return True

    def copy_baseline(self, uri: str) -> None:
        """No build can make this file again, so a deploy that lacked it would lose it. One that
        `dist` has already may be newer than the deployed one."""
        if not INNER_PATH.fullmatch(uri) or (self._dist / uri).exists():
            return
        if (content := self._source.get(uri)) is None:
            self.absent.append(uri)
        else:
            self._staging.write(uri, content)

    def _copy(self, uri: str, sha256: str, most_bytes: int = MAX_BYTES) -> None:
        if uri in self._seen:
            return
        self._seen.add(uri)
        if self._kept(uri, sha256) is not None:
            return
        if (content := self._fetched(uri, sha256, most_bytes)) is not None:
            self._staging.write_with_copies(uri, content)

    def _kept(self, uri: str, sha256: str) -> bytes | None:
        with suppress(FileNotFoundError):
            if _matches(content := (self._dist / uri).read_bytes(), sha256):
                return content
        return None

    def _fetched(self, uri: str, sha256: str, most_bytes: int) -> bytes | None:
        if (content := self._source.get(uri, most_bytes)) is None:
            self.absent.append(uri)
        elif not _matches(content, sha256):
            raise self._source.wrong(uri, f"does not have the SHA-256 {sha256}")
        return content


def _matches(content: bytes, start_of_sha256: str) -> bool:
    return hashlib.sha256(content).hexdigest().startswith(start_of_sha256)


def _pinned_in(data: Any, reader: Reader) -> Iterator[PinnedFile]:
    """The release is searched and not read, since another version of Tierwise may have made it."""
    if isinstance(data, dict) and data.keys() == {"uri", "sha256", "size"}:
        yield reader.read(PinnedFile, data)
    elif isinstance(data, dict):
        for value in (value for key, value in data.items() if key != "config"):
            yield from _pinned_in(value, reader)
    elif isinstance(data, list):
        for value in data:
            yield from _pinned_in(value, reader)
