"""Keeps telemetry batches on disk until the collector has acknowledged them. Sending one twice is
harmless. `page/telemetry/outbox.js` does the same for a page."""

import json
import time
import zlib
from collections.abc import Callable
from http.client import HTTPException
from threading import RLock
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tierwise.native.store import Store
from tierwise.native.telemetry.visit import MOST_OF_A_COUNT

# At the usual interval this is three and a half days, and about 40 MB.
MOST_BATCHES = 10_000
# The collector recognises a repeated batch for eight days, so an older one might count twice.
LIFE_NS = 7 * 86_400 * 10**9
FIRST_PAUSE_MS, LONGEST_PAUSE_MS = 1_000, 120_000
TIMEOUT_S = 10
NOTABLE_AGE_S = 60
ACCEPTED = 204
REFUSED_FOR_GOOD = (400, 413, 422)


def post_batch(url: str, body: bytes) -> int | None:
    """The status of the answer, if there is one."""
    try:
        with urlopen(Request(url, body), timeout=TIMEOUT_S) as response:
            return int(response.status)
    except HTTPError as refusal:
        return refusal.code
    except (OSError, HTTPException, ValueError):
        return None


class Outbox:
    """A batch's name begins with the time at which it was queued. `send` may run in a thread."""

    def __init__(
        self,
        store: Store,
        collector: str,
        post: Callable[[str, bytes], int | None] = post_batch,
        now_ns: Callable[[], int] = time.time_ns,
    ) -> None:
        self.is_open = True  # while it is closed, nothing is sent
        self._store, self._post, self._now_ns = store, post, now_ns
        self._url = f"{collector.rstrip('/')}/v1/batches"
        self._folder = f"telemetry/{zlib.crc32(self._url.encode()):08x}"
        self._lost_note = f"{self._folder}.json"
        # Batches, and a count of losses, that could not be written to disk and so wait in memory.
        self._unsaved: dict[str, dict[str, Any]] = {}
        self._unsaved_lost = 0
        # The batches last seen on disk, to count them as lost if the folder is wiped.
        self._stored: set[str] = set()
        self._changing = RLock()

    @property
    def lost(self) -> int:
        """How many batches have been dropped and not yet reported. The next batch carries this
        count."""
        stored: int = self._store.read(self._lost_note).get("count", 0)
        return min(stored + self._unsaved_lost, MOST_OF_A_COUNT)

    def add(self, batch: dict[str, Any]) -> None:
        name = f"{self._now_ns():020}-{batch['visit']}-{batch['sequence']}.json"
        with self._changing:
            self._count_wiped()
            batch = {**batch, "lost_batches": self.lost}
            self._set_lost(0)
            if not self._store.write(f"{self._folder}/{name}", {"batch": batch}):
                self._unsaved[name] = batch
            for index, name in enumerate(reversed(self._names())):
                if index >= MOST_BATCHES or self._is_expired(name):
                    self._drop(name)

    def send(self) -> bool:
        """Sends the oldest first, and returns whether it met no trouble."""
        for name in self._names():
            if not self.is_open:
                break
            batch = self._batch(name)
            if not batch or self._is_expired(name):
                self._drop(name)
                continue
            status = self._post(self._url_for(name), json.dumps(batch).encode())
            if status == ACCEPTED:
                self._stored.discard(name)
                self._remove(name)
            elif status in REFUSED_FOR_GOOD:
                self._drop(name)
            else:
                # The collector answers 204. A 200 comes from something else, such as a captive
                # portal.
                return False
        return True

    def _url_for(self, name: str) -> str:
        """A batch that has waited says for how long, so that it counts in the right hour."""
        queued_ns = name.partition("-")[0]
        age_s = (self._now_ns() - int(queued_ns)) // 10**9 if queued_ns.isdecimal() else 0
        return f"{self._url}?age_s={age_s}" if age_s >= NOTABLE_AGE_S else self._url

    def _names(self) -> list[str]:
        """The waiting batches, oldest first, including those of other processes and earlier
        starts."""
        with self._changing:
            self._count_wiped()
            self._stored = {p.name for p in (self._store.folder / self._folder).glob("*.json")}
            return sorted([*self._stored, *self._unsaved])

    def _count_wiped(self) -> None:
        if self._stored and not (self._store.folder / self._folder).is_dir():
            self._set_lost(self.lost + len(self._stored))
            self._stored = set()

    def _batch(self, name: str) -> dict[str, Any]:
        stored = self._store.read(f"{self._folder}/{name}").get("batch", {})
        return dict(self._unsaved.get(name, stored))

    def _is_expired(self, name: str) -> bool:
        return name < f"{self._now_ns() - LIFE_NS:020}"

    def _drop(self, name: str) -> None:
        """Gives up on a batch and counts it as lost, along with the earlier losses that it
        carried."""
        with self._changing:
            carried = self._batch(name).get("lost_batches", 0)
            if self._remove(name):  # another process may have sent it
                self._stored.discard(name)
                self._set_lost(self.lost + carried + 1)

    def _remove(self, name: str) -> bool:
        with self._changing:
            was_unsaved = self._unsaved.pop(name, None) is not None
            return was_unsaved or self._unlink(f"{self._folder}/{name}")

    def _set_lost(self, count: int) -> None:
        is_saved = count > 0 and self._store.write(self._lost_note, {"count": count})
        if not is_saved:
            self._unlink(self._lost_note)
        self._unsaved_lost = 0 if is_saved else count

    def _unlink(self, name: str) -> bool:
        try:
            (self._store.folder / name).unlink()
        except OSError:
            return False
        return True


def next_pause_ms(last_pause_ms: int) -> int:
    """How long to wait after a failure to send. The last pause is 0 if the try before it worked."""
    return min(max(2 * last_pause_ms, FIRST_PAUSE_MS), LONGEST_PAUSE_MS)
