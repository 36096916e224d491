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
from tierwise.vision.tasks.task import Task


@dataclass(frozen=True)
class Embedding:
    """`vector` has length 1. `space` names the variant and the weights that made it, because other
    variants give different vectors for the same picture."""

    vector: NDArray[np.float32]
    space: str = ""

    def similarity(self, other: "Embedding") -> float:
        """The cosine, from -1 to 1."""
        if self.space != other.space:
            raise ValueError(
                f'Embeddings of "{self.space}" and "{other.space}" cannot be compared. '
                "Start afresh when `space` changes, or set `variant` in the config."
            )
        return float(self.vector @ other.vector)

    def to_plain(self) -> dict[str, Any]:
        return {"task": "embed", "embedding": self.vector, "embeddingSpace": self.space}


class Embed(Task[Embedding]):
    name = "embed"
    result_type = Embedding
    layouts = ("NCHW", "NHWC")
    sees_the_whole_frame = False
    may_shrink = False  # a page compares embeddings from before and after a change of plan

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> Embedding:
        vector = _pooled(outputs, model)
        return Embedding(vector / np.float32(max(float(np.linalg.norm(vector)), 1e-12)))

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        return sketch(_pooled(outputs, model))

    def agreement(self, results: Sequence[Embedding], best: Sequence[Embedding]) -> float:
        return fmean(max(0, float(a.vector @ b.vector)) for a, b in zip(results, best, strict=True))

    def from_plain(self, plain: dict[str, Any]) -> Embedding:
        return Embedding(np.array(plain["embedding"]))


def _pooled(outputs: Tensors, model: ModelSpec) -> NDArray[np.float32]:
    """One vector from the output: a transformer's first token, or a feature map's mean. Its length
    then does not depend on the input size."""
    output = outputs[model.output.name]
    if output.ndim == 3:
        output = output[0, 0]
    elif output.ndim == 4:
        output = output.mean((1, 2) if model.output.layout == "NHWC" else (2, 3))
    return np.asarray(output, np.float32).ravel()
