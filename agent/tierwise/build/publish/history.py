"""Removes old releases from `dist/`, and the files that only they needed."""

import os
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from pathlib import Path

from tierwise.build.publish.compression import COMPRESSORS
from tierwise.build.publish.dist import staging_for
from tierwise.build.publish.notices.staging import notices_uri
from tierwise.errors import TierwiseError
from tierwise.published import (
    HISTORY,
    POINTER,
    RELEASE_ID,
    current_id,
    history,
    history_file,
    load_release,
    release_uri,
    short_id_uri,
)
from tierwise.textfiles import read_text

# Config files, and the pages, scripts and units in which a release can be named as well.
NAMING_SUFFIXES = {
    *(".json", ".toml", ".yaml", ".yml", ".env", ".service", ".html", ".htm"),
    *(".js", ".mjs", ".jsx", ".ts", ".tsx", ".vue", ".svelte"),
}
LISTS_IN_DIST = {HISTORY, POINTER, "files", "ids", "notices", "releases"}
MATRIX_REPORTS = {"matrix.json", "matrix.html"}
ENVELOPES = re.compile(r'"envelopes":\s*\[')


def named_in(project: Path, ids: Collection[str]) -> dict[str, Path]:
    """The releases that a file of the project names, each with one such file."""
    named: dict[str, Path] = {}
    for path in _files_that_may_name(project):
        with suppress(TierwiseError):
            if not ENVELOPES.search(text := read_text(path)):
                starts = tuple(RELEASE_ID.findall(text))
                named |= {release_id: path for release_id in ids if release_id.startswith(starts)}
    return named


def _files_that_may_name(project: Path) -> Iterator[Path]:
    """Leaves out what Tierwise itself writes about releases, and other people's packages."""
    for folder, folders, files in os.walk(project):
        skipped = {".git", ".tierwise", "node_modules", "site-packages", *MATRIX_REPORTS}
        skipped |= LISTS_IN_DIST if HISTORY in files and "releases" in folders else set()
        folders[:] = set(folders) - skipped
        for path in (Path(folder, name) for name in set(files) - skipped):
            if (path.suffix or path.name) in NAMING_SUFFIXES and path.is_file():
                yield path


def prune(
    project: Path, dist: Path, keep: int, protected: Collection[str]
) -> tuple[list[str], int]:
    """Keeps the newest `keep`, the current and the protected. Returns the ids and bytes removed."""
    with staging_for(dist, project=project):  # no build may add files meanwhile
        ids = history(dist)
        kept = [id for id in ids if id in (*ids[-keep:], current_id(dist), *protected)]
        removed = [release_id for release_id in ids if release_id not in kept]

        def uris(release_ids: list[str]) -> set[str]:
            return {file.uri for id in release_ids for file in load_release(dist, id).files}

        unneeded = uris(removed) - uris(kept)
        # Releases go first, so that an interrupted prune leaves none without its files.
        doomed = [dist / release_uri(release_id) for release_id in removed]
        doomed += [path for path in dist.glob("files/*") if f"files/{path.name}" in unneeded]
        copies = (Path(f"{path}{suffix}") for path in doomed for suffix in COMPRESSORS)
        beside = (dist / uri(id) for id in removed for uri in (short_id_uri, notices_uri))
        doomed += [path for path in (*copies, *beside) if path.exists()]
        freed = sum(path.stat().st_size for path in doomed)
        for path in doomed:
            path.unlink()
        (dist / HISTORY).write_bytes(history_file(kept, (path.name for path in dist.iterdir())))
    return removed, freed
