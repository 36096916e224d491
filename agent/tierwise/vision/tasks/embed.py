"""The `embed` task."""

from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.tasks.sketch import sketch


@dataclass(frozen=True)
class Embedding:
    """`vector` has length 1, so the dot product of two is their cosine."""

    vector: NDArray[np.float32]

    def to_plain(self) -> dict[str, Any]:
        return {"task": "embed", "embedding": self.vector}


def decode(outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings) -> Embedding:
    vector = _pooled(outputs, model)
    return Embedding(vector / np.float32(max(float(np.linalg.norm(vector)), 1e-12)))


def signature(outputs: Tensors, model: ModelSpec, size: tuple[int, int]) -> NDArray[np.float64]:
    return sketch(_pooled(outputs, model))


def agreement(results: Sequence[Embedding], best: Sequence[Embedding]) -> float:
    return fmean(max(0, float(a.vector @ b.vector)) for a, b in zip(results, best, strict=True))


def _pooled(outputs: Tensors, model: ModelSpec) -> NDArray[np.float32]:
    """A transformer's first token, or a feature map's mean: neither depends on the input size."""
    output = outputs[model.output.name]
    if output.ndim == 3:
        output = output[0, 0]
    elif output.ndim == 4:
        output = output.mean((1, 2) if model.output.layout == "NHWC" else (2, 3))
    return np.asarray(output, np.float32).ravel()
