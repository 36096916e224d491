"""The interface that every task implements."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic, Protocol, TypeVar

import numpy as np
from numpy.typing import NDArray

from tierwise.formats.model import ModelSpec, OutputSpec, Tensors
from tierwise.formats.reduction import Reduction
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import View

R = TypeVar("R")
# A result that keeps less than this share of another's subject has lost it.
LOST_BELOW = 0.5


class Annotations(Protocol):
    """The folder and the files that may label a sample picture."""

    @property
    def folder_name(self) -> str: ...
    @property
    def size(self) -> tuple[int, int]: ...
    def rows(self) -> list[tuple[int, NDArray[Any]]] | None:
        """For each labelled object, its class and its coordinates, as shares of the picture."""

    def mask(self) -> NDArray[Any] | None: ...


class Task(ABC, Generic[R]):
    """A kind of model, such as a classifier. Its results need a `to_plain()` method, which gives
    the JSON that a page receives."""

    name: str
    result_type: type[R]
    layouts: tuple[str, ...] = ()
    needs_a_layout = False
    # The input size to assume if nothing says what size the model was trained at.
    usual_size = (224, 224)
    # Whether results at different input sizes can be compared, so that smaller variants are
    # possible.
    may_shrink = True
    # False if such models are usually trained on a centre crop of the picture.
    sees_the_whole_frame = True
    # Whether rules about objects can act on its results.
    may_have_objects = False
    # If false, only the outputs that `tensor_keys` names are copied from the runtime.
    reads_every_output = False

    def tensor_keys(self, output: OutputSpec) -> tuple[str, ...]:
        """The keys of [model.output] that must name an output."""
        return ("name",)

    def class_count(
        self, outputs: Tensors, output: OutputSpec, size: tuple[int, int]
    ) -> int | None:
        """The number of classes, or None if the outputs do not show it."""
        return None

    def reduction(self, model: ModelSpec, settings: VisionSettings) -> Reduction | None:
        """How the runtime may shrink the outputs. `decode` must give the same result either way."""
        return None

    @abstractmethod
    def decode(
        self, outputs: Tensors, model: ModelSpec, view: View, settings: VisionSettings
    ) -> R: ...

    @abstractmethod
    def signature(
        self, outputs: Tensors, model: ModelSpec, size: tuple[int, int]
    ) -> NDArray[np.float64]:
        """A few numbers that summarise the outputs. A device compares them with the build's to
        verify a plan."""

    @abstractmethod
    def agreement(self, results: Sequence[R], best: Sequence[R]) -> float:
        """How alike two variants' results are for the same pictures, from 0 to 1."""

    def finds_something(self, result: R, settings: VisionSettings) -> bool:
        """False for an empty result. Empty results agree with each other, which proves nothing."""
        return True

    def loses_subject(self, result: R, source: R, settings: VisionSettings) -> bool:
        """Whether a variant's result lacks what its source clearly finds in the same picture."""
        return self.agreement([result], [source]) < LOST_BELOW

    def truth(self, annotations: Annotations, model: ModelSpec) -> Any:
        """What `accuracy` compares a sample's result with, or None if it has no label."""
        return None

    def accuracy(self, results: Sequence[R], truths: Sequence[Any]) -> float:
        return self.agreement(results, truths)

    @abstractmethod
    def from_plain(self, plain: dict[str, Any]) -> R:
        """Rebuilds a result from the JSON that a page received, as far as `agreement` needs it."""
