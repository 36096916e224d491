"""What boxes have found out about a release's plans. A service, `warm-up` and `recalibrate` may
all have it open, so each stores only what it has itself found since it last looked."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from typing import Any

from filelock import FileLock

from tierwise.errors import TierwiseError
from tierwise.formats.memory import Memory, Note
from tierwise.formats.schema import Reader, to_data
from tierwise.native.store import Store

LOCK_TIMEOUT_S = 1


class Findings:
    def __init__(self, store: Store, release_id: str) -> None:
        self._store, self._name = store, f"memory/{release_id}.json"
        # The agent's memory as it was read, or as the agent last gave it.
        self._known = Memory()

    def read(self) -> object:
        stored = self._store.read(self._name).get("memory")
        self._known = _parsed(stored) or Memory()
        return stored

    def write(self, findings: dict[str, Any]) -> None:
        own = _parsed(findings["memory"]) or Memory()
        with self._locked():
            stored = _parsed(self._store.read(self._name).get("memory"))
            memory = _merged(own, self._known, stored) if stored else own
            self._store.write(self._name, {**findings, "memory": to_data(memory)})
        self._known = own

    def forget(self) -> None:
        """An empty memory, unlike a missing file, tells a running service not to put it back."""
        with self._locked():
            self._store.write(self._name, {"memory": {}})

    @contextmanager
    def _locked(self) -> Iterator[None]:
        path = self._store.folder / "memory.lock"
        with ExitStack() as stack:
            with suppress(OSError):  # a full disk must not stop the camera
                stack.enter_context(FileLock(path, LOCK_TIMEOUT_S))
                self._store.hand_over(path)
            yield


def _merged(own: Memory, known: Memory, stored: Memory) -> Memory:
    """`stored`, with whatever has changed between `known` and `own`."""
    if stored.device not in ("", own.device):
        return own
    notes = {}
    for plan in {**own.notes, **stored.notes}:
        mine, before, theirs = (memory.notes.get(plan) for memory in (own, known, stored))
        is_news = _undated(mine) != _undated(before)
        # Where the two agree, this one renews the date.
        if note := mine if is_news or _undated(mine) == _undated(theirs) else theirs:
            notes[plan] = note
    tuning = own.tuning if own.tuning != known.tuning else stored.tuning
    return replace(own, notes=notes, tuning=tuning)


def _undated(note: Note | None) -> Note | None:
    return replace(note, at_ms=0) if note else None


def _parsed(data: object) -> Memory | None:
    try:
        return Reader("the state folder").read(Memory, data)
    except TierwiseError:
        return None
