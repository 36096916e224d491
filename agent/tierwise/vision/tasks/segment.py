"""The `segment` task: class masks and mattes."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.formats.reduction import REDUCED_MASK, ArgMax, Reduction, ToBytes
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.input.warp import composed, inverse
from tierwise.vision.tasks.scores import activate, indices_of, label_of
from tierwise.vision.tasks.sketch import sketch
from tierwise.vision.tasks.task import LOST_BELOW, Annotations, Task

# Masks of different sizes are compared on a grid of this many points a side.
GRID = 64
# A class that covers less than this share of the picture is a speck, and no subject.
SMALLEST_SUBJECT = 0.01


@dataclass(frozen=True)
class Mask:
    """`data` holds class indices, or a matte from 0 to 255, at the model's resolution.
    `to_frame` is the 2 by 3 matrix from its pixels to the frame's."""

    kind: Literal["classes", "matte"]
    data: NDArray[np.uint8] | NDArray[np.uint16]
    to_frame: NDArray[np.float64]
    labels: tuple[str, ...] = ()
    # For `background()`: the model's matte of a crop around all that this matte shows.
    close_up: "Mask | None" = None

    def score_of(self, label: str) -> float:
        """The share of the mask's area that has this label. For a matte, it is the share that is
        foreground, whatever the label."""
        if self.kind == "matte":
            return float(self.data.mean()) / 255
        return float(np.isin(self.data, indices_of(self.labels, label)).mean())

    def to_plain(self) -> dict[str, Any]:
        predictions = self._classes_by_area() if self.kind == "classes" else []
        return {"task": "segment", "mask": plain_mask(self), "predictions": predictions}

    def transformed(self, matrix: NDArray[Any]) -> "Mask":
        return replace(self, to_frame=composed(matrix, self.to_frame))

    def at(self, points: NDArray[np.float64], outside: int | None = None) -> NDArray[Any]:
        """The mask's values at (x, y) points of the frame. A point beyond the mask gets `outside`
        if that is given, and otherwise the nearest value."""
        own = (points - self.to_frame[:, 2]) @ inverse(self.to_frame)[:, :2].T
        sides = np.array(self.data.shape[::-1])
        x, y = np.moveaxis(np.clip(own, 0, sides - 1).astype(np.intp), -1, 0)
        if outside is None:
            return np.asarray(self.data[y, x])
        return np.where(((own >= 0) & (own < sides)).all(-1), self.data[y, x], outside)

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

    def class_count(
        self, outputs: Tensors, output: OutputSpec, size: tuple[int, int]
    ) -> int | None:
        shape, axis = outputs[output.name].shape, {"NCHW": 1, "NHWC": -1}.get(str(output.layout))
        return shape[axis] if axis and len(shape) > 1 else None

    def reduction(self, model: ModelSpec, settings: VisionSettings) -> Reduction | None:
        name, layout = model.output.name, model.output.layout
        if layout == "matte":
            are_logits = model.output.activation == "sigmoid"
            return ToBytes(kind="bytes", output=name, result=REDUCED_MASK, areLogits=are_logits)
        if layout == "indices":
            return None
        is_last = layout == "NHWC"
        return ArgMax(kind="argmax", output=name, result=REDUCED_MASK, isChannelsLast=is_last)

    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> Mask:
        name, layout = model.output.name, model.output.layout
        if layout == "matte":
            data = matte_bytes(outputs, name, model.output.activation)
        elif REDUCED_MASK in outputs:
            data = outputs[REDUCED_MASK]
        else:
            output = outputs[name]
            data = (
                plane_of(output) if layout == "indices" else output[0].argmax(-(layout == "NHWC"))
            )
        height, width = data.shape
        to_frame = view.to_frame / (width, height, 1)
        if layout == "matte":
            _clear_beyond_region(data, to_frame, view)
            return Mask("matte", data, to_frame, model.labels)
        compact = data.astype(np.uint8) if data.max() < 256 else data.astype(np.uint16)
        return Mask("classes", compact, to_frame, model.labels)

    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        output = outputs[model.output.name]
        if model.output.layout != "indices":
            return sketch(output)
        # Rounding can flip single pixels on a border, so this counts each class's pixels in four
        # bands of the mask instead.
        bands = np.array_split(plane_of(output).astype(np.intp) % 16, 4)
        return np.concatenate([np.bincount(b.ravel(), minlength=16) for b in bands]) / output.size

    def agreement(self, results: Sequence[Mask], best: Sequence[Mask]) -> float:
        """Mean IoU over the classes that occur; for a matte, the IoU of its coverage."""
        a, b = np.hstack([_on_one_grid(*pair) for pair in zip(results, best, strict=True)])
        if best[0].kind == "matte":
            return float((np.minimum(a, b).sum() + 1) / (np.maximum(a, b).sum() + 1))
        return float(np.mean([_class_iou(a, b, index) for index in np.unique(b)]))

    def finds_something(self, result: Mask, settings: VisionSettings) -> bool:
        if result.kind == "matte":
            return bool(result.data.min() < 128 <= result.data.max())
        return bool(result.data.min() != result.data.max())

    def loses_subject(self, result: Mask, source: Mask, settings: VisionSettings) -> bool:
        """Judges by IoU, so a subject that has run into its surroundings is lost too."""
        ours, theirs = _on_one_grid(result, source) // (128 if source.kind == "matte" else 1)
        subjects = np.flatnonzero(np.bincount(theirs) >= SMALLEST_SUBJECT * theirs.size).tolist()
        return any(_class_iou(ours, theirs, index) < LOST_BELOW for index in subjects)

    def truth(self, annotations: Annotations, model: ModelSpec) -> Mask | None:
        if (data := annotations.mask()) is None:
            return None
        return Mask("matte" if model.output.layout == "matte" else "classes", data, np.eye(2, 3))

    def from_plain(self, plain: dict[str, Any]) -> Mask:
        return mask_from_plain(plain["mask"])


