"""Keeps the values that steps return, and the files that those values name."""

import hashlib
import io
import math
import pickle
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any, TypeVar

from tierwise.build.cache.entries import Entry
from tierwise.build.cache.keys import Key, own_code
from tierwise.build.causes import stop_if_machine_fault
from tierwise.errors import TierwiseError
from tierwise.formats.release import PinnedFile

T = TypeVar("T")
VALUE = "value.pickle"


def step(
    name: str, inputs: Iterable[object], compute: Callable[[], T], most_bytes: float = math.inf
) -> T:
    """What `compute` returns for these inputs, now or earlier. They must cover all that it reads,
    except Tierwise and its libraries. An error is never kept, nor is a value over `most_bytes`."""
    key = Key.of(own_code(), *inputs)
    entry = Entry(name, key)
    found: list[T] = _recalled(entry)
    if found:
        return found[0]
    with entry.lock():
        if found := _recalled(entry):
            return found[0]
        value = compute()
        if key.is_trusted and 0 < len(content := _pickled(value)) <= most_bytes:
            entry.store(lambda folder: (folder / VALUE).write_bytes(content))
        return value


def draft(name: str, content: bytes) -> PinnedFile:
    """A file that may be published later. Until then, its `uri` is its path in the cache. The
    values that name it share one copy."""
    sha256 = hashlib.sha256(content).hexdigest()
    entry = _entry_of_draft(name, sha256)
    folder = entry.find() or entry.store(lambda folder: (folder / name).write_bytes(content))
    return PinnedFile(str(folder / name), sha256, len(content))


def _entry_of_draft(name: str, sha256: str) -> Entry:
    return Entry("draft", Key.of(name, sha256))


def _recalled(entry: Entry) -> list[Any]:
    """The value in a list, or an empty list."""
    if not (folder := entry.find()):
        return []
    try:
        with (folder / VALUE).open("rb") as file:
            return [_Unpickler(file).load()]
    except Exception as error:  # it may name a draft that has gone, or a class of the user's script
        stop_if_machine_fault(error)
        entry.discard()
        return []


def _pickled(value: object) -> bytes:
    """Empty if it cannot be pickled, since a hook may return any object."""
    try:
        _Pickler(file := io.BytesIO()).dump(value)
    except Exception as error:
        stop_if_machine_fault(error)
        return b""
    return file.getvalue()


class _Pickler(pickle.Pickler):
    def persistent_id(self, value: object) -> tuple[str, str, int] | None:
        if isinstance(value, PinnedFile):
            return Path(value.uri).name, value.sha256, value.size
        return None

    def reducer_override(self, value: object) -> Any:
        if isinstance(value, TierwiseError):  # pickle would leave out its code
            return TierwiseError, (value.code, str(value))
        return NotImplemented


class _Unpickler(pickle.Unpickler):
    def persistent_load(self, described: tuple[str, str, int]) -> PinnedFile:
        name, sha256, size = described
        if not (folder := _entry_of_draft(name, sha256).find()):
            raise LookupError(name)
        return PinnedFile(str(folder / name), sha256, size)
