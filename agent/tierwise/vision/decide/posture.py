"""Holds one object to one rule on its measures or its gesture."""

import math
from dataclasses import dataclass, field
from typing import Any

from tierwise.formats.settings import Rule
from tierwise.vision.decide.limits import room
from tierwise.vision.tasks.objects.detections import Detections

# The time constants with which a measure's usual value follows it. While the rule holds it follows
# slowly, so that eyes which stay shut for a moment do not become usual, and a lasting change does.
USUAL_MS, USUAL_WHILE_HELD_MS = 1_500, 20_000


@dataclass
class Posture:
    repetitions: int = 0
    _usual: dict[str, float] = field(default_factory=dict)
    _at_ms: float = 0

    def read(
        self, rule: Rule, found: Detections, row: int, now_ms: float, is_first: bool
    ) -> tuple[bool | None, dict[str, Any]]:
        """Whether the object meets the rule, with the data for an event. The reading is None if
        that is unknown, or too close to call."""
        if rule.gesture:
            label = None if found.gestures is None else found.gestures[row]["label"]
            return label == rule.gesture, {"gesture": label}
        given = {} if found.measures is None else found.measures[row]
        measures: dict[str, Any] = {name: given.get(name) for name in rule.below | rule.above}
        if None in measures.values():
            return None, {}
        values = measures
        if rule.relative:
            values = {name: v / (self._usual.get(name, v) or 1) for name, v in measures.items()}
        share = room(rule, values)
        assert share is not None
        if rule.relative:
            self._follow(measures, now_ms, USUAL_WHILE_HELD_MS if share >= 0 else USUAL_MS)
        if share >= 0:
            return True, {"measures": measures}
        return (False if is_first or _is_released(rule, values, -share) else None), {}

    def _follow(self, measures: dict[str, float], now_ms: float, time_constant_ms: float) -> None:
        kept = math.exp(-abs(now_ms - self._at_ms) / time_constant_ms)
        self._usual = {n: v + kept * (self._usual.get(n, v) - v) for n, v in measures.items()}
        self._at_ms = now_ms


def _is_released(rule: Rule, values: dict[str, float], short_by: float) -> bool:
    """Whether measures that fall short of a rule's limits are back far enough to end its state."""
    if not rule.until:
        return short_by > rule.hysteresis
    return all(
        values[name] >= limit if limit >= rule.below.get(name, math.inf) else values[name] <= limit
        for name, limit in rule.until.items()
    )
