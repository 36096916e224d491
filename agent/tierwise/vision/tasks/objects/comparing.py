"""Measures how alike two sets of objects are, and reads a sample's labels as objects."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec
from tierwise.vision.tasks.boxes import bounds, iou, match, to_xyxy
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.keypoints import Keypoints, keypoint_similarity
from tierwise.vision.tasks.objects.masks import InstanceMasks, mask_iou, polygon_matte
from tierwise.vision.tasks.objects.oriented import OrientedBoxes, rotated_iou

MATCHING_IOU = 0.5


def weighted_f1(results: Sequence[Detections], best: Sequence[Detections]) -> float:
    """An F1 score in which confident objects count more. Two objects match if their boxes have an
    IoU of 0.5. If they have keypoints, angles or masks, the match is also weighted by their OKS,
    rotated IoU or mask IoU."""
    matched = total = 0.0
    for ours, theirs in zip(results, best, strict=True):
        a, b, likeness = paired(ours, theirs)
        matched += ((a.scores**2 + b.scores**2) * likeness).sum()
        total += (ours.scores**2).sum() + (theirs.scores**2).sum()
    return min(1, float(matched / total)) if total else 1


def paired(ours: Detections, theirs: Detections) -> tuple[Detections, Detections, NDArray[Any]]:
    """The objects that match, in the same order on both sides, and how alike each pair is."""
    overlap = iou(ours.xyxy, theirs.xyxy) * (ours.classes[:, None] == theirs.classes)
    rows = np.array(match(overlap, MATCHING_IOU), np.intp).reshape(-1, 2)
    a, b = ours[rows[:, 0]], theirs[rows[:, 1]]
    return a, b, _likeness(a, b) if len(rows) else np.zeros(0)


def _likeness(ours: Detections, theirs: Detections) -> NDArray[Any]:
    likeness = np.ones(len(ours))
    if ours.keypoints and theirs.keypoints:
        likeness *= keypoint_similarity(ours.keypoints, theirs.keypoints, theirs.xyxy)
    if ours.oriented_boxes and theirs.oriented_boxes:
        likeness *= rotated_iou(ours.oriented_boxes.corners, theirs.oriented_boxes.corners)
    if ours.masks and theirs.masks:
        around = bounds(np.hstack([ours.xyxy, theirs.xyxy]).reshape(-1, 4, 2))
        likeness *= mask_iou(ours.masks, theirs.masks, around)
    return likeness


def labelled(
    rows: list[tuple[int, NDArray[Any]]], size: tuple[int, int], spec: OutputSpec
) -> Detections:
    """Reads the lines of a YOLO label file. A line holds a box, a box with keypoints, or the
    corners of a shape."""
    classes, lines = np.array([index for index, _ in rows], np.intp), [line for _, line in rows]
    found = Detections(np.zeros((0, 4), np.float32), np.ones(len(rows), np.float32), classes)
    if not rows:
        return found
    widths = {len(line) for line in lines}
    if spec.keypoints and widths != {4}:
        if widths not in ({4 + 2 * spec.keypoints}, {4 + 3 * spec.keypoints}):
            raise ValueError(
                f"a class, a box, and 2 or 3 numbers for each of {spec.keypoints} keypoints"
            )
        table = np.array(lines, np.float32)
        points = table[:, 4:].reshape(len(rows), spec.keypoints, -1)
        is_labelled = points[..., 2].clip(0, 1) if points.shape[2] == 3 else None
        found = replace(
            found,
            xyxy=to_xyxy(table[:, :4], "cxcywh"),
            keypoints=Keypoints(points[..., :2], is_labelled),
        )
        return found.transformed(np.eye(2, 3) * (*size, 1))
    if any(width < 4 or width % 2 for width in widths):
        raise ValueError(
            "a class, and then a box (centre x and y, width, height) or a shape's corners"
        )
    shapes = [_corners(line) * size for line in lines]
    found = replace(
        found, xyxy=np.vstack([bounds(shape[None]) for shape in shapes]).astype(np.float32)
    )
    if spec.oriented and widths == {8}:
        return replace(found, oriented_boxes=OrientedBoxes.from_corners(np.array(shapes)))
    if spec.prototypes and 4 not in widths:
        return replace(found, masks=InstanceMasks(tuple(map(polygon_matte, shapes))))
    return found


def _corners(line: NDArray[Any]) -> NDArray[Any]:
    return (to_xyxy(line[None], "cxcywh") if len(line) == 4 else line).reshape(-1, 2)
