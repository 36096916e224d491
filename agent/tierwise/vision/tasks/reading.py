"""What is known of a model before it is understood, and the ways to interpret it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec, Tensors


class Trial(NamedTuple):
    """The outputs for a picture, and for that moved by `shift`, in shares of its sides."""

    picture: NDArray[np.uint8]
    outputs: Tensors
    moved_outputs: Tensors
    shift: tuple[float, float]


@dataclass(frozen=True)
class Evidence:
    """`last_operators` made each output, reshapes aside. `config` is the config.json beside the
    model, and `metadata` what its exporter wrote into it."""

    size: tuple[int, int]
    trials: Sequence[Trial]
    last_operators: Mapping[str, str] = field(default_factory=dict)
    metadata: Mapping[str, str] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    label_count: int = 0

    @property
    def runs(self) -> list[Tensors]:
        return [outputs for t in self.trials for outputs in (t.outputs, t.moved_outputs)]

    @property
    def shapes(self) -> dict[str, tuple[int, ...]]:
        """Of the fullest run, since a model that does its own NMS may give no rows at all."""
        fullest = max(self.runs, key=lambda outputs: sum(t.size for t in outputs.values()))
        return {name: tensor.shape for name, tensor in fullest.items()}

    def values(self, name: str) -> NDArray[Any]:
        """One output of every run, joined along its first axis."""
        return np.concatenate([np.atleast_1d(outputs[name]) for outputs in self.runs])

    def main_output(self, *preferred: str) -> str:
        return next((name for name in preferred if name in self.shapes), next(iter(self.shapes)))

    @property
    def ultralytics_task(self) -> str:
        return self.metadata.get("task", "") if "imgsz" in self.metadata else ""

    @property
    def architecture(self) -> str:
        return str(next(iter(self.config.get("architectures") or ()), ""))


@dataclass(frozen=True)
class Reading:
    """One way to interpret a model. `about` says what sets it apart from the others."""

    name: str
    about: str
    output: dict[str, Any]
    # What names this reading outright, such as the exporter's metadata.
    declared_by: str = ""
    # Why the task itself may be the wrong one. It is moot once the user has named the task.
    caveat: str = ""
    # What it takes for granted, and no value could show. Only the user can choose such a reading.
    unproven: str = ""
    # What its family is trained with, as keys of [model.input], and served with, as of [config].
    input: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    # By key of `output`, the other values that the evidence does not rule out.
    assumed: Mapping[str, str] = field(default_factory=dict)

    @property
    def spec(self) -> OutputSpec:
        return OutputSpec(**self.output)


class Verdict(NamedTuple):
    """An objection rules a reading out. A doubt only puts it behind those that have none.
    `moves` counts the trials in which what it finds moved with the picture."""

    objection: str = ""
    doubt: str = ""
    moves: int = 0


# Pixels from 0 to 1, from -1 to 1, and as they are.
UNIT_RANGE = {"scale": 1 / 255, "mean": [0.0], "std": [1.0]}
SIGNED_RANGE = {"scale": 1 / 255, "mean": [0.5], "std": [0.5]}
BYTE_RANGE = {"scale": 1.0, "mean": [0.0], "std": [1.0]}
# fp16 and int8 round a probability a little past its ends.
SLACK = 0.02


def are_probabilities(values: NDArray[Any]) -> bool:
    return bool(values.min(initial=0) >= -SLACK and values.max(initial=0) <= 1 + SLACK)


def sum_to_one(values: NDArray[Any], axis: int = -1) -> bool:
    is_whole = np.abs(values.sum(axis, dtype=np.float64) - 1) < 2.5 * SLACK
    return values.shape[axis] > 1 and are_probabilities(values) and bool(is_whole.all())


def is_vector(shape: tuple[int, ...]) -> bool:
    return sum(side != 1 for side in shape) <= 1


def has_unit_length(rows: NDArray[Any]) -> bool:
    is_unit = np.abs(np.linalg.norm(rows, axis=1) - 1) < SLACK / 4
    return bool(is_unit.all()) and not are_probabilities(rows)
