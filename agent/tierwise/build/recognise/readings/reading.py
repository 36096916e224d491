"""The evidence about an unknown model, and the possible ways to read its outputs."""

import json
from ast import literal_eval
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from tierwise.build.recognise.sidecars.contents import IMAGENET_MEAN, IMAGENET_STD
from tierwise.formats.model import OutputSpec, Tensors
from tierwise.formats.schema import Reader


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
    # Gives the outputs for each whole picture and for its mirror image. Few readings need them.
    mirrored: Callable[[], Sequence[tuple[Tensors, Tensors]]] = tuple
    # Gives the outputs for a picture at its own size, with these keys of [model.input]. There are
    # none if the model does not run at that size.
    shown: Callable[[Image, Mapping[str, Any]], Tensors] = lambda picture, keys: {}
    # The lists of characters in the model's file, or beside it.
    alphabets: Sequence[tuple[str, ...]] = ()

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
    # The family, if such outputs are its alone. Its maker then vouches for the keys in `input`, as
    # for a reading that is declared.
    trained_as: str = ""
    # Whether the model has answered rightly with `input`, so that no other way need be tried.
    is_input_proven: bool = False
    # The input sizes to build, if the model leaves them open.
    sizes: tuple[tuple[int, int], ...] = ()
    # The key of that name, for when the model becomes a stage.
    turns: tuple[int, ...] = ()
    # For each output that this reading does not need, what it is.
    spare: Mapping[str, str] = field(default_factory=dict)
    # For each key of `output` that is a guess, a note on the other values that it might have.
    assumed: Mapping[str, str] = field(default_factory=dict)

    def family_for(self, key: str) -> str:
        """The family that is known to be trained with this key of `input`, if there is one."""
        is_known = key in self.input and (self.trained_as or self.declared_by)
        return (self.trained_as or "its family") if is_known else ""

    @cached_property
    def spec(self) -> OutputSpec:
        return Reader("a reading").read(OutputSpec, json.loads(json.dumps(self.output)))


class Verdict(NamedTuple):
    """The outcome of testing a reading. An `objection` rules the reading out, while a `doubt` only
    ranks it below readings without doubts. `moves` counts the trials in which the found objects
    moved with the picture."""

    objection: str = ""
    doubt: str = ""
    moves: int = 0
    # True if the values leave the question open, rather than speak against the reading.
    is_open: bool = False

    @property
    def finds_nothing(self) -> bool:
        return self.doubt == FINDS_NOTHING


FINDS_NOTHING = "it finds nothing in any picture; --samples takes pictures of what it looks for"
# Preprocessing that scales pixels to run from 0 to 1, from -1 to 1, and from 0 to 255.
UNIT_RANGE = {"scale": 1 / 255, "mean": [0.0], "std": [1.0]}
SIGNED_RANGE = {"scale": 1 / 255, "mean": [0.5], "std": [0.5]}
BYTE_RANGE = {"scale": 1.0, "mean": [0.0], "std": [1.0]}
IMAGENET = {"scale": 1 / 255, "mean": IMAGENET_MEAN, "std": IMAGENET_STD}
IMAGENET_BGR = {**IMAGENET, "color": "BGR", "mean": IMAGENET_MEAN[::-1], "std": IMAGENET_STD[::-1]}
STRETCHED = {"resize": "stretch", "interpolation": "linear"}
# With fp16 and int8 rounding, a probability can be slightly under 0 or over 1.
SLACK = 0.02


def are_probabilities(values: NDArray[Any]) -> bool:
    return bool(values.min(initial=0) >= -SLACK and values.max(initial=0) <= 1 + SLACK)


def sum_to_one(values: NDArray[Any], axis: int = -1) -> bool:
    is_whole = np.abs(values.sum(axis, dtype=np.float64) - 1) < 2.5 * SLACK
    return values.shape[axis] > 1 and are_probabilities(values) and bool(is_whole.all())


def are_shares(values: NDArray[Any]) -> bool:
    """Whether coordinates are shares of the input, not pixels."""
    values = np.abs(values[values != 0])
    return bool(values.size and np.percentile(values, 95) < 2)


def is_vector(shape: tuple[int, ...]) -> bool:
    return sum(side != 1 for side in shape) <= 1


def has_unit_length(rows: NDArray[Any]) -> bool:
    is_unit = np.abs(np.linalg.norm(rows, axis=1) - 1) < SLACK / 4
    return bool(is_unit.all()) and not are_probabilities(rows)
