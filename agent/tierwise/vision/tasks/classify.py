"""The `classify` task."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.tasks.sketch import sketch

TINY = 1e-30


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


def label_of(labels: tuple[str, ...], index: int) -> str:
    return labels[index] if index < len(labels) else str(index)


def indices_of(labels: tuple[str, ...], label: str) -> list[int]:
    """Labels can repeat. Without labels, a class goes by its number."""
    if not labels:
        return [int(label)] if label.isdecimal() else []
    return [index for index, name in enumerate(labels) if name == label]


def activate(values: NDArray[Any], activation: str, axis: int = -1) -> NDArray[np.float32]:
    values = values.astype(np.float32, copy=False)
    if activation == "softmax":
        values = np.exp(values - values.max(axis, keepdims=True))
        values /= values.sum(axis, keepdims=True)
    elif activation == "sigmoid":
        values = 0.5 + 0.5 * np.tanh(values / 2)  # exp() would overflow
    return values


def decode(
    outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
) -> Classification:
    scores = activate(outputs[model.output.name].ravel(), model.output.activation)
    return Classification(scores, np.argsort(-scores)[: settings.top_k], model.labels)


def signature(outputs: Tensors, model: ModelSpec, size: tuple[int, int]) -> NDArray[np.float64]:
    values = outputs[model.output.name].ravel().astype(np.float64)
    if model.output.activation == "none":
        # Confident probabilities all look alike; their logarithms do not.
        values = np.log(np.maximum(values, 1e-6))
    elif model.output.activation == "softmax":
        values -= values.mean()  # softmax ignores a common offset
    return sketch(values)


def agreement(results: Sequence[Classification], best: Sequence[Classification]) -> float:
    """Half for picking the class that `best` picks, and half for ordering all classes alike.

    Picks count by the probability that `best` gave them, so a flip between two toss-ups costs
    little. The order keeps a handful of easy pictures from making every variant look perfect.
    """
    ours, theirs = _distributions(results), _distributions(best)
    picked = np.take_along_axis(theirs, ours.argmax(1, keepdims=True), 1)
    same_pick = picked.sum() / max(theirs.max(1).sum(), TINY)
    logs = [np.log(np.maximum(scores, TINY)) for scores in (ours, theirs)]
    a, b = (values - values.mean(1, keepdims=True) for values in logs)
    lengths = np.linalg.norm(a, axis=1) * np.linalg.norm(b, axis=1)
    same_order = np.clip((a * b).sum(1) / np.maximum(lengths, TINY), 0, 1).mean()
    return float(same_pick + same_order) / 2


def _distributions(results: Sequence[Classification]) -> NDArray[np.float64]:
    scores = np.array([result.scores for result in results], np.float64)
    return np.hstack([scores, 1 - scores]) if scores.shape[1] == 1 else scores
