"""Reads each detector family's outputs into one form."""

from collections.abc import Callable
from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec, Tensors
from tierwise.vision.tasks.boxes import Boxes, to_xyxy
from tierwise.vision.tasks.objects.anchors import anchor_grid, anchor_table, exp_sizes
from tierwise.vision.tasks.objects.blobs import blobs_in
from tierwise.vision.tasks.objects.heads import read_grids
from tierwise.vision.tasks.objects.parts import with_parts
from tierwise.vision.tasks.scores import activate

Size = tuple[int, int]
Values = NDArray[Any]


class Table(NamedTuple):
    """A detector's outputs, with a row for each candidate. The arrays are views of the outputs
    where possible, to avoid copies.

    `scores` has a column for each class, starting with `first_class`. If `classes` is given, each
    row has a single score instead, and `classes` says which class it is for. `extras` holds the
    keypoints, the angle, or the weights of the mask prototypes.
    """

    boxes: Boxes
    box_format: str
    scores: Values
    extras: Values
    classes: Values | None = None
    objectness: Values | None = None
    first_class: int = 0


class Candidates(NamedTuple):
    """Boxes are in shares of the model's input, with any angle not yet applied. `extras` is the
    same as in `Table`."""

    xyxy: Boxes
    scores: Values
    classes: NDArray[np.intp]
    extras: Values


def prototypes_of(outputs: Tensors, spec: OutputSpec) -> Values:
    """The mask prototypes, as (count, height, width)."""
    planes = outputs[spec.prototypes][0]
    return np.asarray(planes.transpose(2, 0, 1) if spec.prototype_layout == "NHWC" else planes)


def _extra_count(outputs: Tensors, spec: OutputSpec) -> int:
    weights = len(prototypes_of(outputs, spec)) if spec.prototypes else 0
    return spec.keypoints * len(spec.keypoint_values) + spec.oriented + weights


def _dense(rows: Values, outputs: Tensors, spec: OutputSpec, has_objectness: bool = False) -> Table:
    first, last = 4 + has_objectness, rows.shape[1] - _extra_count(outputs, spec)
    if last <= first:
        raise ValueError(f"its {rows.shape[1]} values for each box leave none for the classes")
    objectness = rows[:, 4] if has_objectness else None
    return Table(rows[:, :4], "cxcywh", rows[:, first:last], rows[:, last:], None, objectness)


