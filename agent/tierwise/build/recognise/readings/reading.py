"""The evidence about an unknown model, and the possible ways to read its outputs."""

from ast import literal_eval
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import OutputSpec, Tensors


class Trial(NamedTuple):
    """A model's outputs for a picture, and for the same picture moved by `shift`, which is in
    shares of its sides."""

    picture: NDArray[np.uint8]
    outputs: Tensors
    moved_outputs: Tensors
    shift: tuple[float, float]


@dataclass(frozen=True)
class Evidence:
    """What is known about a model before its outputs are understood.

    `last_operators` names the operator that made each output, ignoring reshapes. `config` is the
    config.json beside the model, and `metadata` is what the exporter wrote into the model.
    """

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
        """The output shapes of the run with the most values. Other runs may mislead, because a
        model that does its own NMS can give no rows at all."""
        fullest = max(self.runs, key=lambda outputs: sum(t.size for t in outputs.values()))
        return {name: tensor.shape for name, tensor in fullest.items()}

    def values(self, name: str) -> NDArray[Any]:
        """One output of every run, joined along its first axis."""
        return np.concatenate([np.atleast_1d(outputs[name]) for outputs in self.runs])

    def main_output(self, *preferred: str) -> str:
        return next((name for name in preferred if name in self.shapes), next(iter(self.shapes)))

    def metadata_value(self, key: str) -> Any:
        """A list, table or number in the metadata, or None."""
        with suppress(ValueError, SyntaxError, RecursionError):
            return literal_eval(self.metadata.get(key, "None"))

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
    # The evidence that states this reading directly, such as the exporter's metadata.
    declared_by: str = ""
    # A reason to doubt that this is the right task. It is ignored if the user names the task.
    caveat: str = ""
    # An assumption that the model's values cannot confirm. Such a reading is used only if the user
    # chooses it.
    unproven: str = ""
    # The usual keys of [model.input] and of [config] for this family of models.
    input: Mapping[str, Any] = field(default_factory=dict)
    config: Mapping[str, Any] = field(default_factory=dict)
    labels: tuple[str, ...] = ()
    # For each key of `output` that is a guess, a note on the other values that it might have.
    assumed: Mapping[str, str] = field(default_factory=dict)

    @property
    def spec(self) -> OutputSpec:
        return OutputSpec(**self.output)


class Verdict(NamedTuple):
    """The outcome of testing a reading. An `objection` rules the reading out, while a `doubt` only
    ranks it below readings without doubts. `moves` counts the trials in which the found objects
    moved with the picture."""

    objection: str = ""
    doubt: str = ""
    moves: int = 0
    # True if the values leave the question open, rather than speak against the reading.
    is_open: bool = False


# Preprocessing that scales pixels to run from 0 to 1, from -1 to 1, and from 0 to 255.
UNIT_RANGE = {"scale": 1 / 255, "mean": [0.0], "std": [1.0]}
SIGNED_RANGE = {"scale": 1 / 255, "mean": [0.5], "std": [0.5]}
BYTE_RANGE = {"scale": 1.0, "mean": [0.0], "std": [1.0]}
# With fp16 and int8 rounding, a probability can be slightly under 0 or over 1.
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
