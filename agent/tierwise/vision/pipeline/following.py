"""How a landmark stage follows its subjects from frame to frame without the detector."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.settings import Smoothing, VisionSettings
from tierwise.formats.stages import Region
from tierwise.vision.decide.smoothing import Steadied, steadied
from tierwise.vision.pipeline.refining import joined
from tierwise.vision.pipeline.regions import (
    Regions,
    by_prominence,
    positions_of,
    regions_of,
    upright_boxes,
)
from tierwise.vision.tasks.boxes import NO_BOXES, Boxes, iou, match
from tierwise.vision.tasks.objects.detections import Detections

# Two boxes or regions with at least this IoU may belong to the same object.
SAME_OBJECT = 0.3
# A crop that shakes makes the points shake, and they place the next crop. An outline around many
# points settles by itself, but a circle rests on two, so those are filtered. These are MediaPipe's
# numbers for the crop of a pose.
STEADY_CROP = Smoothing(min_cutoff=0.01, beta=10)
# A crop is quick if its corners move by this share of its side from one frame to the next.
QUICK = 0.06


class Motion(NamedTuple):
    """How one subject's crop has moved."""

    filter: Steadied | None = None
    # A detector places a crop only roughly, so a new crop is expected to move.
    is_quick: bool = True
    # A landmark model finds a subject, with confidence, in a crop that holds only a part of it, as
    # after a cut. The sign of this is a crop that suddenly becomes quick.
    has_lurched: bool = False


class Followed(NamedTuple):
    """A landmark stage's subjects, and where to look for each."""

    subjects: Detections
    regions: Regions
    motions: Sequence[Motion]
    # The boxes of the subjects for which there was no room, as they were last seen.
    skipped: Boxes = NO_BOXES

    @classmethod
    def detected(cls, objects: Detections, regions: Regions) -> "Followed":
        boxes_only = Detections(objects.xyxy, objects.scores, objects.classes, objects.labels)
        return cls(boxes_only, regions, [Motion()] * len(objects))

    @property
    def in_view(self) -> int:
        return len(self.subjects) + len(self.skipped)

    @property
    def is_in_doubt(self) -> bool:
        return any(motion.has_lurched for motion in self.motions)

    def with_detected(self, detected: "Followed") -> "Followed":
        """Places a crop that has lurched anew, on the detection beside it. Then adds the detections
        that are not followed already, which include whoever was skipped and is still there."""
        overlaps = iou(upright_boxes(detected.regions), upright_boxes(self.regions))
        is_known = (overlaps > SAME_OBJECT) & _lie_on(detected.subjects.xyxy, self.subjects.xyxy)
        has_lurched = np.array([motion.has_lurched for motion in self.motions], bool)
        is_free = ~(is_known & ~has_lurched).any(1)
        regions, motions = self.regions.copy(), list(self.motions)
        is_new = np.asarray(~is_known.any(1))
        for row, column in match(overlaps * np.outer(is_free, has_lurched), SAME_OBJECT):
            regions[column], motions[column], is_new[row] = detected.regions[row], Motion(), False
        return Followed(
            joined(self.subjects.replaced(keypoints=None), detected.subjects[is_new]),
            np.concatenate([regions, detected.regions[is_new]]),
            motions + [Motion()] * int(is_new.sum()),
        )

    def first(self, room: int) -> "Followed":
        return self._keeping(np.arange(len(self.subjects)), room)

    def most_prominent(self, room: int) -> "Followed":
        if len(self.subjects) <= room:
            return self
        return self._keeping(by_prominence(self.subjects), room)

    def moved_to(
        self,
        found: Detections,
        rows: list[int],
        track: Region,
        settings: VisionSettings,
        now_ms: float,
    ) -> "Followed":
        """Places the next frame's crops. `found` has the keypoints of the subjects in `rows`, and
        the other subjects have gone."""
        before, motions, placing = self.regions[rows], [self.motions[row] for row in rows], found
        if (points := found.keypoints) and track.around == "circle":
            for row, motion in enumerate(motions):
                size = 2 * max(math.dist(*positions_of(found, row, track.points).tolist()), 1)
                steady = steadied(motion.filter, points.xy[row], size, now_ms, STEADY_CROP)
                motions[row] = motion._replace(filter=steady)
            xy = np.array([motion.filter.smooth for motion in motions if motion.filter])
            placing = found.replaced(keypoints=points.replaced(xy=xy))
        regions = regions_of(placing, track, settings.camera)
        motions = [
            Motion(motion.filter, is_quick, has_lurched=is_quick and not motion.is_quick)
            for motion, is_quick in zip(motions, map(_is_quick, before, regions), strict=True)
        ]
        if settings.tracking_threshold:
            overlaps = iou(upright_boxes(regions), upright_boxes(before)).diagonal()
            for row in np.flatnonzero(overlaps < settings.tracking_threshold).tolist():
                motions[row] = motions[row]._replace(has_lurched=True)
        return Followed(found, regions, motions, self.skipped)

    def _keeping(self, order: NDArray[Any], room: int) -> "Followed":
        rows = order[:room]
        motions = [self.motions[row] for row in rows.tolist()]
        skipped = np.concatenate([self.skipped, self.subjects.xyxy[order[room:]]])
        return Followed(self.subjects[rows], self.regions[rows], motions, skipped)


def _is_quick(before: NDArray[Any], after: NDArray[Any]) -> bool:
    (a, b, c), (d, e, f) = (after - before).tolist()
    moves = [math.hypot(a * x + b * y + c, d * x + e * y + f) for x in (0, 1) for y in (0, 1)]
    return sum(moves) / 4 > QUICK * math.hypot(before.item(0), before.item(3))


def _lie_on(detections: Boxes, subjects: Boxes) -> NDArray[np.bool_]:
    """Whether each detection's centre lies on each subject. Overlapping regions are not enough to
    tell that they are the same, because neighbours' regions overlap too."""
    centres = detections.reshape(-1, 1, 2, 2).mean(2)
    reach = (subjects[:, 2:] - subjects[:, :2]).max(1, keepdims=True) / 20
    is_within = (centres >= subjects[:, :2] - reach) & (centres <= subjects[:, 2:] + reach)
    return np.asarray(is_within.all(2))
