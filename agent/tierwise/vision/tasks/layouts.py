"""Reads each detector family's outputs into one form."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec, Tensors
from tierwise.vision.tasks.boxes import Boxes, to_xyxy
from tierwise.vision.tasks.reading import READ, Evidence, Fit, Reading
from tierwise.vision.tasks.scores import activate

# Detectors that do their own NMS give a few hundred rows; the others give thousands.
MOST_READY_ROWS = 300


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
    # The axis of the first of `tensors` that has the classes, and how many other values it has.
    classes_at: tuple[int, int] | None = None
    is_always_normalized: bool = False

    def class_count(self, outputs: Tensors, spec: OutputSpec) -> int | None:
        shape = outputs[getattr(spec, self.tensors[0])].shape
        if self.classes_at is None or len(shape) < 2:
            return None
        axis, other_values = self.classes_at
        return int(shape[axis]) - other_values


LAYOUTS = {
    "detr": Layout(_detr, ("scores", "boxes"), False, (-1, 1), is_always_normalized=True),
    "rt-detr": Layout(_rt_detr, ("scores", "boxes"), False, (-1, 0), is_always_normalized=True),
    "yolov5": Layout(_yolov5, ("name",), needs_nms=True, classes_at=(-1, 5)),
    "yolov8": Layout(_yolov8, ("name",), needs_nms=True, classes_at=(-2, 4)),
    "rows": Layout(_rows, ("name",), needs_nms=True, classes_at=(-1, 4)),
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


def read_layout(evidence: Evidence) -> Reading:
    outputs = evidence.outputs
    fitting = [name for name, t in outputs.items() if t.ndim in (2, 3) and t.shape[-1] == 4]
    if len(outputs) > 1 and fitting:
        return _read_apart(evidence, min(fitting, key=lambda name: "box" not in name.lower()))
    return _read_yolo(evidence)


def _read_apart(evidence: Evidence, boxes: str) -> Reading:
    rest = {name: tensor for name, tensor in evidence.outputs.items() if name != boxes}
    found, model_type = Reading(Fit.SEVERAL_OUTPUTS, {"boxes": (boxes, READ)}), evidence.model_type
    if logits := next((name for name, tensor in rest.items() if tensor.ndim == 3), None):
        has_nothing_class = model_type in ("", "detr", "yolos", "table-transformer")
        note = f"from the model type {model_type}" if model_type else 'assumed; or "rt-detr"'
        found.values["layout"] = "detr" if has_nothing_class else "rt-detr", note
        found.values["scores"] = logits, READ
        return found
    found.values["layout"] = "boxes", READ
    for key, words in (("scores", ("score", "conf")), ("classes", ("class", "label"))):
        if name := next((name for name in rest if any(w in name.lower() for w in words)), None):
            found.values[key] = name, READ
        else:
            found.questions[key] = f"one of {list(rest)}"
    found.values["box_format"] = "xyxy", 'assumed; or "yxyx" or "cxcywh"'
    found.values["normalized"] = _looks_normalized(evidence.outputs[boxes])
    return found


def _read_yolo(evidence: Evidence) -> Reading:
    name, note = evidence.main_output("logits")
    tensor, labels = evidence.outputs[name], evidence.label_count
    fit = Fit.RANK if len(evidence.outputs) == 1 and tensor.ndim == 3 else Fit.NONE
    found = Reading(fit, {"name": (name, note)}, is_yolo=True)
    rows, columns = (0, 0, *tensor.shape)[-2:]
    is_ready = rows <= MOST_READY_ROWS or evidence.metadata.get("end2end") == "True"
    fitting = {
        "yolov10": columns == 6 and not np.any(tensor[..., -1] % 1) and is_ready,
        "yolov8": rows == labels + 4 if labels else 4 < rows < columns,
        "rows": bool(labels) and columns == labels + 4,
        "yolov5": columns == labels + 5 if labels else 5 < columns < rows,
    }
    layout = next((name for name, fits in fitting.items() if fits), None)
    if layout is None:
        found.questions["layout"] = f"one of {list(fitting)}"
        return found
    found.values["layout"] = layout, f"assumed from the shape {list(tensor.shape)}"
    boxes = tensor[..., :4, :] if layout == "yolov8" else tensor[..., :4]
    found.values["normalized"] = _looks_normalized(boxes)
    return found


def _looks_normalized(boxes: Any) -> tuple[bool, str]:
    is_small = bool(0 < np.abs(boxes).max(initial=0) < 2)
    return is_small, "assumed from a trial run; true if boxes run from 0 to 1, not in pixels"
