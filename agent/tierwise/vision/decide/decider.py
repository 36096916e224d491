"""What happens to a result: it is tracked, and rules and hooks turn it into events."""

import json
import os
from collections.abc import Callable, Mapping
from itertools import count
from typing import Any, TypedDict

from tierwise.errors import TierwiseError
from tierwise.formats.anatomy import Anatomy
from tierwise.formats.settings import VisionSettings
from tierwise.formats.stages import FIRST_STAGE
from tierwise.vision.decide.hooks import Frame, Hook, Script
from tierwise.vision.decide.interpreter import Interpreter
from tierwise.vision.decide.scene import Scene
from tierwise.vision.input.geometry import Picture
from tierwise.vision.tasks.boxes import NO_BOXES
from tierwise.vision.tasks.stage_results import StageResults


class Scenes(dict[str, Scene]):
    """What is remembered of one source: a scene for each stage that sees the whole frame."""

    def __init__(self, new_scene: Callable[[str], Scene]) -> None:
        self._new_scene = new_scene

    def __missing__(self, stage: str) -> Scene:
        return self.setdefault(stage, self._new_scene(stage))


class DecisionEvent(TypedDict):
    id: str
    name: str
    timestamp: float
    data: dict[str, Any]


class Decider:
    """All sources of frames share the script, its `state` and the counters for ids. Each source has
    its own scenes."""

    def __init__(
        self,
        script: Script,
        report: Callable[[TierwiseError], None],
        anatomy: Mapping[str, Anatomy] | None = None,
    ) -> None:
        self._interpreters = {stage: Interpreter(one) for stage, one in (anatomy or {}).items()}
        self._script, self._report = script, report
        self._hooks, self.reads_pixels = script.hooks("on_result"), script.reads_pixels
        self._timed_out: set[tuple[Hook, float]] = set()
        self._run_id, self._numbers, self._track_ids = os.urandom(4).hex(), count(1), count(1)
        self.state: dict[str, Any] = {}

    def resume(self, last_track_id: int, state: dict[str, Any]) -> None:
        """Goes on from an earlier decider. This must come before any scene is used."""
        self._track_ids, self.state = count(last_track_id + 1), state

    def new_scenes(self, is_video: bool = False) -> Scenes:
        return Scenes(
            lambda stage: Scene(self._track_ids, is_video, stage, self._interpreters.get(stage))
        )

    def decide(
        self,
        scenes: Scenes,
        found: StageResults,
        frame: Picture,
        settings: VisionSettings,
        queued_ms: float = 0,
        variant: str = "",
        took_ms: float = 0,
    ) -> tuple[StageResults, list[DecisionEvent]]:
        """Returns the results with their track ids, and the events. A result that was reused from
        an earlier frame holds nothing new, so it is not tracked again."""
        events: list[DecisionEvent] = []

        def emit(name: str, /, **data: Any) -> None:
            event_id, copy = f"{self._run_id}-{next(self._numbers)}", plain_copy(data)
            events.append(
                DecisionEvent(id=event_id, name=str(name), timestamp=frame.timestamp, data=copy)
            )

        results = StageResults(ages_ms=found.ages_ms)
        for stage, result in found.items():
            if stage not in found.ages_ms:
                skipped = found.skipped.get(stage, NO_BOXES)
                due = scenes[stage].update(result, frame, settings, queued_ms, took_ms, skipped)
                for name, data in due:
                    emit(name, **data)
            results[stage] = scenes[stage].result
        if self._hooks and len(found.ages_ms) < len(found):
            offered = {"result": results[FIRST_STAGE], "stages": results, "variant": variant}
            self._call_hooks(settings, frame=Frame(frame), emit=emit, **offered)
        return results, events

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
    """Copies data as JSON. Data that cannot be sent then fails here, where the traceback still
    points at the user's hook."""

    def from_numpy(value: Any) -> Any:
        if not hasattr(value, "tolist"):
            raise TypeError(f"a {type(value).__name__} is not JSON; use numbers, text and lists")
        return value.tolist()

    return json.loads(json.dumps(data, default=from_numpy, allow_nan=False))
