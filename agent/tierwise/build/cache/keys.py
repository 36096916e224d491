"""Turns the inputs of a step into the key of its result."""

import hashlib
import json
import os
import platform
import sys
import time
from contextlib import suppress
from dataclasses import dataclass, field, fields, is_dataclass
from datetime import date
from datetime import time as time_of_day
from functools import cache, lru_cache
from pathlib import Path

import numpy as np

from tierwise.assets import PACKAGE, PHOTOS

NO_CACHE = "TIERWISE_NO_CACHE"
# No step of a build may import these, and import-linter enforces that.
NOT_IN_A_BUILD = ("browser", "cli", "collector", "lab")
# A file system's clock may tick this slowly, so a newer file could change and keep its times.
SETTLED_NS = 2 * 10**9

Stamp = tuple[int, ...]


@dataclass(eq=False)
class Witness:
    """Watches an input that a key cannot describe. Once it has an objection, the steps with that
    input are neither kept nor recalled."""

    objection: str = ""


@dataclass
class Key:
    """A hash of some inputs, as they were when the key was made."""

    digest: str = ""
    _stamps: dict[Path, Stamp] = field(default_factory=dict)
    _witnesses: set[Witness] = field(default_factory=set)

    @classmethod
    def of(cls, *inputs: object) -> "Key":
        """Takes plain data, dataclasses, arrays, witnesses and other keys. A path stands for its
        file's name and content, so a project that is moved keeps its keys."""
        key = cls()
        key.digest = hashlib.sha256(json.dumps(inputs, default=key._plain).encode()).hexdigest()
        return key

    @property
    def is_trusted(self) -> bool:
        return not any(witness.objection for witness in self._witnesses)

    @property
    def is_current(self) -> bool:
        """False if a file has changed since, so that a step may have read something else."""
        return self.is_trusted and all(stamp_of(path) == was for path, was in self._stamps.items())

    def _plain(self, value: object) -> object:
        match value:
            case Key():
                self._stamps = value._stamps | self._stamps
                self._witnesses |= value._witnesses
                return value.digest
            case Witness():
                self._witnesses.add(value)
                return None
            case Path():
                self._stamps.setdefault(value, stamp_of(value))
                try:
                    return [value.name, hash_file(value)]
                except OSError as error:  # the step may not need it, and otherwise tells of it
                    return [value.name, error.errno]
            case np.ndarray():
                return [value.dtype.str, value.shape, hashlib.sha256(value.tobytes()).hexdigest()]
            case set() | frozenset():
                return sorted(value)
            case date() | time_of_day():  # TOML has these
                return repr(value)
            case _ if is_dataclass(value):
                return [type(value).__name__, *(getattr(value, f.name) for f in fields(value))]
        raise TypeError(f"A {type(value).__name__} cannot be part of a key.")


def own_code() -> Key:
    """Tierwise's code and photos, and the versions of Python and of every installed package."""
    is_off = os.environ.get(NO_CACHE, "0") not in ("", "0")
    return Key.of(_installation(), Witness(f"{NO_CACHE} is set" * is_off))


def hash_file(path: Path) -> str:
    stamp = stamp_of(path)
    if stamp and time.time_ns() - max(stamp[:2]) > SETTLED_NS:
        return _hash_of_settled(path, stamp)
    return _hash(path)


@cache
def _installation() -> Key:
    folders = (path for path in PACKAGE.iterdir() if path.name not in NOT_IN_A_BUILD)
    code = [*PACKAGE.glob("*.py"), *(path for folder in folders for path in folder.rglob("*.py"))]
    packages: set[str] = set()
    for folder in sys.path:
        with suppress(OSError):
            # Such a folder's name has the package's version.
            packages |= {path.name for path in Path(folder).glob("*-info")}
    return Key.of(
        {str(path).removeprefix(str(PACKAGE)): path for path in sorted(code)},
        sorted(PHOTOS.glob("*.jpg")),
        packages,
        sys.version,
        sys.platform,
        platform.machine(),
    )


def stamp_of(path: Path) -> Stamp:
    """It changes whenever the file does. It is empty if there is no such file."""
    try:
        facts = path.stat()
    except (OSError, ValueError):
        return ()
    return facts.st_mtime_ns, facts.st_ctime_ns, facts.st_size, facts.st_ino


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


@lru_cache(maxsize=10_000)
def _hash_of_settled(path: Path, _: Stamp) -> str:
    return _hash(path)
