"""What a model's input and output mean."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec
from tierwise.formats.model_state import StateSpec
from tierwise.formats.schema import Between, Count

Tensors = dict[str, NDArray[Any]]
# The keys of `OutputSpec` that may name an output, beside those that a layout needs.
OPTIONAL_TENSORS = ("scores", "classes", "count", "prototypes", "heatmaps", "world")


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
    oriented: bool = False
    prototypes: str = ""
    prototype_layout: Literal["NCHW", "NHWC"] = "NCHW"

    def __post_init__(self) -> None:
        if sorted(part for part in self.order if part != "skip") != ["box", "class", "score"]:
            raise ValueError('order must name "box", "score" and "class" once each.')
        if not {"x", "y"} <= set(self.keypoint_values):
            raise ValueError('keypoint_values must name "x" and "y".')
        if len(self.keypoint_names) not in (0, self.keypoints):
            problem = f"there are {len(self.keypoint_names)} keypoint_names"
            raise ValueError(f"{problem} for {self.keypoints} keypoints. Give one for each.")
        if self.world and self.layout != "landmarks":
            raise ValueError('world needs layout = "landmarks".')
        if not self.strides or len(self.anchors_per_cell) not in (0, len(self.strides)):
            raise ValueError("give strides, and one number in anchors_per_cell for each of them.")
        if self.anchor_sizes and list(map(len, self.anchor_sizes)) != [2] * sum(
            self.anchors_per_cell
        ):
            raise ValueError("anchor_sizes needs one [width, height] for each of anchors_per_cell.")
        if len(self.variances) != 2:
            raise ValueError("variances needs two numbers: for the centre, and for the size.")


@dataclass(frozen=True)
class ModelSpec:
    task: str
    input: InputSpec
    output: OutputSpec
    labels: tuple[str, ...] = ()
    state: tuple[StateSpec, ...] = ()

    def first_state(self, width: int, height: int) -> Tensors:
        return {spec.input: spec.first_value(width, height) for spec in self.state}

    def without_state(self, outputs: Tensors) -> Tensors:
        """Drops the outputs that are only state. An output stays if [model.output] names it, and
        all stay if there would otherwise be none."""
        if not self.state:
            return outputs
        named = {getattr(self.output, key) for key in ("name", "boxes", *OPTIONAL_TENSORS)}
        hidden = {spec.output for spec in self.state} - named
        return {name: tensor for name, tensor in outputs.items() if name not in hidden} or outputs
