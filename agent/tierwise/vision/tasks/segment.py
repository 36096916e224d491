"""The `segment` task: class masks and mattes."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.tasks.reading import READ, Evidence, Fit, Reading
from tierwise.vision.tasks.scores import activate, indices_of, label_of
from tierwise.vision.tasks.sketch import sketch
from tierwise.vision.tasks.task import Annotations, Task

# Masks of different sizes are compared on a grid of this many points a side.
GRID = 64


@dataclass(frozen=True)
class Mask:
    """`data` holds class indices, or a matte from 0 to 255, at the model's resolution.
    `to_frame` is the 2 by 3 matrix from its pixels to the frame's."""

    kind: Literal["classes", "matte"]
    data: NDArray[np.uint8] | NDArray[np.uint16]
    to_frame: NDArray[np.float64]
    labels: tuple[str, ...] = ()

    def score_of(self, label: str) -> float:
        """The share of the mask that has this label. A matte has only its foreground."""
        if self.kind == "matte":
            return float(self.data.mean()) / 255
        return float(np.isin(self.data, indices_of(self.labels, label)).mean())

    def to_plain(self) -> dict[str, Any]:
        height, width = self.data.shape
        transform = self.to_frame.T.ravel().tolist()
        mask = {"kind": self.kind, "data": self.data, "width": width, "height": height}
        return {
            "task": "segment",
            "mask": {**mask, "transform": transform},
            "predictions": self._classes_by_area() if self.kind == "classes" else [],
        }

    def at(self, points: NDArray[np.float64]) -> NDArray[Any]:
        """The values under (x, y) points of the frame."""
        own = (points - self.to_frame[:, 2]) @ np.linalg.inv(self.to_frame[:, :2]).T
        x, y = np.clip(own, 0, np.array(self.data.shape[::-1]) - 1).astype(np.intp).T
        return np.asarray(self.data[y, x])

    def _classes_by_area(self) -> list[dict[str, Any]]:
        shares = np.bincount(self.data.ravel()) / self.data.size
        return [
            {"index": index, "label": label_of(self.labels, index), "score": float(shares[index])}
            for index in np.argsort(-shares)[: np.count_nonzero(shares)].tolist()
        ]


class Segment(Task[Mask]):
    name = "segment"
    result_type = Mask
    layouts = ("NCHW", "NHWC", "indices", "matte")
    needs_a_layout = True
    usual_size = (256, 256)

    def read(self, evidence: Evidence) -> Reading:
        name, name_note = evidence.main_output("logits")
        tensor, labels = evidence.outputs[name], evidence.label_count
        values, note = {"name": (name, name_note)}, f"assumed from the shape {list(tensor.shape)}"
        if is_whole := tensor.dtype.kind in "iu":
            values["layout"] = "indices", READ
        elif tensor.ndim != 4 or 1 in (tensor.shape[1], tensor.shape[3]):
            is_alpha = tensor.min(initial=0) >= 0 and tensor.max(initial=0) <= 1
            values["layout"] = "matte", note
            values["activation"] = "none" if is_alpha else "sigmoid", "assumed from a trial run"
        else:
            _, first, _, last = tensor.shape
            is_last = last == labels != first if labels else last < first == tensor.shape[2]
            values["layout"] = "NHWC" if is_last else "NCHW", note
        fits = len(evidence.outputs) == 1 and (tensor.ndim == 4 or (tensor.ndim == 3 and is_whole))
        return Reading(Fit.SHAPE if fits else Fit.NONE, values)

    def class_count(self, outputs: Tensors, output: OutputSpec) -> int | None:
        shape, axis = outputs[output.name].shape, {"NCHW": 1, "NHWC": -1}.get(str(output.layout))
        return shape[axis] if axis and len(shape) > 1 else None

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> Mask:
        output, layout = outputs[model.output.name], model.output.layout
        if layout == "matte":
            alpha = activate(_plane(output), model.output.activation)
            data = alpha * 255
            data += 0.5
            np.clip(data, 0, 255, out=data)
        else:
            data = _plane(output) if layout == "indices" else output[0].argmax(-(layout == "NHWC"))
        height, width = data.shape
        to_frame = view.to_frame / (width, height, 1)
        if layout == "matte":
            return Mask("matte", data.astype(np.uint8), to_frame, model.labels)
        compact = data.astype(np.uint8) if data.max() < 256 else data.astype(np.uint16)
        return Mask("classes", compact, to_frame, model.labels)

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        output = outputs[model.output.name]
        if model.output.layout != "indices":
            return sketch(output)
        # Single pixels flip on a border, so classes are counted by band instead.
        bands = np.array_split(_plane(output).astype(np.intp) % 16, 4)
        return np.concatenate([np.bincount(b.ravel(), minlength=16) for b in bands]) / output.size

    def agreement(self, results: Sequence[Mask], best: Sequence[Mask]) -> float:
        """Mean IoU over the classes that occur; for a matte, the IoU of its coverage."""
        steps = (np.arange(GRID) + 0.5) / GRID
        grid = np.stack([*np.meshgrid(steps, steps)], -1).reshape(-1, 2)
        ours, theirs = [], []
        for result, mask in zip(results, best, strict=True):
            points = grid * mask.data.shape[::-1] @ mask.to_frame[:, :2].T + mask.to_frame[:, 2]
            ours.append(result.at(points))
            theirs.append(mask.at(points))
        a, b = np.concatenate(ours), np.concatenate(theirs)
        if best[0].kind == "matte":
            return float((np.minimum(a, b).sum() + 1) / (np.maximum(a, b).sum() + 1))
        scores = [((a == c) & (b == c)).sum() / ((a == c) | (b == c)).sum() for c in np.unique(b)]
        return float(np.mean(scores))

    def finds_something(self, result: Mask) -> bool:
        if result.kind == "matte":
            return bool(result.data.min() < 128 <= result.data.max())
        return bool(result.data.min() != result.data.max())

    def truth(self, annotations: Annotations, model: ModelSpec) -> Mask | None:
        if (data := annotations.mask()) is None:
            return None
        return Mask("matte" if model.output.layout == "matte" else "classes", data, np.eye(2, 3))

    def from_plain(self, plain: dict[str, Any]) -> Mask:
        mask = plain["mask"]
        data = np.reshape(mask["data"], (mask["height"], mask["width"]))
        return Mask(mask["kind"], data, np.reshape(mask["transform"], (3, 2)).T)


def _plane(output: NDArray[Any]) -> NDArray[Any]:
    """(height, width), from any layout with one channel."""
    is_channels_last = output.ndim == 4 and output.shape[-1] == 1
    return output.reshape(output.shape[1:3] if is_channels_last else output.shape[-2:])
