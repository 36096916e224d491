"""Batches wait on disk until the collector has acknowledged them. Sending one twice is harmless."""

import json
import time
import zlib
from http.client import HTTPException
from pathlib import Path
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from tierwise.native.store import Store

# At the usual interval this is three and a half days, and about 40 MB.
MOST_BATCHES = 10_000
# The collector recognises a repeat for eight days.
LIFE_S = 7 * 86_400
TIMEOUT_S = 10
REFUSALS = (400, 413, 422)


class Outbox:
    def __init__(self, store: Store, collector: str) -> None:
        self._store, self._url = store, f"{collector.rstrip('/')}/v1/batches"
        self._folder = f"telemetry/{zlib.crc32(self._url.encode()):08x}"
        self._lost_note = f"{self._folder}.json"

    def add(self, batch: dict[str, Any]) -> None:
        lost = min(self._store.read(self._lost_note).get("count", 0), 100_000)
        name = f"{self._folder}/{time.time_ns():020}-{batch['visit']}.json"
        if self._store.write(name, {"batch": {**batch, "lost_batches": lost}}) and lost:
            self._store.write(self._lost_note, {"count": 0})
        oldest = f"{time.time_ns() - LIFE_S * 10**9:020}"
        for age, path in enumerate(reversed(self._waiting())):
            if age >= MOST_BATCHES or path.name < oldest:
                self._drop(path)

    def send(self) -> bool:
        """Returns whether nothing is left."""
        for path in self._waiting():
            try:
                body = json.dumps(self._batch(path)).encode()
                with urlopen(Request(self._url, body), timeout=TIMEOUT_S) as response:
                    if response.status != 204:  # a captive portal, not the collector
                        return False
                path.unlink(missing_ok=True)
            except HTTPError as refusal:
                if refusal.code not in REFUSALS:
                    return False
                self._drop(path)
            except (OSError, HTTPException, ValueError):
                return False
        return True

    def _waiting(self) -> list[Path]:
        return sorted((self._store.folder / self._folder).glob("*.json"))

    def _batch(self, path: Path) -> dict[str, Any]:
        return dict(self._store.read(f"{self._folder}/{path.name}").get("batch", {}))

    def _drop(self, path: Path) -> None:
        if path.exists():  # another process may have sent it
            lost = 1 + self._batch(path).get("lost_batches", 0)
            path.unlink(missing_ok=True)
            count = self._store.read(self._lost_note).get("count", 0) + lost
            self._store.write(self._lost_note, {"count": count})
