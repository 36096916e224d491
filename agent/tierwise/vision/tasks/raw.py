"""The `raw` task: the model's tensors, for the user's own decoder."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.input.warp import composed
from tierwise.vision.tasks.sketch import sketch
from tierwise.vision.tasks.task import Task


@dataclass(frozen=True)
class RawOutputs:
    """`to_frame` is the 2 by 3 matrix from shares of the model's input to the frame's pixels."""

    tensors: Tensors
    to_frame: NDArray[np.float64]

    def transformed(self, matrix: NDArray[Any]) -> "RawOutputs":
        return replace(self, to_frame=composed(matrix, self.to_frame))

    def to_plain(self) -> dict[str, Any]:
        tensors = {
            name: {"type": tensor.dtype.name, "dims": tensor.shape, "data": tensor}
            for name, tensor in self.tensors.items()
        }
        return {"task": "raw", "tensors": tensors, "transform": self.to_frame.T.ravel().tolist()}


class Raw(Task[RawOutputs]):
    name = "raw"
    result_type = RawOutputs
    may_shrink = False  # its tensors must keep their shapes
    reads_every_output = True
    may_have_objects = True  # a decode hook may find some

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> RawOutputs:
        return RawOutputs(outputs, view.to_frame)

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        return sketch(np.concatenate([outputs[name].ravel() for name in sorted(outputs)]))

    def agreement(self, results: Sequence[RawOutputs], best: Sequence[RawOutputs]) -> float:
        """One minus the relative error of the worst tensor."""

        def closeness(ours: NDArray[Any], theirs: NDArray[Any]) -> float:
            if ours.shape != theirs.shape:
                raise ValueError("its outputs have other shapes than the best variant's")
            error = np.linalg.norm(ours.astype(float) - theirs) / (np.linalg.norm(theirs) + 1e-12)
            return max(0, 1 - float(error))

        return fmean(
            min(closeness(ours.tensors[name], tensor) for name, tensor in theirs.tensors.items())
            for ours, theirs in zip(results, best, strict=True)
        )

    def from_plain(self, plain: dict[str, Any]) -> RawOutputs:
        tensors = {name: np.reshape(t["data"], t["dims"]) for name, t in plain["tensors"].items()}
        return RawOutputs(tensors, np.reshape(plain["transform"], (3, 2)).T)