def _yolov5(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    return _dense(outputs[spec.name][0], outputs, spec, has_objectness=True)


def _yolov8(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    return _dense(outputs[spec.name][0].T, outputs, spec)


def _rows(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    return _dense(outputs[spec.name][0], outputs, spec)


def _yolox(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    """A YOLOX box is an offset from its cell's corner and the logarithm of its size, both in units
    of the stride."""
    table = _yolov5(outputs, spec, size)
    anchors = _anchors_for(table.boxes, spec, size)
    centres = anchors[:, :2] + (table.boxes[:, :2] - 0.5) * anchors[:, 2:]
    return table._replace(
        boxes=np.hstack([centres, exp_sizes(table.boxes[:, 2:]) * anchors[:, 2:]])
    )


def _yolov10(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    widths = [4 if part == "box" else 1 for part in spec.order]
    width, tensor = sum(widths) + _extra_count(outputs, spec), outputs[spec.name]
    if tensor.ndim > 1 and tensor.shape[-1] != width:
        raise ValueError(f"it has {tensor.shape[-1]} values for each box, not {width}")
    *parts, extras = np.hsplit(tensor.reshape(-1, width), np.cumsum(widths))
    named = dict(zip(spec.order, parts, strict=True))
    return Table(named["box"], spec.box_format, named["score"][:, 0], extras, named["class"][:, 0])


def _boxes(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    """The scores may be the fifth column of the boxes."""
    is_joined = spec.scores == spec.boxes
    rows = outputs[spec.boxes].reshape(-1, 4 + is_joined)
    scores = rows[:, 4] if is_joined else outputs[spec.scores].ravel()
    classes = outputs[spec.classes].ravel()
    if not len(rows) == len(scores) == len(classes):
        raise ValueError("its boxes, scores and classes differ in number")
    found = slice(int(outputs[spec.count].ravel()[0]) if spec.count else None)
    return Table(rows[found, :4], spec.box_format, scores[found], rows[found, :0], classes[found])


def _scores_apart(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    boxes, scores = outputs[spec.boxes], outputs[spec.scores]
    rows = boxes.reshape(-1, boxes.shape[-1])
    if rows.shape[1] != 4 + _extra_count(outputs, spec):
        raise ValueError(f"it has {rows.shape[1]} values for each box")
    by_class = scores[0].T if scores.ndim == 3 and scores.shape[1] != len(rows) else scores
    by_class = activate(by_class.reshape(len(rows), -1), spec.activation)
    first, last = int(spec.background == "first"), -1 if spec.background == "last" else None
    return Table(
        rows[:, :4], spec.box_format, by_class[:, first:last], rows[:, 4:], first_class=first
    )


def _detr(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    scores = activate(outputs[spec.scores][0], "softmax")[:, :-1]  # the last class is "nothing"
    return Table(outputs[spec.boxes][0], "cxcywh", scores, scores[:, :0])


def _rt_detr(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    scores = activate(outputs[spec.scores][0], "sigmoid")
    return Table(outputs[spec.boxes][0], "cxcywh", scores, scores[:, :0])


def _anchors(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    """Decodes boxes that are relative to anchors.

    Without `anchor_sizes`, as in MediaPipe, the sizes and offsets are in pixels. With
    `anchor_sizes`, as in SSD, the offsets are shares of the anchor's size, and the sizes are
    logarithms.
    """
    table = _scores_apart(outputs, spec, size)
    _anchors_for(table.boxes, spec, size)
    rows = outputs[spec.boxes].reshape(len(table.boxes), -1)
    shapes = spec.anchor_sizes, spec.variances
    grid = size, spec.strides, spec.anchors_per_cell
    axes = (*("yx" if spec.box_format == "cycxhw" else "xy"), "", "")
    centres, units = anchor_table(*grid, *shapes, axes + spec.keypoint_values * spec.keypoints)
    if units is None:
        rows = rows + centres
    else:
        sizes = exp_sizes(rows[:, 2:4] * spec.variances[1]) * (units[:, :2] / spec.variances[0])
        rows = rows * units + centres
        rows[:, 2:4] = sizes
    box_format = "cycxhw" if spec.box_format == "cycxhw" else "cxcywh"
    return Table(rows[:, :4], box_format, table.scores, rows[:, 4:], first_class=table.first_class)


def _heads(outputs: Tensors, spec: OutputSpec, size: Size, floor: float = 0) -> Table:
    boxes, scores, points = read_grids(outputs, spec, size, floor)
    return Table(boxes, "xyxy", scores, points)


def _landmarks(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    """Reads the points of one subject that fills the picture. If the model gives more points than
    `keypoints` says, the rest are ignored."""
    points = outputs[spec.name].reshape(-1, len(spec.keypoint_values))[: spec.keypoints]
    if spec.parts:
        points = with_parts(points, outputs, spec)
    if not 0 < len(points) == spec.keypoints:
        raise ValueError(
            f"it gives {outputs[spec.name].size} values, and keypoints is {spec.keypoints}"
        )
    if spec.world and ((values := outputs[spec.world].size) % 3 or values < 3 * spec.keypoints):
        raise ValueError(f"world has {values} values, which is not three for each keypoint")
    if spec.mask in outputs and sum(side > 1 for side in outputs[spec.mask].shape) != 2:
        raise ValueError("its mask is not one plane")
    return _one_subject(points, outputs, spec)


def _heatmaps(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    """A plane for each point, which peaks where that point is."""
    count, height, width = outputs[spec.name][0].shape
    if (count, spec.keypoint_values) != (spec.keypoints, ("x", "y", "score")):
        raise ValueError(f"it has {count} heatmaps, and keypoints is {spec.keypoints}")
    planes = outputs[spec.name].reshape(count, -1)
    y, x = np.divmod(planes.argmax(1), width)
    peaks = (x + 0.5) * size[0] / width, (y + 0.5) * size[1] / height, planes.max(1).clip(0, 1)
    return _one_subject(np.column_stack(peaks), outputs, spec)


def _regions(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    """One map of probabilities, in which each connected part is an object."""
    plane = map_of(outputs, spec)
    found, scores = blobs_in(plane, spec.pixel_threshold, spec.grow)
    if plane.shape != size[::-1]:
        found = found.transformed(np.eye(2, 3) * (*np.divide(size, plane.shape[::-1]), 1))
    return Table(found.cxcywh, "cxcywh", scores[:, None], np.radians(found.angles)[:, None])


def map_of(outputs: Tensors, spec: OutputSpec) -> Values:
    if (plane := outputs[spec.name].squeeze()).ndim != 2:
        raise ValueError(f"{spec.name} is not one plane")
    return activate(plane, "sigmoid") if spec.activation == "sigmoid" else plane


def _one_subject(points: Values, outputs: Tensors, spec: OutputSpec) -> Table:
    values = spec.keypoint_values
    score: Values
    if spec.scores:
        score = activate(outputs[spec.scores].ravel()[:1], spec.activation)
    else:
        score = (
            points[:, values.index("score")].mean(keepdims=True)
            if "score" in values
            else np.ones(1)
        )
    # As in MediaPipe's handedness, the one value is the probability of the first class.
    is_second = bool(spec.classes) and outputs[spec.classes].item(0) < 0.5
    xs, ys = points[:, values.index("x")], points[:, values.index("y")]
    least, most = np.minimum.reduce, np.maximum.reduce
    box = np.array([(least(xs), least(ys), most(xs), most(ys))])
    return Table(box, "xyxy", score, points.reshape(1, -1), np.array([is_second], np.intp))


def _anchors_for(boxes: Boxes, spec: OutputSpec, size: Size) -> NDArray[np.float32]:
    anchors = anchor_grid(size, spec.strides, spec.anchors_per_cell)
    if len(anchors) != len(boxes):
        raise ValueError(
            f"it gives {len(boxes)} boxes, but its strides have {len(anchors)} anchors"
        )
    return anchors


class Layout(NamedTuple):
    """`tensors` are the keys of [model.output] that must name an output."""

    read: Callable[[Tensors, OutputSpec, Size], Table]
    tensors: tuple[str, ...]
    nms: Literal["none", "hard", "weighted"]
    # None if the `normalized` key of [model.output] decides.
    is_normalized: bool | None = None


LAYOUTS = {
    "detr": Layout(_detr, ("scores", "boxes"), "none", is_normalized=True),
    "rt-detr": Layout(_rt_detr, ("scores", "boxes"), "none", is_normalized=True),
    "yolov5": Layout(_yolov5, ("name",), "hard"),
    "yolov8": Layout(_yolov8, ("name",), "hard"),
    "rows": Layout(_rows, ("name",), "hard"),
    "yolox": Layout(_yolox, ("name",), "hard", is_normalized=False),
    "yolov10": Layout(_yolov10, ("name",), "none"),
    "boxes": Layout(_boxes, ("boxes", "scores", "classes"), "none"),
    "heads": Layout(_heads, ("name",), "hard", is_normalized=False),
    "scores-apart": Layout(_scores_apart, ("boxes", "scores"), "hard"),
    "anchors": Layout(_anchors, ("boxes", "scores"), "hard", is_normalized=False),
    "regions": Layout(_regions, ("name",), "none", is_normalized=False),
    "landmarks": Layout(_landmarks, ("name",), "none"),
    "heatmaps": Layout(_heatmaps, ("name",), "none", is_normalized=False),
}


def read_table(outputs: Tensors, spec: OutputSpec, size: Size) -> Table:
    return LAYOUTS[str(spec.layout)].read(outputs, spec, size)


def is_normalized(spec: OutputSpec) -> bool:
    fixed = LAYOUTS[str(spec.layout)].is_normalized
    return bool(spec.normalized) if fixed is None else fixed


def are_keypoints_normalized(spec: OutputSpec) -> bool:
    return is_normalized(spec) and spec.normalized != "boxes"


def read_candidates(outputs: Tensors, spec: OutputSpec, size: Size, floor: float) -> Candidates:
    """The candidates that score `floor` or more. Few do, so it saves time to look up the best class
    only for those."""
    is_gridded = spec.layout == "heads"
    table = _heads(outputs, spec, size, floor) if is_gridded else read_table(outputs, spec, size)
    if table.objectness is not None:
        rows = np.flatnonzero(table.objectness >= floor)
        scores = table.scores[rows] * table.objectness[rows, None]
        table = table._replace(boxes=table.boxes[rows], scores=scores, extras=table.extras[rows])
    has_choice = table.classes is None and table.scores.shape[1] != 1
    best = table.scores.max(1) if has_choice else table.scores.reshape(-1)
    kept: Any = (best >= floor).nonzero()[0]
    count, kept = len(kept), slice(None) if len(kept) == len(best) else kept
    if has_choice:
        classes = table.scores[kept].argmax(1) + table.first_class
    elif table.classes is None:
        classes = np.array([table.first_class] * count, np.intp)
    else:
        classes = np.asarray(table.classes[kept], np.intp)
    xyxy = to_xyxy(table.boxes[kept], table.box_format)
    if not is_normalized(spec):
        xyxy = xyxy / np.array(size * 2, np.float32)
    return Candidates(xyxy, best[kept], classes, table.extras[kept])
