"""What a model's input and output mean."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Annotated, Any, Literal

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec
from tierwise.formats.model_state import StateSpec
from tierwise.formats.schema import Between, Count, Share

Tensors = dict[str, NDArray[Any]]
# The keys of `OutputSpec` that may name an output, beside those that a layout needs.
OPTIONAL_TENSORS = ("scores", "classes", "count", "prototypes", "heatmaps", "world", "mask")
LANDMARK_LAYOUTS = ("landmarks", "heatmaps")
Number = Annotated[int, Between(0)]


@dataclass(frozen=True)
class Part:
    """An output with finer values for some keypoints, or with keypoints of its own. If it has only
    their x and y, they take the mean z of the keypoints in `z_from`."""

    name: str
    points: tuple[Number, ...]
    z_from: tuple[Number, ...] = ()

    @cached_property
    def indices(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        return np.array(self.points, np.intp), np.array(self.z_from, np.intp)


@dataclass(frozen=True)
class Head:
    """The outputs that have a row for each cell of one grid. A cell is `stride` pixels wide."""

    stride: Count
    scores: str
    boxes: str
    objectness: str = ""
    keypoints: str = ""


@dataclass(frozen=True)
class OutputSpec:
    """How to read the output tensors. docs/project.md says which keys each layout uses."""

    name: str = ""
    activation: Literal["softmax", "sigmoid", "none"] = "softmax"
    layout: str | None = None
    boxes: str = ""
    scores: str = ""
    classes: str = ""
    count: str = ""
    box_format: Literal["xyxy", "yxyx", "cxcywh", "cycxhw"] = "xyxy"
    # With "boxes", the keypoints are in pixels.
    normalized: bool | Literal["boxes"] = False
    order: tuple[Literal["box", "score", "class", "skip"], ...] = ("box", "score", "class")
    background: Literal["none", "first", "last"] = "none"
    nms: Literal["none", "hard", "weighted"] | None = None

    strides: tuple[Count, ...] = (8, 16, 32)
    anchors_per_cell: tuple[Count, ...] = ()
    anchor_sizes: tuple[tuple[float, ...], ...] = ()
    variances: tuple[float, ...] = (0.1, 0.2)

    heads: tuple[Head, ...] = ()
    box_coding: Literal["offsets", "distances", "distributions"] = "distances"
    # The length of each side's distribution.
    bins: Count = 8
    # Where in its cell a row's values are measured from: 0 is the corner, and 0.5 the centre.
    cell_offset: Annotated[float, Between(0, 1)] = 0

    keypoints: Annotated[int, Between(0)] = 0
    keypoint_values: tuple[Literal["x", "y", "z", "score", "logit", "skip"], ...] = (
        "x",
        "y",
        "score",
    )
    keypoint_names: tuple[str, ...] = ()
    # The factor that brings the model's z to the scale of its x.
    z_scale: float = 1
    # The name of an output with logits as (1, height, width, points). Each keypoint is moved to the
    # nearby peak of its heatmap.
    heatmaps: str = ""
    # The name of an output with each keypoint's x, y and z in metres.
    world: str = ""
    # The name of an output with the logits of the subject's matte.
    mask: str = ""
    parts: tuple[Part, ...] = ()
    oriented: bool = False
    # For "regions": the probability from which a pixel belongs to one, and how much its box grows.
    pixel_threshold: Share = 0.3
    grow: Annotated[float, Between(0, 10)] = 0
    # For text: where the class that parts two characters is.
    blank: Literal["first", "last"] = "first"
    prototypes: str = ""
    prototype_layout: Literal["NCHW", "NHWC"] = "NCHW"

    def __post_init__(self) -> None:
        if self.layout == "regions":
            object.__setattr__(self, "oriented", True)
        if sorted(part for part in self.order if part != "skip") != ["box", "class", "score"]:
            raise ValueError('order must name "box", "score" and "class" once each.')
        if not {"x", "y"} <= set(self.keypoint_values):
            raise ValueError('keypoint_values must name "x" and "y".')
        if len(self.keypoint_names) not in (0, self.keypoints):
            problem = f"there are {len(self.keypoint_names)} keypoint_names"
            raise ValueError(f"{problem} for {self.keypoints} keypoints. Give one for each.")
        if (self.world or self.mask or self.parts) and self.layout != "landmarks":
            raise ValueError('world, mask and parts need layout = "landmarks".')
        if self.heads and self.layout != "heads":
            raise ValueError('heads need layout = "heads".')
        if self.layout == "heads" and self.activation == "softmax":
            raise ValueError('layout = "heads" needs an activation of "none" or "sigmoid".')
        for part in self.parts:
            if max((*part.points, *part.z_from), default=0) >= self.keypoints:
                problem = f"the part {part.name} names a keypoint that does not exist"
                raise ValueError(f"{problem}. Give numbers from 0 to {self.keypoints - 1}.")
            if self.keypoint_values[: 2 + bool(part.z_from)] not in (("x", "y"), ("x", "y", "z")):
                raise ValueError('parts need keypoint_values to begin with "x", "y" and any "z".')
        if not self.strides or len(self.anchors_per_cell) not in (0, len(self.strides)):
            raise ValueError("give strides, and one number in anchors_per_cell for each of them.")
        if self.anchor_sizes and list(map(len, self.anchor_sizes)) != [2] * sum(
            self.anchors_per_cell
        ):
            raise ValueError("anchor_sizes needs one [width, height] for each of anchors_per_cell.")
        if len(self.variances) != 2:
            raise ValueError("variances needs two numbers: for the centre, and for the size.")

    def tensor_names(self, keys: Iterable[str]) -> dict[str, str]:
        """The outputs that these keys name, and those of the parts and heads, by their keys."""
        parts = {f"parts[{place}].name": part.name for place, part in enumerate(self.parts)}
        heads = {
            f"heads[{place}].{key}": name
            for place, head in enumerate(self.heads)
            for key in ("scores", "boxes", "objectness", "keypoints")
            if (name := getattr(head, key)) or key in ("scores", "boxes")
        }
        return {key: getattr(self, key) for key in keys} | parts | heads

    @cached_property
    def points_before_parts(self) -> int:
        """How many keypoints the main output must give."""
        in_parts = {point for part in self.parts for point in part.points}
        return max(set(range(self.keypoints)) - in_parts, default=-1) + 1


@dataclass(frozen=True)
class ModelSpec:
    task: str
    input: InputSpec
    output: OutputSpec
    labels: tuple[str, ...] = ()
    state: tuple[StateSpec, ...] = ()

    @cached_property
    def space(self) -> int | None:
        """The class of the space, among the characters of a text model."""
        return self.labels.index(" ") if " " in self.labels else None

    def first_state(self, width: int, height: int) -> Tensors:
        return {spec.input: spec.first_value(width, height) for spec in self.state}

    def without_state(self, outputs: Tensors) -> Tensors:
        """Drops the outputs that are only state. An output stays if [model.output] names it, and
        all stay if there would otherwise be none."""
        if not self.state:
            return outputs
        named = set(self.output.tensor_names(("name", "boxes", *OPTIONAL_TENSORS)).values())
        hidden = {spec.output for spec in self.state} - named
        return {name: tensor for name, tensor in outputs.items() if name not in hidden} or outputs
