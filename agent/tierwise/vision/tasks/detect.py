"""The `detect` task: objects with boxes, and perhaps keypoints, angles or masks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import (
    LANDMARK_LAYOUTS,
    OPTIONAL_TENSORS,
    ModelSpec,
    OutputSpec,
    Tensors,
)
from tierwise.formats.reduction import REDUCED_MASK, BestRows, Reduction, ToBytes
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View, bearings
from tierwise.vision.tasks.boxes import clipped
from tierwise.vision.tasks.objects import comparing, decoding
from tierwise.vision.tasks.objects.detections import Detections, detections_from_plain
from tierwise.vision.tasks.objects.layouts import (
    LAYOUTS,
    are_keypoints_normalized,
    map_of,
    prototypes_of,
    read_candidates,
    read_table,
)
from tierwise.vision.tasks.scores import indices_of
from tierwise.vision.tasks.sketch import sketch
from tierwise.vision.tasks.task import LOST_BELOW, Annotations, Task

MOST_CANDIDATES = 3_000
# An object that only just reaches the threshold comes and goes in its source's answers too. It is
# clear if its score would still reach the threshold at this share.
CLEAR_MARGIN = 0.8
# Shares of the best score: that of a picture's subjects, and that under which a box is noise.
SUBJECT_SHARE, NOISE_SHARE = 0.5, 0.2


class Detect(Task[Detections]):
    name = "detect"
    result_type = Detections
    layouts = tuple(LAYOUTS)
    needs_a_layout = True
    usual_size = (640, 640)
    may_have_objects = True

    def tensor_keys(self, output: OutputSpec) -> tuple[str, ...]:
        if output.heads:  # they name their own
            return ()
        optional = (key for key in OPTIONAL_TENSORS if getattr(output, key))
        return (*LAYOUTS[str(output.layout)].tensors, *optional)

    def class_count(
        self, outputs: Tensors, output: OutputSpec, size: tuple[int, int]
    ) -> int | None:
        table = read_table(outputs, output, size)
        return table.first_class + table.scores.shape[1] if table.classes is None else None

    def reduction(self, model: ModelSpec, settings: VisionSettings) -> Reduction | None:
        """Lets the runtime drop weak boxes. This cannot be done for layouts with a grid or anchors,
        because there a row's position in the output says where its box is."""
        spec, own = model.output, [t for t in settings.thresholds.values() if t is not None]
        if spec.mask:
            return ToBytes(kind="bytes", output=spec.mask, result=REDUCED_MASK, areLogits=True)
        if spec.layout not in ("yolov5", "yolov8", "rows") or not model.labels:
            return None
        return BestRows(
            kind="rows",
            output=spec.name,
            isTransposed=spec.layout == "yolov8",
            first=4 + (spec.layout == "yolov5"),
            classes=len(model.labels),
            hasObjectness=spec.layout == "yolov5",
            least=min([settings.threshold, *own]),
            most=2**31 if own else MOST_CANDIDATES,  # the best may miss their own thresholds
        )

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> Detections:
        spec, size = model.output, view.size
        by_label = [own for own in settings.thresholds.values() if own is not None]
        is_presence = spec.layout in LANDMARK_LAYOUTS and settings.presence_threshold is not None
        usual = (settings.presence_threshold or 0) if is_presence else settings.threshold
        found = read_candidates(outputs, spec, size, min([usual, *by_label]))
        if by_label:
            passes = _pass(found.scores, found.classes, model.labels, settings, usual)
            found = decoding.picked(found, passes)
        if len(found.scores) > 1:
            found = decoding.picked(found, (-found.scores).argsort(kind="stable")[:MOST_CANDIDATES])
        found = decoding.suppressed(found, spec, size, settings.nms_iou, settings.max_detections)
        objects = decoding.objects_in_input(found, outputs, spec, size).transformed(
            view.to_frame / (*size, 1)
        )
        x, y, width, height = view.placement.source  # what the model saw
        far = min(x + width, view.frame.width), min(y + height, view.frame.height)
        boxes, xyxy = objects.xyxy, clipped(objects.xyxy, max(x, 0), max(y, 0), *far)
        angles = bearings(xyxy, view.frame, view.camera)
        objects = objects.replaced(
            xyxy=xyxy if view.clips_boxes else boxes, labels=model.labels, bearings=angles
        )
        # Some lay wholly in the padding. Points in one line have a box with no area.
        has_points, pairs = bool(objects.keypoints), zip(xyxy.tolist(), boxes.tolist(), strict=True)
        seen = [
            row
            for row, (inner, whole) in enumerate(pairs)
            if (inner[2] > inner[0] or (has_points and whole[2] == whole[0]))
            and (inner[3] > inner[1] or (has_points and whole[3] == whole[1]))
        ]
        return objects.in_order(seen)

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        """Summarises what was found and where. The summary depends neither on a threshold nor on
        the order of the rows, since rounding can change which boxes pass and how they are
        sorted."""
        spec = model.output
        if spec.layout == "regions":  # rounding can join two of them
            return sketch(map_of(outputs, spec)[::4, ::4])
        boxes, scores, classes, extras = read_candidates(outputs, spec, size, floor=0)
        if spec.layout in LANDMARK_LAYOUTS:  # their points count, however faint
            points = decoding.keypoints_of(extras, spec, size).xy / size
            parts: list[NDArray[Any]] = [sketch(points - 0.5), scores / 4]
            for values in (
                outputs[name] for name in (spec.heatmaps, spec.world, spec.mask) if name
            ):
                parts.append(sketch(values) / (np.linalg.norm(values) + 1e-9))
            return np.concatenate(parts)
        weights = scores.astype(np.float64) ** 2
        phases = np.hstack([3 * boxes, 7 * boxes])
        what = np.bincount(classes % 48, weights, minlength=48)
        parts = [what, weights @ np.hstack([np.sin(phases), np.cos(phases)]) / 2]
        if extras.shape[1]:
            in_pixels = spec.keypoints and not are_keypoints_normalized(spec)
            parts.append(sketch(weights @ np.sin(extras * (5 / max(size) if in_pixels else 1))) / 4)
        if spec.prototypes:
            planes = prototypes_of(outputs, spec)
            parts.append(sketch(planes) / (np.linalg.norm(planes) + 1e-9) * np.linalg.norm(what))
        return np.concatenate(parts)

    def agreement(self, results: Sequence[Detections], best: Sequence[Detections]) -> float:
        """Faint boxes count only where there is nothing better. A detector has thousands of them,
        which would outweigh its real objects."""
        noise = NOISE_SHARE * max((found.scores.max(initial=0) for found in best), default=0)
        ours, theirs = ([d[d.scores >= noise] for d in side] for side in (results, best))
        return comparing.weighted_f1(ours, theirs)

    def finds_something(self, result: Detections, settings: VisionSettings) -> bool:
        return bool(_pass(result.scores, result.classes, result.labels, settings).any())

    def loses_subject(
        self, result: Detections, source: Detections, settings: VisionSettings
    ) -> bool:
        shown = _pass(result.scores, result.classes, result.labels, settings)
        clear = _pass(source.scores * CLEAR_MARGIN, source.classes, source.labels, settings)
        clear &= source.scores >= SUBJECT_SHARE * source.scores.max(initial=0)
        _, _, likeness = comparing.paired(result[shown], source[clear])
        return bool((likeness >= LOST_BELOW).sum() < clear.sum())

    def truth(self, annotations: Annotations, model: ModelSpec) -> Detections | None:
        rows = annotations.rows()
        return None if rows is None else comparing.labelled(rows, annotations.size, model.output)

    def accuracy(self, results: Sequence[Detections], truths: Sequence[Detections]) -> float:
        certain = [replace(found, scores=np.ones(len(found), np.float32)) for found in results]
        return self.agreement(certain, truths)

    def from_plain(self, plain: dict[str, Any]) -> Detections:
        return detections_from_plain(plain["predictions"])


def _pass(
    scores: NDArray[Any],
    classes: NDArray[Any],
    labels: tuple[str, ...],
    settings: VisionSettings,
    usual: float | None = None,
) -> NDArray[np.bool_]:
    """Says for each score whether it reaches the threshold of its class, or else the usual one."""
    least = np.full(len(scores), settings.threshold if usual is None else usual, np.float32)
    for label, threshold in settings.thresholds.items():
        if threshold is not None:
            least[np.isin(classes, indices_of(labels, label))] = threshold
    return np.asarray(scores >= least)
