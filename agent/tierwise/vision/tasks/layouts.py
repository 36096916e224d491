"""Reads each detector family's outputs into one form."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec, Tensors
from tierwise.vision.tasks.boxes import Boxes, to_xyxy
from tierwise.vision.tasks.classify import activate


class Candidates(NamedTuple):
    xyxy: Boxes
    scores: NDArray[Any]
    classes: NDArray[np.intp]


def _best_class(boxes: Boxes, scores: NDArray[Any], floor: float) -> Candidates:
    """`boxes` is (4, N) as centre and size, and `scores` is (classes, N). Few candidates pass the
    floor, so only those get the slower search for their class."""
    best = scores.max(0)
    kept = np.flatnonzero(best >= floor)
    return Candidates(to_xyxy(boxes[:, kept].T, "cxcywh"), best[kept], scores[:, kept].argmax(0))


def _ready(xyxy: Boxes, scores: NDArray[Any], classes: NDArray[Any], floor: float) -> Candidates:
    kept = scores >= floor
    return Candidates(xyxy[kept], scores[kept], classes[kept].astype(np.intp))


def _detr(outputs: Tensors, spec: OutputSpec, floor: float) -> Candidates:
    scores = activate(outputs[spec.scores][0], "softmax")[:, :-1]  # the last class is "nothing"
    return _best_class(outputs[spec.boxes][0].T, scores.T, floor)


def _rt_detr(outputs: Tensors, spec: OutputSpec, floor: float) -> Candidates:
    scores = activate(outputs[spec.scores][0], "sigmoid")
    return _best_class(outputs[spec.boxes][0].T, scores.T, floor)


def _yolov5(outputs: Tensors, spec: OutputSpec, floor: float) -> Candidates:
    rows = outputs[spec.name][0]
    columns = rows[rows[:, 4] >= floor].T
    return _best_class(columns[:4], columns[5:] * columns[4], floor)


def _yolov8(outputs: Tensors, spec: OutputSpec, floor: float) -> Candidates:
    columns = outputs[spec.name][0]
    return _best_class(columns[:4], columns[4:], floor)


def _rows(outputs: Tensors, spec: OutputSpec, floor: float) -> Candidates:
    columns = outputs[spec.name][0].T
    return _best_class(columns[:4], columns[4:], floor)


def _yolov10(outputs: Tensors, spec: OutputSpec, floor: float) -> Candidates:
    rows = outputs[spec.name].reshape(-1, 6)
    return _ready(rows[:, :4], rows[:, 4], rows[:, 5], floor)


def _boxes(outputs: Tensors, spec: OutputSpec, floor: float) -> Candidates:
    xyxy = to_xyxy(outputs[spec.boxes].reshape(-1, 4), spec.box_format)
    return _ready(xyxy, outputs[spec.scores].ravel(), outputs[spec.classes].ravel(), floor)


class Layout(NamedTuple):
    read: Callable[[Tensors, OutputSpec, float], Candidates]
    tensors: tuple[str, ...]
    needs_nms: bool
    is_always_normalized: bool = False


LAYOUTS = {
    "detr": Layout(_detr, ("scores", "boxes"), needs_nms=False, is_always_normalized=True),
    "rt-detr": Layout(_rt_detr, ("scores", "boxes"), needs_nms=False, is_always_normalized=True),
    "yolov5": Layout(_yolov5, ("name",), needs_nms=True),
    "yolov8": Layout(_yolov8, ("name",), needs_nms=True),
    "rows": Layout(_rows, ("name",), needs_nms=True),
    "yolov10": Layout(_yolov10, ("name",), needs_nms=False),
    "boxes": Layout(_boxes, ("boxes", "scores", "classes"), needs_nms=False),
}


def read_candidates(
    outputs: Tensors, spec: OutputSpec, size: tuple[int, int], floor: float
) -> Candidates:
    """Those that score `floor` or more, with boxes in shares of the model's input."""
    layout = LAYOUTS[str(spec.layout)]
    found = layout.read(outputs, spec, floor)
    if spec.normalized or layout.is_always_normalized:
        return found
    return found._replace(xyxy=found.xyxy / np.array(size * 2, np.float32))
