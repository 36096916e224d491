"""The `detect` task."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View, bearings
from tierwise.vision.tasks.boxes import iou, match, suppress
from tierwise.vision.tasks.layouts import LAYOUTS, read_candidates, read_layout
from tierwise.vision.tasks.reading import Evidence, Reading
from tierwise.vision.tasks.scores import indices_of, label_of
from tierwise.vision.tasks.task import Annotations, Task

MOST_CANDIDATES = 3_000
MATCHING_IOU = 0.5


@dataclass(frozen=True)
class Detections:
    """One row for each object, best first. `xyxy` is in the frame's pixels, and `bearings` in
    degrees right and up. Index it as an array: `found[found.scores > 0.8]`, or `found["cup"]`."""

    xyxy: NDArray[np.float32]
    scores: NDArray[np.float32]
    classes: NDArray[np.intp]
    labels: tuple[str, ...] = ()
    track_ids: NDArray[np.intp] | None = None
    bearings: NDArray[np.float64] | None = None

    def __len__(self) -> int:
        return len(self.scores)

    def __getitem__(self, rows: Any) -> "Detections":
        if isinstance(rows, str):
            rows = np.isin(self.classes, indices_of(self.labels, rows))
        elif isinstance(rows, int | np.integer):
            rows = [rows]
        arrays = (
            (key, value) for key, value in vars(self).items() if isinstance(value, np.ndarray)
        )
        picked: dict[str, Any] = {key: value[rows] for key, value in arrays}
        return replace(self, **picked)

    @property
    def names(self) -> list[str]:
        return [label_of(self.labels, index) for index in self.classes.tolist()]

    def score_of(self, label: str) -> float:
        return float(self[label].scores.max(initial=0))

    def to_plain(self) -> dict[str, Any]:
        rows = zip(self.classes.tolist(), self.names, self.scores.tolist(), strict=True)
        predictions: list[dict[str, Any]] = [
            {"index": index, "label": label, "score": score} for index, label, score in rows
        ]
        for row, (left, top, right, bottom) in enumerate(self.xyxy.tolist()):
            prediction = predictions[row]
            prediction["box"] = {"x": left, "y": top, "width": right - left, "height": bottom - top}
            if self.track_ids is not None:
                prediction["trackId"] = int(self.track_ids[row])
            if self.bearings is not None:
                azimuth, elevation = self.bearings[row].tolist()
                prediction["bearing"] = {"azimuth": azimuth, "elevation": elevation}
        return {"task": "detect", "predictions": predictions}


class Detect(Task[Detections]):
    name = "detect"
    result_type = Detections
    layouts = tuple(LAYOUTS)
    needs_a_layout = True
    usual_size = (640, 640)
    may_have_objects = True

    def read(self, evidence: Evidence) -> Reading:
        return read_layout(evidence)

    def tensor_keys(self, output: OutputSpec) -> tuple[str, ...]:
        return LAYOUTS[str(output.layout)].tensors

    def class_count(self, outputs: Tensors, output: OutputSpec) -> int | None:
        return LAYOUTS[str(output.layout)].class_count(outputs, output)

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> Detections:
        by_label = {label: own for label, own in settings.thresholds.items() if own is not None}
        floor = min([settings.threshold, *by_label.values()])
        boxes, scores, classes = read_candidates(outputs, model.output, view.size, floor)
        least = np.full(len(scores), settings.threshold, np.float32)
        for label, threshold in by_label.items():
            least[np.isin(classes, indices_of(model.labels, label))] = threshold
        rows = np.flatnonzero(scores >= least)
        rows = rows[np.argsort(-scores[rows], kind="stable")[:MOST_CANDIDATES]]
        if LAYOUTS[str(model.output.layout)].needs_nms:
            rows = rows[
                suppress(boxes[rows], classes[rows], settings.nms_iou, settings.max_detections)
            ]
        rows = rows[: settings.max_detections]
        xyxy = view.boxes_to_frame(boxes[rows])
        angles = bearings(xyxy, view.frame, settings.camera)
        found = Detections(xyxy, scores[rows], classes[rows], model.labels, bearings=angles)
        return found[(xyxy[:, 2:] > xyxy[:, :2]).all(1)]  # some lay wholly in the padding

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        """What was found and where, in a form that depends on no threshold and no order."""
        boxes, scores, classes = read_candidates(outputs, model.output, size, floor=0)
        weights = scores.astype(np.float64) ** 2
        phases = np.hstack([3 * boxes, 7 * boxes])
        what = np.bincount(classes % 48, weights, minlength=48)
        return np.concatenate([what, weights @ np.hstack([np.sin(phases), np.cos(phases)]) / 2])

    def agreement(self, results: Sequence[Detections], best: Sequence[Detections]) -> float:
        """F1 at an IoU of 0.5, with each object weighted by its score."""
        matched = total = 0.0
        for ours, theirs in zip(results, best, strict=True):
            overlap = iou(ours.xyxy, theirs.xyxy) * (ours.classes[:, None] == theirs.classes)
            pairs = match(overlap, MATCHING_IOU)
            matched += sum(ours.scores[a] ** 2 + theirs.scores[b] ** 2 for a, b in pairs)
            total += (ours.scores**2).sum() + (theirs.scores**2).sum()
        return min(1, float(matched / total)) if total else 1

    def finds_something(self, result: Detections) -> bool:
        return bool(result.scores.max(initial=0) >= VisionSettings.threshold)

    def truth(self, annotations: Annotations, model: ModelSpec) -> Detections | None:
        if (labelled := annotations.boxes()) is None:
            return None
        xyxy, classes = labelled
        return Detections(xyxy, np.ones(len(classes), np.float32), classes)

    def accuracy(self, results: Sequence[Detections], truths: Sequence[Detections]) -> float:
        certain = [replace(found, scores=np.ones(len(found), np.float32)) for found in results]
        return self.agreement(certain, truths)

    def from_plain(self, plain: dict[str, Any]) -> Detections:
        found = plain["predictions"]
        boxes = np.array([[*one["box"].values()] for one in found], np.float32).reshape(-1, 4)
        return Detections(
            np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]]),
            np.array([one["score"] for one in found], np.float32),
            np.array([one["index"] for one in found], np.intp),
        )