def matte_bytes(outputs: Tensors, name: str, activation: str) -> NDArray[Any]:
    """A matte from 0 to 255. The runtime may have made it already."""
    if REDUCED_MASK in outputs:
        return plane_of(outputs[REDUCED_MASK])
    data = activate(plane_of(outputs[name]), activation) * 255
    data += 0.5
    return np.clip(data, 0, 255, out=data).astype(np.uint8)


def plain_mask(mask: Mask) -> dict[str, Any]:
    height, width = mask.data.shape
    transform = mask.to_frame.T.ravel().tolist()
    return {
        "kind": mask.kind,
        "data": mask.data,
        "width": width,
        "height": height,
        "transform": transform,
        **({"closeUp": plain_mask(mask.close_up)} if mask.close_up else {}),
    }


def mask_from_plain(plain: dict[str, Any]) -> Mask:
    data = np.reshape(plain["data"], (plain["height"], plain["width"]))
    return Mask(plain["kind"], data, np.reshape(plain["transform"], (3, 2)).T)


def _on_one_grid(ours: Mask, theirs: Mask) -> NDArray[Any]:
    """The two masks' values at the same points of the frame, as two rows."""
    steps = (np.arange(GRID) + 0.5) / GRID
    grid = np.stack([*np.meshgrid(steps, steps)], -1).reshape(-1, 2)
    points = grid * theirs.data.shape[::-1] @ theirs.to_frame[:, :2].T + theirs.to_frame[:, 2]
    return np.stack([ours.at(points), theirs.at(points)])


def _class_iou(ours: NDArray[Any], theirs: NDArray[Any], index: int) -> float:
    a, b = ours == index, theirs == index
    return float((a & b).sum() / (a | b).sum())


def _clear_beyond_region(matte: NDArray[Any], to_frame: NDArray[np.float64], view: View) -> None:
    """Sets the matte to 0 outside `camera.region`. A letterbox's padding maps to parts of the frame
    that the model did not see, so the values there mean nothing."""
    if tuple(view.camera.region) == (0, 0, 1, 1):
        return
    rows, columns = np.indices(matte.shape) + 0.5
    centres = np.stack([columns, rows], -1) @ to_frame[:, :2].T + to_frame[:, 2]
    shares = centres / (view.frame.width, view.frame.height)
    corner, extent = np.reshape(view.camera.region, (2, 2))
    matte[((shares < corner) | (shares > corner + extent)).any(-1)] = 0


def plane_of(output: NDArray[Any]) -> NDArray[Any]:
    """Reshapes a one-channel output of any layout to (height, width)."""
    is_channels_last = output.ndim == 4 and output.shape[-1] == 1
    return output.reshape(output.shape[1:3] if is_channels_last else output.shape[-2:])
