"""Replaces a detector's boxes and scores with what a landmark stage found."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.errors import TierwiseError
from tierwise.vision.tasks.boxes import bounds
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.keypoints import Keypoints
from tierwise.vision.tasks.objects.masks import NO_MATTE, InstanceMasks

# Two crops hold the same subject if the mean distance between their keypoints is at most this share
# of the subject's diagonal.
SAME_SUBJECT = 0.1


def refined(
    subjects: Detections, answers: Sequence[Any], keeps_labels: bool
) -> tuple[Detections, list[int]]:
    """Applies the landmark stage's answer to each subject. A subject is dropped if its crop was
    empty, or held the same subject as an earlier crop. Also returns the rows that were kept."""
    found: dict[int, Detections] = {}
    for row, answer in enumerate(answers):
        if not isinstance(answer, Detections) or (len(answer) and not answer.keypoints):
            problem = "A landmark stage's decode hook must return Detections with keypoints."
            raise TierwiseError("hook_error", problem)
        if len(answer) and not any(_is_same(answer, other) for other in found.values()):
            found[row] = answer.in_order([0])
    kept, parts = subjects.in_order([*found]), list(found.values())
    labels = kept.labels if keeps_labels or not answers else answers[0].labels or kept.labels
    if not parts:
        return Detections(kept.xyxy, kept.scores, kept.classes, labels), []
    points = _stacked([part.keypoints for part in parts if part.keypoints])
    takes_labels = not keeps_labels and parts[0].labels
    sure = [part.label_scores for part in parts if takes_labels and part.label_scores is not None]
    mattes = tuple(part.masks.mattes[0] for part in parts if part.masks)
    kept = kept.replaced(
        label_scores=_end_to_end(sure) if len(sure) == len(parts) else None,
        masks=InstanceMasks(mattes) if len(mattes) == len(parts) else kept.masks,
        scores=_end_to_end([part.scores for part in parts]),
        classes=_end_to_end([part.classes for part in parts]) if takes_labels else kept.classes,
        labels=labels,
    )
    return around(kept, points), list(found)


def around(objects: Detections, points: Keypoints) -> Detections:
    """The objects with these keypoints, and with the boxes that hold them."""
    return objects.replaced(xyxy=bounds(points.xy), keypoints=points)


def without_helpers(objects: Detections, count: int) -> Detections:
    if not count or not (points := objects.keypoints):
        return objects
    return around(objects, points[:, :-count].replaced(names=points.names[:-count]))


def joined(first: Detections, second: Detections) -> Detections:
    """Concatenates two sets of objects. Only `first` has keypoints, so the objects of `second` get
    NaN for theirs."""
    points = first.keypoints and first.keypoints.changed(lambda _, own: _padded(own, len(second)))
    others = second.masks.mattes if second.masks else (NO_MATTE,) * len(second)
    return Detections(
        np.concatenate([first.xyxy, second.xyxy]),
        np.concatenate([first.scores, second.scores]),
        np.concatenate([first.classes, second.classes]),
        second.labels,
        keypoints=points,
        masks=first.masks and InstanceMasks(first.masks.mattes + others),
    )


def _padded(values: NDArray[Any], rows: int) -> NDArray[np.float32]:
    return np.concatenate([values, np.full((rows, *values.shape[1:]), np.nan, np.float32)])


def _stacked(parts: Sequence[Keypoints]) -> Keypoints:
    return parts[0].changed(lambda key, _: _end_to_end([getattr(one, key) for one in parts]))


def _end_to_end(columns: Sequence[NDArray[Any]]) -> NDArray[Any]:
    return columns[0] if len(columns) == 1 else np.concatenate(columns)


def _is_same(one: Detections, other: Detections) -> bool:
    assert one.keypoints and other.keypoints
    ours, theirs = one.keypoints.xy[0], other.keypoints.xy[0]
    distance = np.linalg.norm(ours - theirs, axis=1).mean()
    return bool(distance <= SAME_SUBJECT * np.linalg.norm(np.ptp(theirs, axis=0)))
