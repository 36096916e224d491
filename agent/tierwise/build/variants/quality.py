"""Scores a variant's results: against the samples' labels, or else against the best variant's."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
from PIL import Image

from tierwise.build.variants.samples import MASK_SUFFIX, views
from tierwise.core.verification import require_finite
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec
from tierwise.formats.settings import VisionSettings
from tierwise.native.runtime.cpu import CpuModel
from tierwise.textfiles import read_text
from tierwise.vision.input.pillow import open_image
from tierwise.vision.pipeline import TASKS, Pipeline
from tierwise.vision.tasks.boxes import to_xyxy
from tierwise.vision.tasks.classify import indices_of
from tierwise.vision.tasks.detect import Detections
from tierwise.vision.tasks.segment import Mask

# Faint detections count too, by their score. Otherwise samples in which a detector finds nothing
# would make all of its variants look perfect.
AGREEMENT_THRESHOLD = 0.001
# Of the picture's side. Labelled boxes may reach a little past its edge.
LARGEST_SHARE = 2


class Judge:
    """The first model that it is shown is the best."""

    def __init__(self, paths: list[Path], spec: ModelSpec, settings: VisionSettings) -> None:
        self._task = spec.task
        truths = {path: _truth(path, spec) for path in paths}
        self._truths = {path: truth for path, truth in truths.items() if truth is not None}
        self._paths = list(self._truths) or paths
        self._settings = replace(VisionSettings(), settings=settings.settings)
        if not self._truths:
            self._settings = replace(self._settings, threshold=AGREEMENT_THRESHOLD)
        self._best: list[Any] = []

    @property
    def measure(self) -> str:
        if self._truths:
            return f"accuracy on {len(self._truths)} labelled images"
        return f"agreement with the best variant on {len(self._paths)} images"

    def results(self, run: CpuModel, pipeline: Pipeline) -> list[Any]:
        results = []
        for frame in map(open_image, self._paths) if self._truths else views(self._paths):
            feeds, view = pipeline.prepare(frame, self._settings)
            outputs = run(feeds)
            require_finite(outputs)
            results.append(pipeline.decode_as_declared(outputs, view, self._settings))
        self._best = self._best or results
        return results

    def agreement(self, results: Sequence[Any], others: Sequence[Any]) -> float:
        return float(TASKS[self._task].agreement(results, others))

    def quality(self, results: Sequence[Any]) -> float:
        truths = list(self._truths.values())
        if not truths:
            return self.agreement(results, self._best)
        if self._task == "classify":
            return fmean(r.top[0] in truth for r, truth in zip(results, truths, strict=True))
        if self._task == "detect":
            results = [replace(found, scores=np.ones(len(found))) for found in results]
        return self.agreement(results, truths)


def _truth(path: Path, spec: ModelSpec) -> Any:
    """A folder named after the class, a YOLO text file, or a mask, as the task has it."""
    if spec.task == "classify":
        # Without a label file, a folder called 2024 is likelier a year than a class.
        return (spec.labels and indices_of(spec.labels, path.parent.name)) or None
    if spec.task == "detect" and (boxes_file := _boxes_file(path)):
        frame, rows = open_image(path), _read_boxes(boxes_file)
        xyxy = to_xyxy(rows[:, 1:], "cxcywh") * np.array(
            [frame.width, frame.height] * 2, np.float32
        )
        return Detections(xyxy, np.ones(len(rows), np.float32), rows[:, 0].astype(np.intp))
    if spec.task == "segment" and (mask_file := path.with_suffix(MASK_SUFFIX)).is_file():
        with Image.open(mask_file) as mask:
            data = np.asarray(mask if mask.mode in ("P", "I;16") else mask.convert("L"))
        return Mask("matte" if spec.output.layout == "matte" else "classes", data, np.eye(2, 3))
    return None


def _boxes_file(image: Path) -> Path | None:
    in_labels = Path(*("labels" if part == "images" else part for part in image.parts))
    files = (path.with_suffix(".txt") for path in (image, in_labels))
    return next((file for file in files if file.is_file()), None)


def _read_boxes(path: Path) -> Any:
    rows = [line.split() for line in read_text(path).splitlines() if line.strip()]
    try:
        boxes = np.array(rows, np.float32).reshape(len(rows), 5)
    except ValueError:
        problem = f"Each line of {path} must be five numbers: class, centre x and y, width, height."
        raise TierwiseError("bad_file", problem) from None
    if (boxes[:, 1:] > LARGEST_SHARE).any():
        problem = f"{path} seems to be in pixels. Divide by the picture's width and height."
        raise TierwiseError("bad_file", problem)
    return boxes
