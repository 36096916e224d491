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
from tierwise.vision.tasks.reading import Evidence, Fit, Reading
from tierwise.vision.tasks.sketch import sketch
from tierwise.vision.tasks.task import Task

USUAL_NAMES = ("image_embeds", "embedding", "embeddings", "pooler_output", "last_hidden_state")


@dataclass(frozen=True)
class Embedding:
    """`vector` has length 1, so the dot product of two is their cosine."""

    vector: NDArray[np.float32]

    def to_plain(self) -> dict[str, Any]:
        return {"task": "embed", "embedding": self.vector}


class Embed(Task[Embedding]):
    name = "embed"
    result_type = Embedding
    layouts = ("NCHW", "NHWC")
    sees_the_whole_frame = False

    def read(self, evidence: Evidence) -> Reading:
        name, note = evidence.main_output(*USUAL_NAMES)
        values, shape = {"name": (name, note)}, evidence.outputs[name].shape
        if len(shape) == 4:
            layout = "NHWC" if _ends_in_channels(shape) else "NCHW"
            values["layout"] = layout, f"assumed from the shape {list(shape)}"
        is_named = name in USUAL_NAMES and "logits" not in evidence.outputs
        return Reading(Fit.NAMES if is_named else Fit.NONE, values)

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


def _ends_in_channels(shape: tuple[int, ...]) -> bool:
    """A feature map's two sides are more alike than either is to its number of channels."""
    first, middle, last = np.log(shape[1:])
    return bool(abs(first - middle) < abs(last - middle))


def _pooled(outputs: Tensors, model: ModelSpec) -> NDArray[np.float32]:
    """A transformer's first token, or a feature map's mean: neither depends on the input size."""
    output = outputs[model.output.name]
    if output.ndim == 3:
        output = output[0, 0]
    elif output.ndim == 4:
        output = output.mean((1, 2) if model.output.layout == "NHWC" else (2, 3))
    return np.asarray(output, np.float32).ravel()
