"""What a model's input and output mean."""

from dataclasses import dataclass
from typing import Any, Literal

from numpy.typing import NDArray

from tierwise.formats.model_input import InputSpec

Tensors = dict[str, NDArray[Any]]


@dataclass(frozen=True)
class OutputSpec:
    """How to read the output tensors."""

    name: str = ""
    activation: Literal["softmax", "sigmoid", "none"] = "softmax"
    layout: str | None = None
    boxes: str = ""
    scores: str = ""
    classes: str = ""
    box_format: Literal["xyxy", "yxyx", "cxcywh"] = "xyxy"
    normalized: bool = False


@dataclass(frozen=True)
class ModelSpec:
    task: str
    input: InputSpec
    output: OutputSpec
    labels: tuple[str, ...] = ()
