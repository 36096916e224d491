"""The cache on disk. An entry is a folder that appears whole, with a hash of each of its files.
A damaged entry counts as missing, and what the cache cannot take lives in a temporary folder."""

import json
import os
import re
import shutil
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp
from uuid import uuid4

from filelock import FileLock

from tierwise.assets import cache_dir
from tierwise.build.cache.keys import Key, hash_file
from tierwise.errors import TierwiseError

FILES, HASHES = "files", "hashes.json"
EVERY_FILE = ".*"
LIMIT_VARIABLE, USUAL_LIMIT_GB = "TIERWISE_CACHE_GB", 5
# What was used this recently may belong to a build that is still running.
IN_USE_S = 600
LAST_PRUNING = ".pruned"

Fill = Callable[[Path], object]
# Why an entry could not be written, since `tidy` was last called.
_refusals: list[str] = []


def cached(name: str, inputs: Iterable[object], fill: Fill, reads: str = EVERY_FILE) -> Path:
    """A folder that `fill` has filled for these inputs, now or earlier. `reads` is a pattern for
    the files that the caller will read, since checking all of a large entry takes time."""
    entry = Entry(name, Key.of(*inputs))
    if folder := entry.find(reads):
        return folder
    with entry.lock():
        return entry.find(reads) or entry.store(fill)


class Entry:
    def __init__(self, name: str, key: Key) -> None:
        self._name, self._key = f"{name}-{key.digest[:32]}", key

    def find(self, reads: str = EVERY_FILE) -> Path | None:
        for place in filter(os.path.exists, self._places()) if self._key.is_trusted else ():
            if _is_whole(place, reads):
                with suppress(OSError):
                    os.utime(place)  # for `tidy`
                return place / FILES
            _remove(place)
        return None

    def store(self, fill: Fill) -> Path:
        """The folder is filled outside the cache, so a full cache cannot make `fill` fail."""
        draft = Path(mkdtemp(dir=_overflow().name)) / self._name
        (files := draft / FILES).mkdir(parents=True)
        try:
            fill(files)
        except BaseException:
            _remove(draft)
            raise
        paths = sorted(path for path in files.rglob("*") if path.is_file())
        hashes = {path.relative_to(files).as_posix(): hash_file(path) for path in paths}
        (draft / HASHES).write_text(json.dumps(hashes))
        for place in self._places() if self._key.is_current else ():
            try:
                _move(draft, place)
                return place / FILES
            except OSError as error:
                if _is_whole(place, EVERY_FILE):  # another build was quicker
                    break
                _refusals.append(error.strerror or str(error))
        return files

    def discard(self) -> None:
        for place in self._places():
            _remove(place)

    @contextmanager
    def lock(self) -> Iterator[None]:
        """Lets one build wait for another's result. It only saves work, so it may fail."""
        with ExitStack() as held:
            with suppress(OSError, NotImplementedError):
                if self._key.is_trusted:
                    held.enter_context(FileLock(_root() / f"{self._name}.lock"))
            yield

    def _places(self) -> list[Path]:
        return [_root() / self._name, Path(_overflow().name, self._name)]


def tidy(most_bytes: float) -> str:
    """Removes the entries that were used longest ago, until the cache is within its limit.
    Returns a warning if the cache has refused an entry."""
    mark = _root() / LAST_PRUNING
    with suppress(OSError):
        if not mark.exists() or abs(_age_s(mark)) > IN_USE_S:
            mark.touch()
            _prune(most_bytes)
    refusal = "".join(_refusals[:1])
    _refusals.clear()
    return refusal and (
        f"The cache cannot be written ({refusal}), so the next build will take as long. "
        f"Check {_root()}, or set TIERWISE_CACHE to another folder."
    )


def _prune(most_bytes: float) -> None:
    entries = []
    for path in _root().iterdir():
        with suppress(OSError):  # another build may remove it meanwhile
            if (path / HASHES).is_file():
                size = sum(file.lstat().st_size for file in path.rglob("*"))
                entries.append((_age_s(path), size, path))
            elif path.name != LAST_PRUNING and _age_s(path) > IN_USE_S:
                _remove(path)  # a lock, or what a killed build left
    kept = 0
    for _, size, path in sorted(entries):
        with suppress(OSError):
            if (kept := kept + size) > most_bytes and _age_s(path) > IN_USE_S:
                _remove(path)


def limit_bytes() -> float:
    given = os.environ.get(LIMIT_VARIABLE) or str(USUAL_LIMIT_GB)
    if not re.fullmatch(r"\d*\.?\d+", given):
        problem = f'{LIMIT_VARIABLE} is "{given}". Set it to a number of gigabytes, such as 5.'
        raise TierwiseError("bad_config", problem)
    return float(given) * 1e9


def _is_whole(place: Path, reads: str) -> bool:
    try:
        hashes = dict(json.loads((place / HASHES).read_bytes()))
        read = filter(re.compile(reads).fullmatch, hashes)
        return all(hash_file(place / FILES / name) == hashes[name] for name in read)
    except (OSError, ValueError, TypeError):
        return False


def _move(draft: Path, place: Path) -> None:
    place.parent.mkdir(parents=True, exist_ok=True)
    if draft.stat().st_dev == place.parent.stat().st_dev:
        with suppress(OSError):  # two mounts of one disk refuse this
            draft.rename(place)
            return
    beside = _unique_beside(place)
    try:
        shutil.copytree(draft, beside, symlinks=True)
        beside.rename(place)
    except shutil.Error as errors:  # it lists every file that failed
        raise OSError(errors.args[0][0][2]) from None
    finally:
        shutil.rmtree(beside, ignore_errors=True)
    shutil.rmtree(draft, ignore_errors=True)


def _remove(path: Path) -> None:
    """Renames a folder first, so that no build sees half of it."""
    with suppress(OSError):
        if path.is_dir():
            shutil.rmtree(path.rename(_unique_beside(path)))
        else:
            path.unlink()


def _unique_beside(path: Path) -> Path:
    return path.with_name(f"{uuid4().hex}.partial")


def _age_s(path: Path) -> float:
    return time.time() - path.stat().st_mtime


def _root() -> Path:
    return cache_dir("builds")


@cache
def _overflow() -> TemporaryDirectory[str]:
    """It is removed when Python ends."""
    return TemporaryDirectory(prefix="tierwise-", ignore_cleanup_errors=True)
