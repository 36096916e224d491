"""What a model becomes once it is read: a short list of operations on tensors."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from math import prod
from typing import Literal, NamedTuple

from tierwise.compiler.tensors import Tensor
from tierwise.errors import TierwiseError

# Loading, finishing and storing one element takes about as long as this many multiply-adds.
WORK_OF_AN_ELEMENT = 8


class UnsupportedError(TierwiseError):
    def __init__(self, what: str) -> None:
        super().__init__("not_compiled", what)


class Apply(NamedTuple):
    """A function of `arithmetic.FUNCTIONS`, with its arguments."""

    function: str
    arguments: tuple["Formula", ...]


@dataclass(frozen=True)
class Slot:
    """Stands for a value that a kernel supplies."""

    index: int


# Element-wise arithmetic. Its tensors have the shape of the output that it gives.
Formula = Apply | Tensor | Slot | float
RESULT = Slot(0)


def leaves(formula: Formula) -> Iterator[Formula]:
    if isinstance(formula, Apply):
        for argument in formula.arguments:
            yield from leaves(argument)
    else:
        yield formula


def with_leaves(formula: Formula, change: Callable[[Formula], Formula]) -> Formula:
    if isinstance(formula, Apply):
        return Apply(formula.function, tuple(with_leaves(a, change) for a in formula.arguments))
    return change(formula)


class Window(NamedTuple):
    """How a filter slides along one axis. What it reaches outside the input is left out."""

    size: int = 1
    stride: int = 1
    dilation: int = 1
    before: int = 0

    def reads(self, output: int, length: int) -> list[tuple[int, int]]:
        """For one output, each tap that lies inside the input, with its position there."""
        first = output * self.stride - self.before
        taps = ((tap, first + tap * self.dilation) for tap in range(self.size))
        return [(tap, position) for tap, position in taps if 0 <= position < length]


POINTWISE = (Window(), Window())

Kind = Literal[
    "map",
    "reduce",
    "lookup",
    "rank",
    "convolve",
    "slide",
    "maximum",
    "resample",
    "to_tiles",
    "from_tiles",
]


@dataclass(frozen=True, eq=False)
class Operation:
    """The kernel of its `kind` computes `RESULT` from `inputs`, and stores what `formula` makes of
    that. A "map" is its formula alone. Each kernel says which shapes and `settings` it takes."""

    kind: Kind
    inputs: tuple[Tensor, ...]
    output: Tensor
    formula: Formula = RESULT
    settings: tuple[Hashable, ...] = ()

    @property
    def operands(self) -> list[Tensor]:
        return list(dict.fromkeys(a for a in leaves(self.formula) if isinstance(a, Tensor)))

    @property
    def reads(self) -> list[Tensor]:
        return [*self.inputs, *self.operands]

    @property
    def work(self) -> int:
        """Roughly how many of a convolution's multiply-adds take as long as this does."""
        taps = {"convolve": slice(-4, -1), "slide": slice(1, 3)}.get(self.kind)
        products = prod(self.inputs[1].shape[taps]) if taps else 0
        return (products + WORK_OF_AN_ELEMENT) * self.output.size


@dataclass
class Graph:
    """`setup` runs once, and unpacks the weights. `operations` run for each frame."""

    inputs: dict[str, Tensor] = field(default_factory=dict)
    outputs: dict[str, Tensor] = field(default_factory=dict)
    output_types: dict[str, str] = field(default_factory=dict)
    setup: list[Operation] = field(default_factory=list)
    operations: list[Operation] = field(default_factory=list)

    def add(
        self,
        kind: Kind,
        inputs: tuple[Tensor, ...],
        output: Tensor,
        *settings: Hashable,
        formula: Formula = RESULT,
    ) -> Tensor:
        self.operations.append(Operation(kind, inputs, output, formula, settings))
        return output

    def copy(self, source: Formula, target: Tensor) -> Tensor:
        return self.add("map", (), target, formula=source)
