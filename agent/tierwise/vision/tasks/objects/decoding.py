"""Turns candidates into objects: drops overlapping boxes, and then decodes the keypoints, angles
and masks of those that remain."""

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
    return Candidates(*[column[rows] for column in found])


def suppressed(
    found: Candidates, spec: OutputSpec, size: Size, most_overlap: float, limit: int
) -> Candidates:
    """Applies non-maximum suppression. `found` must be sorted with the best first."""
    kind = spec.nms or LAYOUTS[str(spec.layout)].nms
    if kind == "none":
        return found if len(found.scores) <= limit else picked(found, slice(limit))
    if spec.oriented:
        return picked(found, _rotated_nms(found, size, most_overlap, limit))
    if kind == "hard":
        return picked(found, nms(found.xyxy, found.scores, found.classes, most_overlap, limit))
    rows, weights = weighted_nms(found.xyxy, found.scores, found.classes, most_overlap, limit)
    xyxy, scores, classes, extras = found
    return Candidates(weights @ xyxy, scores[rows], classes[rows], weights @ extras)


def objects_in_input(
    found: Candidates, outputs: Tensors, spec: OutputSpec, size: Size
) -> Detections:
    """Decodes the candidates as objects, in the pixels of the model's input."""
    xyxy = np.asarray(found.xyxy * np.array(size * 2, np.float32), np.float32)
    objects = Detections(xyxy, np.asarray(found.scores, np.float32), found.classes)
    point_values = spec.keypoints * len(spec.keypoint_values)
    if spec.keypoints:
        world = outputs[spec.world] if spec.world else None
        objects = objects.replaced(keypoints=keypoints_of(found.extras, spec, size, world))
    if spec.heatmaps and objects.keypoints and len(objects) == 1:
        xy = _at_peaks(objects.keypoints.xy[0] / size, outputs[spec.heatmaps][0]) * size
        points = objects.keypoints.replaced(xy=xy[None].astype(np.float32))
        objects = objects.replaced(xyxy=bounds(points.xy), keypoints=points)
    if spec.oriented:
        turned = _oriented(found, size)
        objects = objects.replaced(
            xyxy=bounds(turned.corners).astype(np.float32), oriented_boxes=turned
        )
    if spec.prototypes:
        prototypes = prototypes_of(outputs, spec)
        weights = found.extras[:, point_values : point_values + len(prototypes)]
        objects = objects.replaced(
            masks=InstanceMasks.from_prototypes(weights, prototypes, xyxy, size)
        )
    if spec.mask:
        data = matte_bytes(outputs, spec.mask, "sigmoid")
        to_input = np.array([[size[0] / data.shape[1], 0, 0], [0, size[1] / data.shape[0], 0]])
        masks = InstanceMasks((Mask("matte", data, to_input),) * len(objects))
        objects = objects.replaced(masks=masks)
    if spec.classes and spec.layout in LANDMARK_LAYOUTS:
        first = outputs[spec.classes].item(0)
        sure = np.array([max(first, 1 - first)] * len(objects), np.float32)
        objects = objects.replaced(label_scores=sure)
    return objects


def keypoints_of(
    extras: NDArray[Any], spec: OutputSpec, size: Size, world: NDArray[Any] | None = None
) -> Keypoints:
    count, width = spec.keypoints, len(spec.keypoint_values)
    # Each kind of value lies together in memory, as `mapped` explains.
    values = extras[:, : count * width].reshape(-1, count, width).swapaxes(1, 2)
    x, y = spec.keypoint_values.index("x"), spec.keypoint_values.index("y")
    values = values.astype(np.float32, order="C")
    named = {name: values[:, index] for index, name in enumerate(spec.keypoint_values)}
    xy, unit = (values[:, x : y + 1] if y == x + 1 else values[:, [x, y]]).swapaxes(1, 2), 1
    if are_keypoints_normalized(spec):
        xy, unit = xy * np.array(size, np.float32), size[0]
    return Keypoints(
        xy,
        activate(named["logit"], "sigmoid") if "logit" in named else named.get("score"),
        named["z"] * (unit * spec.z_scale) if "z" in named else None,
        spec.keypoint_names,
        None if world is None else world.reshape(1, -1, 3)[: len(values), :count],
    )


def _at_peaks(shares: NDArray[Any], logits: NDArray[Any]) -> NDArray[Any]:
    """Each point moves to the centre of mass of its heatmap nearby, where that has a clear peak."""
    if logits.ndim != 3 or logits.shape[2] < len(shares):
        raise ValueError(f"its heatmaps are not (1, height, width, {len(shares)} or more)")
    height, width, depth = logits.shape
    steps, cells = (
        np.arange(-PEAK_REACH, PEAK_REACH + 1),
        (shares * (width, height)).astype(np.intp),
    )
    xs, ys = cells[:, :1] + steps, cells[:, 1:] + steps
    has_x, has_y = (xs >= 0) & (xs < width), (ys >= 0) & (ys < height)
    planes = np.arange(len(cells))[:, None]
    places = (ys * (width * depth))[:, :, None] + (xs * depth + planes)[:, None]
    weights = activate(logits.take(places, mode="clip"), "sigmoid")
    weights *= has_y[:, :, None] & has_x[:, None]
    by_column, by_row = weights.sum(1), weights.sum(2)
    total = np.maximum(by_row.sum(1), 1e-9)
    centres = np.array([(by_column * xs).sum(1) / width, (by_row * ys).sum(1) / height]) / total
    is_clear = (weights.max((1, 2)) >= CLEAR_PEAK) & has_x[:, PEAK_REACH] & has_y[:, PEAK_REACH]
    return np.where(is_clear, centres, shares.T).T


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
