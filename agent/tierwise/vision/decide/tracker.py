"""Gives detections ids that last from frame to frame.

It works in shares of the frame and in milliseconds, so neither a new plan, a new frame rate nor
a new resolution disturbs it.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.track import Box, Track
from tierwise.vision.input.geometry import Picture
from tierwise.vision.tasks.boxes import Boxes, best_pairs, overlap
from tierwise.vision.tasks.objects.detections import Detections

# Boxes grow by this share on each side before they are compared, since at a few frames a second
# an object can move by its own width.
REACH = 0.5
LEAST_OVERLAP, SAME_PLACE = 0.15, 0.5
# On a slow device, a frame or two may outlast `track_timeout_ms`.
FRAMES_OF_GRACE = 3
# A missing object counts as hidden while its course overlaps a like object by this much.
HIDING_OVERLAP = 0.05
# While one object hides another, their courses count for this share in telling them apart.
WEIGHT_OF_COURSE = 0.8
# Where the courses cannot tell, the object that is in front keeps its id.
STAYING_BONUS = 0.1


class Delays(NamedTuple):
    """How long a frame waited in the queue, and how long the models then took."""

    queued_ms: float = 0
    took_ms: float = 0


def is_forgotten(missing_ms: float, missed_frames: int, settings: VisionSettings) -> bool:
    """Whether an object in a video has been missing for too long to get its id back."""
    return missing_ms > settings.track_timeout_ms and missed_frames > FRAMES_OF_GRACE


class Tracker:
    def __init__(self, ids: Iterator[int], is_video: bool) -> None:
        self.tracks: list[Track] = []
        self._ids, self._is_video = ids, is_video
        # The objects that were hidden in the last frame, and those that hid them.
        self._crossing: set[Track] = set()
        self._last_ms = 0.0

    def note_missed(self, frames: int) -> None:
        for track in self.tracks:
            track.missed_frames += frames

    def note_pause(self) -> None:
        """A pause is no slow frame, so only `track_timeout_ms` keeps an object through it."""
        self.note_missed(FRAMES_OF_GRACE + 1)

    def expire(self, now_ms: float, queued_ms: float, settings: VisionSettings) -> None:
        def is_gone(track: Track) -> bool:
            missing_ms = now_ms - track.present_at_ms
            if self._is_video:
                return is_forgotten(missing_ms, track.missed_frames, settings)
            # Pictures that were queued together have almost the same timestamp, so their time in
            # the queue counts too. The time that it took to see the object does not.
            waited_ms = max(0, queued_ms - track.queued_ms) - track.took_ms
            return missing_ms + waited_ms > settings.track_timeout_ms

        self.tracks = [track for track in self.tracks if not is_gone(track)]

    def update(
        self, found: Detections, frame: Picture, delays: Delays, skipped: Boxes
    ) -> Detections:
        """`skipped` has the boxes of objects that are there, but were left out of `found`."""
        now_ms, names, size = frame.timestamp, found.names, (frame.width, frame.height)
        boxes = _in_shares(found.xyxy, *size)
        known = self._recognised(names, boxes, bool(found.keypoints), now_ms)
        seen = [
            known.get(row) or Track(next(self._ids), names[row], boxes[row])
            for row in range(len(found))
        ]
        matched = set(known.values())
        missing = [track for track in self.tracks if track not in matched]
        _note_skipped(missing, _in_shares(skipped, *size), now_ms)
        self._crossing = _note_hidden(missing, seen, boxes, self._crossing, now_ms)
        self._last_ms = now_ms
        for row, (track, score) in enumerate(zip(seen, found.scores.tolist(), strict=True)):
            track.move(boxes[row], now_ms, keeps_course=track in self._crossing)
            track.name, track.score, track.is_skipped = names[row], score, False
            (track.queued_ms, track.took_ms), track.seen_in = delays, (found, row, size)
        self.tracks += [track for row, track in enumerate(seen) if row not in known]
        return found.replaced(track_ids=np.array([track.id for track in seen], np.intp))

    def _recognised(
        self, names: Sequence[str], boxes: Sequence[Box], has_points: bool, now_ms: float
    ) -> dict[int, Track]:
        """The track of each row that has one."""
        grown, candidates = [*map(_grown, boxes)], []
        for column, track in enumerate(self.tracks):
            expected, is_crossing = track.predicted(now_ms), track in self._crossing
            places = [_grown(expected)]
            is_unsure = (is_crossing or track.missed_frames) and not track.is_skipped
            if is_unsure and track.has_course(now_ms):
                places += _grown(track.on_course(now_ms)), _grown(track.box)
            # Nobody has watched where a skipped object went.
            for row in range(len(boxes)) if track.is_skipped else _touching(grown, places):
                # A hand's side may be misjudged for a frame.
                is_alike = names[row] == track.name
                if not (is_alike or (has_points and overlap(boxes[row], expected) > SAME_PLACE)):
                    continue
                likeness, *others = overlaps = [overlap(grown[row], place) for place in places]
                if others:
                    likeness += (WEIGHT_OF_COURSE if is_crossing else 1 / 2) * (
                        others[0] - likeness
                    )
                    likeness += STAYING_BONUS * (track.seen_at_ms == self._last_ms)
                if track.is_skipped or max(overlaps) >= LEAST_OVERLAP:
                    candidates.append((likeness, row, column))
        return {row: self.tracks[column] for row, column in best_pairs(candidates)}


def _note_skipped(missing: Sequence[Track], skipped: Sequence[Box], now_ms: float) -> None:
    """Each skipped object vouches for one missing track: one that has been skipped before, or one
    that was seen at that place until now."""
    for track in missing:
        track.missed_frames += 1
    candidates = [
        (likeness, row, column)
        for row, box in enumerate(skipped)
        for column, track in enumerate(missing)
        for likeness in [overlap(_grown(box), _grown(track.box))]
        if track.is_skipped or (track.missed_frames == 1 and likeness > 0)
    ]
    for _, column in best_pairs(candidates):
        missing[column].is_skipped = True
        missing[column].note_present(now_ms)


def _note_hidden(
    missing: Sequence[Track],
    seen: Sequence[Track],
    boxes: Sequence[Box],
    before: set[Track],
    now_ms: float,
) -> set[Track]:
    """Returns the missing objects whose course passes behind a seen one, and the seen ones in front
    of them. One that was hidden `before` stays so, since a detector is slow to find it again."""
    crossing: set[Track] = set()
    for track in missing if seen else ():
        if track.has_course(now_ms) and not track.is_skipped:
            place = track.on_course(now_ms)
            rows = _touching(boxes, [place])
            near = [seen[row] for row in rows if overlap(place, boxes[row]) >= HIDING_OVERLAP]
            in_front = [other for other in near if other.name == track.name]
            if in_front or track in before:
                crossing.update((track, *in_front))
                track.note_present(now_ms)
    return crossing


def _in_shares(boxes: Boxes, width: int, height: int) -> list[Box]:
    return [(a / width, b / height, c / width, d / height) for a, b, c, d in boxes.tolist()]


def _grown(box: Box) -> Box:
    left, top, right, bottom = box
    across, down = (right - left) * REACH, (bottom - top) * REACH
    return left - across, top - down, right + across, bottom + down


def _touching(boxes: Sequence[Box], places: Sequence[Box]) -> set[int]:
    return {
        row
        for left, top, right, bottom in places
        for row, (a, b, c, d) in enumerate(boxes)
        if a < right and c > left and b < bottom and d > top
    }
