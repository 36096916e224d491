"""Turns candidates into objects: drops overlapping boxes, and then decodes the keypoints, angles
and masks of those that remain."""

from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import LANDMARK_LAYOUTS, OutputSpec, Tensors
from tierwise.vision.tasks.boxes import bounds, iou
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.keypoints import Keypoints
from tierwise.vision.tasks.objects.layouts import (
    LAYOUTS,
    Candidates,
    Size,
    are_keypoints_normalized,
    prototypes_of,
)
from tierwise.vision.tasks.objects.masks import InstanceMasks
from tierwise.vision.tasks.objects.oriented import OrientedBoxes, rotated_iou
from tierwise.vision.tasks.objects.suppression import Rows, clusters, nms, weighted_nms
from tierwise.vision.tasks.scores import activate
from tierwise.vision.tasks.segment import Mask, matte_bytes

# How many heatmap cells around a keypoint are searched, and the least probability of a clear peak.
PEAK_REACH, CLEAR_PEAK = 4, 0.5


def picked(found: Candidates, rows: Any) -> Candidates:
    return Candidates(*(column[rows] for column in found))


def suppressed(
    found: Candidates, spec: OutputSpec, size: Size, most_overlap: float, limit: int
) -> Candidates:
    """Applies non-maximum suppression. `found` must be sorted with the best first."""
    kind = spec.nms or LAYOUTS[str(spec.layout)].nms
    if kind == "none":
        return picked(found, slice(limit))
    if spec.oriented:
        return picked(found, _rotated_nms(found, size, most_overlap, limit))
    if kind == "hard":
        return picked(found, nms(found.xyxy, found.scores, found.classes, most_overlap, limit))
    rows, weights = weighted_nms(found.xyxy, found.scores, found.classes, most_overlap, limit)
    return picked(found, rows)._replace(xyxy=weights @ found.xyxy, extras=weights @ found.extras)


def objects_in_input(
    found: Candidates, outputs: Tensors, spec: OutputSpec, size: Size
) -> Detections:
    """Decodes the candidates as objects, in the pixels of the model's input."""
    xyxy = (found.xyxy * (size * 2)).astype(np.float32)
    objects = Detections(xyxy, found.scores.astype(np.float32), found.classes)
    point_values = spec.keypoints * len(spec.keypoint_values)
    if spec.keypoints:
        world = outputs[spec.world] if spec.world else None
        objects = replace(objects, keypoints=keypoints_of(found.extras, spec, size, world))
    if spec.heatmaps and objects.keypoints and len(objects) == 1:
        xy = _at_peaks(objects.keypoints.xy[0] / size, outputs[spec.heatmaps][0]) * size
        points = replace(objects.keypoints, xy=xy[None].astype(np.float32))
        objects = replace(objects, xyxy=bounds(points.xy), keypoints=points)
    if spec.oriented:
        turned = _oriented(found, size)
        objects = replace(
            objects, xyxy=bounds(turned.corners).astype(np.float32), oriented_boxes=turned
        )
    if spec.prototypes:
        prototypes = prototypes_of(outputs, spec)
        weights = found.extras[:, point_values : point_values + len(prototypes)]
        objects = replace(
            objects, masks=InstanceMasks.from_prototypes(weights, prototypes, xyxy, size)
        )
    if spec.mask:
        data = matte_bytes(outputs, spec.mask, "sigmoid")
        to_input = np.array([[size[0] / data.shape[1], 0, 0], [0, size[1] / data.shape[0], 0]])
        masks = InstanceMasks((Mask("matte", data, to_input),) * len(objects))
        objects = replace(objects, masks=masks)
    if spec.classes and spec.layout in LANDMARK_LAYOUTS:
        first = outputs[spec.classes].item(0)
        sure = np.array([max(first, 1 - first)] * len(objects), np.float32)
        objects = replace(objects, label_scores=sure)
    return objects


def keypoints_of(
    extras: NDArray[Any], spec: OutputSpec, size: Size, world: NDArray[Any] | None = None
) -> Keypoints:
    count, width = spec.keypoints, len(spec.keypoint_values)
    values = extras[:, : count * width].reshape(-1, count, width).astype(np.float32)
    named = {name: values[..., index] for index, name in enumerate(spec.keypoint_values)}
    unit = np.array(size if are_keypoints_normalized(spec) else (1, 1), np.float32)
    return Keypoints(
        np.stack([named["x"], named["y"]], -1) * unit,
        activate(named["logit"], "sigmoid") if "logit" in named else named.get("score"),
        named["z"] * (unit[0] * spec.z_scale) if "z" in named else None,
        spec.keypoint_names,
        None if world is None else world.reshape(1, -1, 3)[: len(values), :count],
    )


def _at_peaks(shares: NDArray[Any], logits: NDArray[Any]) -> NDArray[Any]:
    """Each point moves to the centre of mass of its heatmap nearby, where that has a clear peak."""
    if logits.ndim != 3 or logits.shape[2] < len(shares):
        raise ValueError(f"its heatmaps are not (1, height, width, {len(shares)} or more)")
    sides, steps = np.array(logits.shape[1::-1]), np.arange(-PEAK_REACH, PEAK_REACH + 1)
    cells = np.trunc(shares * sides).astype(np.intp)
    near = cells[:, None] + np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    within = near.clip(0, sides - 1)
    weights = logits[within[..., 1], within[..., 0], np.arange(len(cells))[:, None]]
    weights = activate(weights, "sigmoid") * (near == within).all(2)
    centres = (near * weights[..., None]).sum(1) / np.maximum(weights.sum(1), 1e-9)[:, None]
    is_clear = (weights.max(1) >= CLEAR_PEAK) & ((cells >= 0) & (cells < sides)).all(1)
    return np.where(is_clear[:, None], centres / sides, shares)


def _oriented(found: Candidates, size: Size) -> OrientedBoxes:
    """The angle is the last value of a row, in radians."""
    first, second = np.hsplit(found.xyxy * (size * 2), 2)
    cxcywh = np.hstack([(first + second) / 2, second - first])
    return OrientedBoxes(
        cxcywh.astype(np.float32), np.degrees(found.extras[:, -1], dtype=np.float32)
    )


def _rotated_nms(found: Candidates, size: Size, most_overlap: float, limit: int) -> Rows:
    corners = _oriented(found, size).corners
    upright = bounds(corners)

    def overlap(best: int, rivals: Rows) -> NDArray[Any]:
        overlaps = iou(upright[best : best + 1], upright[rivals])[0]
        is_near = overlaps > 0  # only these are worth the exact figure
        overlaps[is_near] = rotated_iou(corners[best], corners[rivals[is_near]])
        return np.asarray(overlaps)

    found_clusters = islice(clusters(found.scores, found.classes, overlap, most_overlap), limit)
    return np.array([rows[0] for rows in found_clusters], np.intp)
