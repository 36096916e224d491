"""How a kernel sees its tensors: it reads through cursors, and writes into a sink."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Generic, Self, TypeVar

import numpy as np

from tierwise.compiler.arithmetic import FUNCTIONS
from tierwise.compiler.emitter import Int, Span, Vector
from tierwise.compiler.operations import (
    RESULT,
    Apply,
    Formula,
    Operation,
    Slot,
    leaves,
    with_leaves,
)
from tierwise.compiler.tensors import Index, Shape, Tensor, View
from tierwise.compiler.weights import LANES

AnyView = TypeVar("AnyView", bound=View)


@dataclass(frozen=True)
class Cursor(View):
    """A view whose address is known when the code runs. Its vectors lie along its last axis."""

    base: Int
    dtype: str

    def at(self, index: Int | int) -> Self:
        return self.part(0, Span(index, index, 1))[0]

    def part(self, axis: int, span: Span) -> Self:
        shape, stride = list(self.shape), self.strides[axis]
        shape[axis] = span.length
        if isinstance(span.start, int):
            return self.strided(shape, self.strides, span.start * stride)
        step = stride * np.dtype(self.dtype).itemsize
        base = (self.base + span.start * step).kept() if step else self.base
        return replace(self.strided(shape, self.strides), base=base)

    def splat(self, *index: int) -> Vector:
        return self.base.splat(self.bytes_to(*index))

    def load(self, *index: int) -> Vector:
        """Lanes past the end of the axis hold anything. They are never stored."""
        first, step = self.bytes_to(*index), self.strides[-1]
        if step == 1 or self.dtype != "float32":
            assert step == 1 or self.shape[-1] == 1, "only floats can be gathered"
            return self.base.load(first, self.dtype)
        vector = self.base.splat(first)
        for lane in range(1, self._lanes(index) if step else 1):
            vector = self.base.load_lane(first + 4 * step * lane, vector, lane)
        return vector

    def store(self, vector: Vector, *index: int) -> None:
        first, step, lanes = self.bytes_to(*index), self.strides[-1], self._lanes(index)
        if step == 1 and lanes == LANES:
            self.base.store(first, vector)
            return
        vector = vector.kept()
        for lane in range(lanes):
            self.base.store_lane(first + 4 * step * lane, vector, lane)

    def bytes_to(self, *index: int) -> int:
        steps = sum(i * stride for i, stride in zip(index, self.strides, strict=True))
        return (self.offset + steps) * np.dtype(self.dtype).itemsize

    def _lanes(self, index: Sequence[int]) -> int:
        return min(LANES, self.shape[-1] - index[-1])


@dataclass(frozen=True)
class Sink(Generic[AnyView]):
    """An operation's output, and then the operands of its formula, which are all sliced alike. The
    formula names them by their places in `views`."""

    views: tuple[AnyView, ...]
    formula: Formula = RESULT
    # The operand that a sum starts from, in place of being added to it afterwards.
    addend: int | None = None

    @staticmethod
    def of(operation: Operation) -> "Sink[Tensor]":
        slots: dict[Formula, Formula] = {t: Slot(i) for i, t in enumerate(operation.operands, 1)}
        formula = with_leaves(operation.formula, lambda leaf: slots.get(leaf, leaf))
        return Sink((operation.output, *operation.operands), formula)

    def for_sums(self) -> "Sink[AnyView]":
        """For a kernel that starts its sums with `start`. That saves an addition for each."""
        for index in range(1, len(self.views)):
            rest = _replaced(self.formula, Apply("Add", (RESULT, Slot(index))), Slot(-1))
            if RESULT not in leaves(rest):
                return Sink(self.views, _replaced(rest, Slot(-1), RESULT), index)
        return self

    @property
    def shape(self) -> Shape:
        return self.views[0].shape

    def each(self, change: Callable[[AnyView], AnyView]) -> "Sink[AnyView]":
        return replace(self, views=tuple(map(change, self.views)))

    def can_reshape(self, shape: Shape) -> bool:
        return all(view.can_reshape(shape) for view in self.views)

    def __getitem__(self, index: Index) -> "Sink[AnyView]":
        return self.each(lambda view: view[index])

    def moved(self, axis: int, steps: int) -> "Sink[AnyView]":
        return self.each(lambda view: view.moved(axis, steps))

    def at(self: "Sink[Cursor]", index: Int | int) -> "Sink[Cursor]":
        return self.each(lambda cursor: cursor.at(index))

    def part(self: "Sink[Cursor]", axis: int, span: Span) -> "Sink[Cursor]":
        return self.each(lambda cursor: cursor.part(axis, span))

    def start(self: "Sink[Cursor]", *index: int) -> Vector:
        zero = self.views[0].base.code.vector(0)
        return (zero if self.addend is None else self.views[self.addend].load(*index)).kept()

    def store(self: "Sink[Cursor]", result: Vector | None, *index: int) -> None:
        """Applies the formula to a kernel's result, and stores what it gives."""
        code, known = self.views[0].base.code, dict[Formula, Vector]()

        def value(formula: Formula) -> Vector:
            if not isinstance(formula, Apply | Slot):
                assert not isinstance(formula, Tensor)
                return code.vector(formula)
            if formula not in known:
                known[formula] = computed(formula).kept()
            return known[formula]

        def computed(formula: Apply | Slot) -> Vector:
            if isinstance(formula, Apply):
                return FUNCTIONS[formula.function](*map(value, formula.arguments))
            if formula != RESULT:
                return self.views[formula.index].load(*index)
            assert result is not None
            return result

        with code.scope():
            self.views[0].store(value(self.formula), *index)


def _replaced(formula: Formula, old: Formula, new: Formula) -> Formula:
    if formula == old:
        return new
    if isinstance(formula, Apply):
        return Apply(formula.function, tuple(_replaced(a, old, new) for a in formula.arguments))
    return formula
