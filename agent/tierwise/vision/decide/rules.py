"""Rules from the config: each watches results over time, and says when its event is due."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.schema import nearest
from tierwise.formats.settings import ON_MEASURES, Rule, VisionSettings
from tierwise.vision.decide.posture import Posture
from tierwise.vision.decide.track import Track
from tierwise.vision.tasks import task_of
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.masks import in_polygon

Point = Sequence[float]
EventData = dict[str, Any]


@dataclass
class Latch:
    """A state that changes only after the opposite reading has lasted for some time."""

    state: bool | None = False
    _differs_since_ms: float | None = None
    _fired_at_ms: float = -math.inf

    def flips(self, reading: bool | None, now_ms: float, hold_ms: float) -> bool:
        """Takes a reading, and says whether the state has changed. A reading of None is too close
        to call, and keeps the current state."""
        if reading is None or reading == self.state:
            self.interrupt()
            return False
        if self._differs_since_ms is None:
            self._differs_since_ms = now_ms
        if now_ms - self._differs_since_ms < hold_ms:
            return False
        self.state, self._differs_since_ms = reading, None
        return True

    def interrupt(self) -> None:
        self._differs_since_ms = None

    def may_fire(self, now_ms: float, cooldown_ms: float) -> bool:
        if now_ms - self._fired_at_ms < cooldown_ms:
            return False
        self._fired_at_ms = now_ms
        return True


@dataclass
class Follower:
    """What one rule knows of one object."""

    track: Track
    place: Latch
    last_point: Point | None = None
    passed_through: bool = False
    is_confident: bool = False
    posture: Posture | None = None

    def is_inside(self, rule: Rule) -> bool | None:
        return self.is_confident and _is_inside(rule, self.track)


@dataclass
class Watcher:
    """One rule's memory. The rule itself is passed in each time, since it may change."""

    latch: Latch = field(default_factory=Latch)
    followers: dict[int, Follower] = field(default_factory=dict)
    total: int = 0

    def interrupt(self) -> None:
        """Restarts the timers after a gap between frames, since nobody knows what happened in
        it."""
        for latch in (self.latch, *(follower.place for follower in self.followers.values())):
            latch.interrupt()

    def update(
        self, rule: Rule, result: Any, tracks: list[Track], now_ms: float
    ) -> Iterator[EventData]:
        for data in self._due(rule, result, tracks, now_ms):
            self.total += 1
            yield {**data, "total": self.total}

    def _due(
        self, rule: Rule, result: Any, tracks: list[Track], now_ms: float
    ) -> Iterator[EventData]:
        if rule.when == "label":
            score = result.score_of(rule.label) if hasattr(result, "score_of") else 0
            if self._rises(rule, _confidence(rule, score), now_ms):
                yield {"label": rule.label, "score": score}
            return
        gone = self._follow(rule, tracks)
        if rule.when == "count":
            yield from self._count(rule, now_ms)
        elif rule.when == "cross":
            yield from self._crossings(rule, now_ms)
        elif rule.when in (*ON_MEASURES, "gesture"):
            yield from self._postures(rule, result, now_ms)
        else:
            yield from self._visits(rule, gone, now_ms)

    def _rises(self, rule: Rule, reading: bool | None, now_ms: float) -> bool:
        is_rising = self.latch.flips(reading, now_ms, rule.for_ms) and self.latch.state
        return bool(is_rising) and self.latch.may_fire(now_ms, rule.cooldown_ms)

    def _follow(self, rule: Rule, tracks: list[Track]) -> list[Follower]:
        """Starts to follow new objects that the rule is about, and returns the objects that are
        gone."""
        before, self.followers = self.followers, {}
        for track in tracks:
            if rule.label in (None, track.name):
                unplaced = Latch(None if rule.when in ("cross", "repetition") else False)
                follower = self.followers[track.id] = before.pop(
                    track.id, Follower(track, unplaced)
                )
                if (is_confident := _confidence(rule, track.score)) is not None:
                    follower.is_confident = is_confident
        return list(before.values())

    def _in_sight(self, now_ms: float) -> list[Follower]:
        """The objects seen in this frame. An object that is briefly missing keeps its last
        state."""
        return [f for f in self.followers.values() if f.track.seen_at_ms == now_ms]

    def _count(self, rule: Rule, now_ms: float) -> Iterator[EventData]:
        seen = self._in_sight(now_ms)
        for follower in seen:
            follower.place.flips(follower.is_inside(rule), now_ms, hold_ms=0)
        count = sum(bool(follower.place.state) for follower in self.followers.values())
        least, most = rule.at_least or 0, math.inf if rule.at_most is None else rule.at_most
        holds = least <= count <= most
        if holds and not self.latch.state and sum(bool(f.place.state) for f in seen) < least:
            return
        if self._rises(rule, holds, now_ms):
            yield {"count": count}

    def _visits(self, rule: Rule, gone: list[Follower], now_ms: float) -> Iterator[EventData]:
        # An object that vanishes inside the zone has left it.
        changed = [f for f in gone if f.place.flips(False, now_ms, hold_ms=0)]
        changed += [
            follower
            for follower in self._in_sight(now_ms)
            if follower.place.flips(follower.is_inside(rule), now_ms, rule.for_ms)
        ]
        for follower in changed:
            is_wanted = follower.place.state == (rule.when == "enter")
            if is_wanted and follower.place.may_fire(now_ms, rule.cooldown_ms):
                yield _about(follower.track)

    def _postures(self, rule: Rule, result: Any, now_ms: float) -> Iterator[EventData]:
        """A repetition counts only from rest, so someone first seen sitting has made none."""
        if not isinstance(result, Detections) or result.track_ids is None:
            return
        for row, follower in enumerate(map(self.followers.get, result.track_ids.tolist())):
            if not (follower and follower.is_confident):
                continue
            place, was_placed = follower.place, follower.place.state is not None
            posture = follower.posture = follower.posture or Posture()
            reading, data = posture.read(rule, result, row, now_ms, is_first=not was_placed)
            has_changed = place.flips(reading, now_ms, rule.for_ms if was_placed else 0)
            is_due = has_changed and was_placed and place.state
            if is_due and place.may_fire(now_ms, rule.cooldown_ms):
                posture.repetitions += 1
                yield {**_about(follower.track), **data, "count": posture.repetitions}

    def _crossings(self, rule: Rule, now_ms: float) -> Iterator[EventData]:
        start, end = rule.line
        for follower in (f for f in self._in_sight(now_ms) if f.is_confident):
            point, last, place = _anchor(rule, follower.track), follower.last_point, follower.place
            if point is None:
                continue
            side = _side(start, end, point)
            if last and (_side(start, end, last) > 0) != (side > 0):
                follower.passed_through = _side(last, point, start) * _side(last, point, end) <= 0
            follower.last_point, was_placed = point, place.state is not None
            reading = side > 0 if abs(side) > rule.margin else None
            has_changed = place.flips(reading, now_ms, rule.for_ms if was_placed else 0)
            is_due = has_changed and was_placed and follower.passed_through
            if is_due and place.may_fire(now_ms, rule.cooldown_ms):
                yield {**_about(follower.track), "side": "right" if place.state else "left"}


