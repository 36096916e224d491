"""What is known of a model before it is understood, and one way to interpret it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

from tierwise.formats.model import Tensors

READ = "read from the graph"


@dataclass(frozen=True)
class Evidence:
    """`outputs` are those of a trial run, and `last_operators` are what made each of them."""

    outputs: Tensors
    last_operators: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    label_count: int = 0
    model_type: str = ""

    def main_output(self, *preferred: str) -> tuple[str, str]:
        """The name of the output to read, and a note on how it was chosen."""
        name = next((name for name in preferred if name in self.outputs), next(iter(self.outputs)))
        return name, READ if len(self.outputs) == 1 else f"assumed, of {list(self.outputs)}"


class Fit(IntEnum):
    """How well a reading suits the evidence."""

    NONE = 0
    RANK = 1
    SHAPE = 2
    VECTOR = 3
    NAMES = 4
    SEVERAL_OUTPUTS = 5


@dataclass(frozen=True)
class Reading:
    """Keys of [model.output] with a note for each, and the keys that the user has to set."""

    fit: Fit
    values: dict[str, tuple[Any, str]] = field(default_factory=dict)
    questions: dict[str, str] = field(default_factory=dict)
    # YOLOs are trained on letterboxed pictures, with no mean or deviation.
    is_yolo: bool = False
