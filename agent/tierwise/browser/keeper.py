"""Leaves what the rules and hooks remember with the page, so that it outlasts this worker."""

import math
import pickle
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import Any

from tierwise.core.serve.result import Result
from tierwise.vision.decide.decider import Decider, Scenes

# Every event and every new object is saved at once, and anything else this often.
EVERY_MS = 1_000
# The larger a hook's state is, the less often it is saved.
STATE_BYTES_A_MS, MOST_STATE_BYTES = 100, 4_000_000

Parts = Mapping[str, str]


class Keeper:
    def __init__(
        self,
        decider: Decider,
        kept: Parts,
        send: Callable[[Parts], None],
        now_ms: Callable[[], float],
    ) -> None:
        """`kept` has the latest of each part that earlier workers sent."""
        self._decider, self._kept, self._send, self._now_ms = decider, kept, send, now_ms
        self._last_id: int = self._load("last_id", 0)
        self._state_due_ms = 0.0
        decider.resume(self._last_id, self._load("state", {}))

    def keep(self, part: str, source: int, scenes: Scenes) -> Callable[[Result], None]:
        """Restores a source's scenes, and returns the function to call with each of its results."""
        kept_source, memories = self._load(part, (None, {}))
        for stage, memory in memories.items() if kept_source == source else ():
            scenes[stage].resume(memory)
        due_ms = 0.0

        def note(result: Result) -> None:
            nonlocal due_ms
            last_id = max([self._last_id, *(scene.last_track_id for scene in scenes.values())])
            if result.events or last_id > self._last_id or self._now_ms() >= due_ms:
                due_ms, self._last_id = self._now_ms() + EVERY_MS, last_id
                now = {stage: scene.memory for stage, scene in scenes.items()}
                self._send({part: _dump((source, now)), "last_id": _dump(last_id), **self._state()})

        return note

    def _state(self) -> Parts:
        if self._now_ms() < self._state_due_ms:
            return {}
        saved = b""
        with suppress(Exception):  # a hook may have stored anything
            saved = pickle.dumps(self._decider.state)
        if not 0 < len(saved) <= MOST_STATE_BYTES:
            self._state_due_ms = math.inf
            return {"state": ""}
        self._state_due_ms = self._now_ms() + len(saved) / STATE_BYTES_A_MS
        return {"state": saved.hex()}

    def _load(self, part: str, default: Any) -> Any:
        with suppress(Exception):  # it is missing, or a hook's object cannot be made again
            return pickle.loads(bytes.fromhex(self._kept[part]))
        return default


def _dump(value: object) -> str:
    return pickle.dumps(value).hex()
