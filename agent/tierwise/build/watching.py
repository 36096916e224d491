"""Waits until a file that a build reads has changed."""

import os
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from watchfiles import watch

from tierwise.build.cache.keys import Stamp, stamp_of
from tierwise.build.judge.samples.annotations import label_folders
from tierwise.build.judge.samples.files import find_files
from tierwise.build.sources.fetch import fetch_source, is_remote
from tierwise.errors import TierwiseError
from tierwise.published import PROJECT_FILE, dist_of
from tierwise.textfiles import read_toml

# The keys of a project that name what a build reads. They are looked for in the file as it is
# written, since a project that cannot be built must be watched too.
FILE_KEYS = ("labels", "licence_file", "packages", "script", "verify_images")
FOLDER_KEYS = ("gesture_pictures", "samples")
TIMINGS = "tierwise.timings*.json"
# An editor may save in several steps. They count as one change if they come closer than this.
QUIET_MS = 100


@dataclass(frozen=True)
class Inputs:
    """The state of a project's files at one moment, and the folders in which they would change."""

    project: Path
    stamps: dict[Path, Stamp]
    folders: frozenset[Path]
    timings: dict[Path, Stamp]

    @classmethod
    def of(cls, project: Path) -> "Inputs":
        files, folders = [project / PROJECT_FILE], list[Path]()
        with suppress(TierwiseError, OSError, ValueError):  # the build tells of these
            for key, name in _strings(read_toml(project / PROJECT_FILE)):
                if key in FOLDER_KEYS:
                    files += _in_samples(project / Path(name).expanduser(), project, folders)
                elif key in FILE_KEYS:
                    files.append(project / name)
                elif key == "source" and not is_remote(name):
                    files += _of_model(name, project)
        # An editor replaces a file in place of writing to it, so it is the folder that is watched.
        folders += (place.parent for file in files for place in (file, _resolved(file)))
        watched = frozenset(map(_nearest_folder, set(folders)))
        return cls(project, {file: stamp_of(file) for file in files}, watched, _timings(project))

    def with_new_timings(self) -> "Inputs":
        """A build writes its timings itself, which is no reason to build again."""
        return replace(self, timings=_timings(self.project))

    def wait_for_change(self) -> None:
        """Returns at once if something has changed since this moment, such as during a build."""
        now = self
        while (now.stamps, now.timings) == (self.stamps, self.timings):
            try:
                now = now._next()
            except FileNotFoundError:  # a folder went before it could be watched
                now = Inputs.of(self.project)

    def _next(self) -> "Inputs":
        events = watch(
            *self.folders,
            watch_filter=None,
            step=QUIET_MS,
            rust_timeout=QUIET_MS,
            yield_on_timeout=True,
            recursive=False,
            ignore_permission_denied=True,
        )
        # The first look finds what changed before the watch began.
        looks = (Inputs.of(self.project) for turn, heard in enumerate(events) if heard or not turn)
        return next(now for now in looks if now != self)


def _strings(value: Any, key: str = "") -> Iterator[tuple[str, str]]:
    """Each string outside [config], with its key."""
    if isinstance(value, str):
        yield key, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, key)
    elif isinstance(value, dict):
        for name, item in value.items():
            yield from _strings(item, name) if key or name != "config" else ()


def _of_model(address: str, project: Path) -> list[Path]:
    names = {address, address.rpartition("#")[0] or address}
    files = [project / Path(name).expanduser() for name in names]
    with suppress(TierwiseError, OSError):
        files += fetch_source(address, project).files
    return files


def _in_samples(root: Path, project: Path, folders: list[Path]) -> list[Path]:
    """Adds the folders that it looks in to `folders`."""
    found, dist = find_files(root), dist_of(project)
    twins = {twin for folder in {p.parent for p in found.images} for twin in label_folders(folder)}
    folders += [*found.folders, *twins]
    files = [*found.images, *found.labels, *(p for twin in twins for p in twin.glob("[!.]*"))]
    return [file for file in files if dist not in file.parents]


def _timings(project: Path) -> dict[Path, Stamp]:
    return {file: stamp_of(file) for file in project.glob(TIMINGS)}


def _resolved(file: Path) -> Path:
    return Path(os.path.realpath(file)) if os.path.islink(file) else file  # noqa: PTH114


def _nearest_folder(path: Path) -> Path:
    """What does not exist yet will appear in the nearest folder that does."""
    return next(filter(os.path.isdir, (path, *path.absolute().parents))).absolute()
