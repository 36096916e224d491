"""What happens to a result: it is tracked, and rules and hooks turn it into events."""

import json
import math
import os
from collections.abc import Callable
from itertools import count
from typing import Any

from tierwise.errors import TierwiseError
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.hooks import Frame, Hook, Script
from tierwise.vision.decide.rules import Watcher
from tierwise.vision.decide.tracker import Tracker
from tierwise.vision.input.geometry import Picture
from tierwise.vision.tasks.detect import Detections

# After a longer gap between frames, such as a pause, durations start again.
LONGEST_GAP_MS = 5_000


class Decider:
    def __init__(self, script: Script, report: Callable[[TierwiseError], None]) -> None:
        self._script, self._report = script, report
        self._hooks = script.hooks("on_result")
        self._timed_out: set[tuple[Hook, float]] = set()
        self._tracker = Tracker()
        self._watchers: dict[tuple[str, str], Watcher] = {}
        self._last_ms = -math.inf
        self._run_id, self._numbers = os.urandom(4).hex(), count(1)
        self.state: dict[str, Any] = {}

    def new_scene(self) -> None:
        """Frames come from another source now, and on another clock."""
        self._tracker.tracks.clear()
        self._watchers.clear()
        self._last_ms = -math.inf

    def decide(self, result: Any, frame: Picture, settings: VisionSettings) -> dict[str, Any]:
        """The plain form of the result, with its events."""
        events = []

        def emit(name: str, /, **data: Any) -> None:
            event_id = f"{self._run_id}-{next(self._numbers)}"
            event = {"id": event_id, "name": str(name), "timestamp": frame.timestamp}
            events.append({**event, "data": plain_copy(data)})

        self._follow_clock(frame.timestamp)
        if isinstance(result, Detections):
            result = self._tracker.update(result, frame, settings.track_timeout_ms)
        rules = {(name, rule.when): rule for name, rule in settings.rules.items() if rule}
        self._watchers = {key: self._watchers.get(key) or Watcher() for key in rules}
        for key, rule in rules.items():
            tracks = self._tracker.tracks
            for data in self._watchers[key].update(rule, result, tracks, frame.timestamp):
                emit(key[0], **data)
        self._call_hooks(settings, result=result, frame=Frame(frame), emit=emit)
        if hasattr(result, "to_plain"):
            return {**result.to_plain(), "events": events}
        return {"task": "custom", "data": result, "events": events}

    def _follow_clock(self, now_ms: float) -> None:
        if now_ms < self._last_ms - LONGEST_GAP_MS:
            self.new_scene()
        elif now_ms > self._last_ms + LONGEST_GAP_MS:
            for watcher in self._watchers.values():
                watcher.interrupt()
        self._last_ms = now_ms

    def _call_hooks(self, settings: VisionSettings, **offered: Any) -> None:
        offered |= {"settings": settings.settings, "state": self.state}
        for hook in self._hooks:
            if (hook, settings.hook_timeout_ms) in self._timed_out:
                continue
            try:
                self._script.call(hook, settings.hook_timeout_ms, **offered)
            except TierwiseError as error:
                if error.code == "hook_timeout":
                    self._timed_out.add((hook, settings.hook_timeout_ms))
                self._report(error)


def plain_copy(data: Any) -> Any:
    """Fails here, in the user's traceback, on what could not be sent."""

    def from_numpy(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise TypeError(f"a {type(value).__name__} is not JSON; use numbers, text and lists")
        return value.tolist()

    return json.loads(json.dumps(data, default=from_numpy, allow_nan=False))