def require_fit(settings: VisionSettings, model: ModelSpec) -> None:
    """Refuses settings that could never act on this model's results."""
    task, rules = task_of(model), {name: rule for name, rule in settings.rules.items() if rule}
    for name, rule in rules.items():
        if rule.when != "label" and not task.may_have_objects:
            problem = f"The rule {name} needs objects, but the task is {model.task}."
            raise TierwiseError("bad_config", f'{problem} Use when = "label".')
        if rule.keypoint is not None and model.task != "raw":  # a decode hook may make some
            _require_keypoint(name, rule.keypoint, model.output)
    for label in (*settings.thresholds, *(rule.label for rule in rules.values())):
        if label and model.labels and label not in model.labels:
            cure = f'Did you mean "{nearest(label, model.labels)}"?'
            raise TierwiseError("bad_config", f'The model has no label "{label}". {cure}')


def _require_keypoint(rule: str, point: str | int, output: OutputSpec) -> None:
    if point in output.keypoint_names or point in range(output.keypoints):
        return
    cure = f"Give a number from 0 to {output.keypoints - 1}." if output.keypoints else "Remove it."
    if output.keypoint_names and isinstance(point, str):
        cure = f'Did you mean "{nearest(point, output.keypoint_names)}"?'
    problem = f"The rule {rule} names the keypoint {point}, which the model does not give."
    raise TierwiseError("bad_config", f"{problem} {cure}")


def _about(track: Track) -> EventData:
    return {"label": track.name, "score": track.score, "trackId": track.id}


def _confidence(rule: Rule, score: float) -> bool | None:
    return _above(score, rule.threshold, rule.hysteresis)


def _above(value: float, threshold: float, band: float) -> bool | None:
    if value >= threshold:
        return True
    # The lower limit is at least half of the threshold. If it reached zero, no score could fall
    # under it, and the rule would never fire again.
    return False if value < max(threshold - band, threshold / 2) else None


def _anchor(rule: Rule, track: Track) -> Point | None:
    """The point of the object that the rule tests, or None if that is a hidden keypoint."""
    if rule.keypoint is not None:
        point = track.keypoint(rule.keypoint)
        return None if point is None else tuple(point.tolist())
    left, top, right, bottom = track.box
    return (left + right) / 2, bottom if rule.anchor == "bottom" else (top + bottom) / 2


def _side(start: Point, end: Point, point: Point) -> float:
    """The distance from a line: positive to the right of someone who walks from start to end."""
    dx, dy = end[0] - start[0], end[1] - start[1]
    return (dx * (point[1] - start[1]) - dy * (point[0] - start[0])) / math.hypot(dx, dy)


def _is_inside(rule: Rule, track: Track) -> bool | None:
    """Whether the object is in the zone, or None if it is too close to the border to say. A border
    along the frame's edge has no such margin, since no object can go past it."""
    if rule.overlap:
        share = in_polygon(track.body(), np.array(rule.zone)).mean()
        return _above(share, rule.overlap, rule.hysteresis)
    if (point := _anchor(rule, track)) is None:
        return None
    x, y = (min(max(share, 1e-6), 1 - 1e-6) for share in point)
    is_inside = not rule.zone
    for (x1, y1), (x2, y2) in zip(rule.zone, (*rule.zone[1:], *rule.zone[:1]), strict=True):
        dx, dy = x2 - x1, y2 - y1
        along = min(max(((x - x1) * dx + (y - y1) * dy) / (dx * dx + dy * dy or 1), 0), 1)
        is_frame_edge = (dx == 0 and x1 in (0, 1)) or (dy == 0 and y1 in (0, 1))
        if not is_frame_edge and math.hypot(x1 + along * dx - x, y1 + along * dy - y) < rule.margin:
            return None
        if (y1 > y) != (y2 > y) and x < x1 + (y - y1) * dx / dy:
            is_inside = not is_inside
    return is_inside
