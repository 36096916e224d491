"""What every task says about itself."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.formats.reduction import Reduction
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View
from tierwise.vision.tasks.reading import Evidence, Reading, Verdict

R = TypeVar("R")


class Annotations(Protocol):
    """What lies beside a sample picture, and may say what is in it."""

    @property
    def folder_name(self) -> str: ...
    @property
    def size(self) -> tuple[int, int]: ...
    def rows(self) -> list[tuple[int, NDArray[Any]]] | None:
        """Each object's class, and its line's other numbers, as shares of the picture's sides."""

    def mask(self) -> NDArray[Any] | None: ...


class Task(ABC, Generic[R]):
    """A result's `to_plain()` gives what a page gets."""

    name: str
    result_type: type[R]
    layouts: tuple[str, ...] = ()
    needs_a_layout = False
    # Where nothing says at which size the model was trained.
    usual_size = (224, 224)
    # Whether results at different input sizes can be compared.
    has_a_ladder = True
    # If not, its models are trained on the middle of a picture.
    sees_the_whole_frame = True
    # Whether rules about objects can act on its results.
    may_have_objects = False
    # If not, only those that `tensor_keys` names leave the runtime.
    reads_every_output = False

    @abstractmethod
    def readings(self, evidence: Evidence) -> Iterable[Reading]:
        """The ways in which a model of these shapes could be of this task."""

    def weigh(self, output: OutputSpec, evidence: Evidence) -> Verdict:
        """What the model's values say of a reading, be it one of `readings` or the user's own."""
        return Verdict()

    def tensor_keys(self, output: OutputSpec) -> tuple[str, ...]:
        """The keys of [model.output] that must name an output."""
        return ("name",)

    def class_count(
        self, outputs: Tensors, output: OutputSpec, size: tuple[int, int]
    ) -> int | None:
        """None if the outputs do not tell."""
        return None

    def reduction(self, model: ModelSpec, settings: VisionSettings) -> Reduction | None:
        """`decode` must give the same result with it and without."""
        return None

    @abstractmethod
    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> R: ...

    @abstractmethod
    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        """A few numbers that stand for the outputs in verification."""

    @abstractmethod
    def agreement(self, results: Sequence[R], best: Sequence[R]) -> float:
        """From 0 to 1, for two variants' results on the same pictures."""

    def finds_something(self, result: R, settings: VisionSettings) -> bool:
        """Results that are all empty agree with each other, and prove nothing."""
        return True

    def truth(self, annotations: Annotations, model: ModelSpec) -> Any:
        """What `accuracy` compares a sample's result with, or None if it has no label."""
        return None

    def accuracy(self, results: Sequence[R], truths: Sequence[Any]) -> float:
        return self.agreement(results, truths)

    @abstractmethod
    def from_plain(self, plain: dict[str, Any]) -> R:
        """As much of a result as `agreement` needs, from what a page got."""
