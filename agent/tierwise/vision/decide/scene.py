"""What is remembered of one source's frames: its tracks, and the state of each rule."""

import math
from collections.abc import Iterator
from typing import Any

from tierwise.formats.settings import VisionSettings
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.decide.interpreter import Interpreter
from tierwise.vision.decide.rules import EventData, Watcher
from tierwise.vision.decide.smoothing import Smoother
from tierwise.vision.decide.track import Track
from tierwise.vision.decide.tracker import Delays, Tracker
from tierwise.vision.input.geometry import Picture
from tierwise.vision.tasks.boxes import NO_BOXES, Boxes
from tierwise.vision.tasks.objects.detections import Detections

# After a longer gap between frames, such as a pause, durations start again.
LONGEST_GAP_MS = 5_000

Memory = tuple[list[Track], dict[tuple[str, str], Watcher]]


class Scene:
    def __init__(
        self,
        track_ids: Iterator[int],
        is_video: bool = False,
        stage: str = FIRST_STAGE,
        interpreter: Interpreter | None = None,
    ) -> None:
        self._stage, self._interpreter = stage, interpreter
        self._is_video, self._smoother = is_video, Smoother()
        self._tracker = Tracker(track_ids, is_video)
        self._watchers: dict[tuple[str, str], Watcher] = {}
        self._last_ms, self._last_took_ms = -math.inf, 0.0
        # The last result, with its track ids.
        self.result: Any = None

    def update(
        self,
        result: Any,
        frame: Picture,
        settings: VisionSettings,
        queued_ms: float,
        took_ms: float = 0,
        skipped: Boxes = NO_BOXES,
    ) -> list[tuple[str, EventData]]:
        """Tracks a result and runs the rules on it. Returns each event's rule name and data."""
        self._follow_clock(frame.timestamp, took_ms)
        self._tracker.expire(frame.timestamp, queued_ms, settings)
        if isinstance(result, Detections):
            result = self._tracker.update(result, frame, Delays(queued_ms, took_ms), skipped)
            if self._interpreter:  # before the smoothing, which would flatten a blink
                result = self._interpreter.interpret(result, settings.camera)
            if self._is_video:
                result = self._smoother.update(result, frame, settings.smoothing)
        else:  # a decode hook may return objects on some frames only
            self._tracker.note_missed(1)
        self.result = result
        rules = {
            (name, rule.when): rule
            for name, rule in settings.rules.items()
            if rule and rule.stage == self._stage
        }
        self._watchers = {key: self._watchers.get(key) or Watcher() for key in rules}
        return [
            (key[0], data)
            for key, rule in rules.items()
            for data in self._watchers[key].update(
                rule, result, self._tracker.tracks, frame.timestamp
            )
        ]

    @property
    def last_track_id(self) -> int:
        return self._tracker.tracks[-1].id if self._tracker.tracks else 0

    @property
    def memory(self) -> Memory:
        return self._tracker.tracks, self._watchers

    def resume(self, memory: Memory) -> None:
        self._tracker.tracks, self._watchers = memory

    def note_jump(self) -> None:
        """The next frame does not follow from the last, so no object and no duration carries on."""
        self._tracker.tracks.clear()
        self._interrupt_rules()

    def _follow_clock(self, now_ms: float, took_ms: float) -> None:
        # Calls of `infer()` may be a little out of order, but a video's frames never are.
        has_begun_again = now_ms < self._last_ms - (0 if self._is_video else LONGEST_GAP_MS)
        if self._last_ms == -math.inf:  # no object counts as missing during a restart
            for track in self._tracker.tracks:
                track.note_present(now_ms)
            self._interrupt_rules()
        elif has_begun_again:
            self._tracker.tracks.clear()
            self._watchers.clear()
        elif now_ms > self._last_ms + self._last_took_ms + LONGEST_GAP_MS:
            self._tracker.note_pause()
            self._interrupt_rules()
        self._last_ms, self._last_took_ms = now_ms, took_ms

    def _interrupt_rules(self) -> None:
        for watcher in self._watchers.values():
            watcher.interrupt()
