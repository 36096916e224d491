"""The `classify` task."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.tasks.scores import activate, indices_of, label_of
from tierwise.vision.tasks.sketch import sketch
from tierwise.vision.tasks.task import LOST_BELOW, Annotations, Task

TINY = 1e-30
# A class with a lower score is a guess, which a variant may change.
CLEAR_SCORE = 0.5


@dataclass(frozen=True)
class Classification:
    """`scores` holds every class's probability; `top` the best classes' indices, best first."""

    scores: NDArray[np.float32]
    top: NDArray[np.intp]
    labels: tuple[str, ...]

    @property
    def label(self) -> str:
        return label_of(self.labels, int(self.top[0]))

    @property
    def score(self) -> float:
        return float(self.scores[self.top[0]])

    def score_of(self, label: str) -> float:
        known = [index for index in indices_of(self.labels, label) if index < len(self.scores)]
        return float(self.scores[known].max(initial=0))

    def to_plain(self) -> dict[str, Any]:
        predictions = [
            {"index": i, "label": label_of(self.labels, i), "score": float(self.scores[i])}
            for i in self.top.tolist()
        ]
        return {"task": "classify", "predictions": predictions}


class Classify(Task[Classification]):
    name = "classify"
    result_type = Classification
    sees_the_whole_frame = False

    def class_count(self, outputs: Tensors, output: OutputSpec, size: tuple[int, int]) -> int:
        return outputs[output.name].size

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> Classification:
        scores = activate(outputs[model.output.name].ravel(), model.output.activation)
        return Classification(scores, np.argsort(-scores)[: settings.top_k], model.labels)

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        values = outputs[model.output.name].ravel().astype(np.float64)
        if model.output.activation == "none":
            # Confident probabilities are all near 0 or 1, so pictures would look alike. Their
            # logarithms still differ.
            values = np.log(np.maximum(values, 1e-6))
        elif model.output.activation == "softmax":
            values -= values.mean()  # softmax ignores a common offset
        return sketch(values)

    def agreement(self, results: Sequence[Classification], best: Sequence[Classification]) -> float:
        """Half of the score is for picking the same class as `best`, and half is for putting all
        the classes in the same order.

        A pick counts by the probability that `best` gave it, so swapping two near-equal classes
        costs little. Without the second half, a few easy pictures would make every variant look
        perfect.
        """
        ours, theirs = _distributions(results), _distributions(best)
        picked = np.take_along_axis(theirs, ours.argmax(1, keepdims=True), 1)
        same_pick = picked.sum() / max(theirs.max(1).sum(), TINY)
        logs = [np.log(np.maximum(scores, TINY)) for scores in (ours, theirs)]
        a, b = (values - values.mean(1, keepdims=True) for values in logs)
        lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
        same_order = np.clip((a * b).sum(1) / np.maximum(lengths, TINY), 0, 1).mean()
        return float(same_pick + same_order) / 2

    def loses_subject(
        self, result: Classification, source: Classification, settings: VisionSettings
    ) -> bool:
        ours, theirs = _distributions([result, source])
        best = theirs.max()
        return bool(best >= CLEAR_SCORE and theirs[ours.argmax()] < LOST_BELOW * best)

    def truth(self, annotations: Annotations, model: ModelSpec) -> list[int] | None:
        # Without a label file, a folder named 2024 is more likely a year than a class number.
        return (indices_of(model.labels, annotations.folder_name) or None) if model.labels else None

    def accuracy(self, results: Sequence[Classification], truths: Sequence[list[int]]) -> float:
        return fmean(r.top[0] in truth for r, truth in zip(results, truths, strict=True))

    def from_plain(self, plain: dict[str, Any]) -> Classification:
        top = np.array([found["index"] for found in plain["predictions"]], np.intp)
        scores = np.array([found["score"] for found in plain["predictions"]], np.float32)
        return Classification(scores[np.argsort(top)], top, ())


def _distributions(results: Sequence[Classification]) -> NDArray[np.float64]:
    scores = np.array([result.scores for result in results], np.float64)
    return np.hstack([scores, 1 - scores]) if scores.shape[1] == 1 else scores
