"""Tensors as strided views of buffers. Slicing, transposing and most reshaping move nothing."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from math import prod
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Shape = tuple[int, ...]
Index = int | slice | tuple[int | slice, ...]


@dataclass(frozen=True, eq=False)
class Buffer:
    """A stretch of memory. One with `data` is a constant, which lies in the weights' file if it
    `is_weights`, and otherwise in the module."""

    size: int
    dtype: str = "float32"
    data: Array | None = None
    is_weights: bool = False

    @property
    def item_bytes(self) -> int:
        return np.dtype(self.dtype).itemsize


@dataclass(frozen=True)
class View:
    """Strides and the offset count elements. An axis of length 1 has the stride 0."""

    shape: Shape
    strides: Shape
    offset: int

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def order(self) -> Shape:
        """Its axes as they lie in memory, from the outermost to the innermost."""
        return tuple(
            sorted(range(len(self.shape)), key=lambda a: -abs(self.strides[a] or float("inf")))
        )

    def strided(self, shape: Iterable[int], strides: Iterable[int], shift: int = 0) -> Self:
        shape = tuple(shape)
        strides = tuple(stride * (side > 1) for side, stride in zip(shape, strides, strict=True))
        return replace(self, shape=shape, strides=strides, offset=self.offset + shift)

    def __getitem__(self, index: Index) -> Self:
        picks = index if isinstance(index, tuple) else (index,)
        shape, strides, shift = [], [], 0
        for pick, side, stride in zip(picks, self.shape, self.strides, strict=False):
            taken = range(side)[pick]
            if isinstance(taken, range):
                shape.append(len(taken))
                strides.append(stride * taken.step)
            shift += stride * (taken if isinstance(taken, int) else taken.start)
        rest = slice(len(picks), None)
        return self.strided([*shape, *self.shape[rest]], [*strides, *self.strides[rest]], shift)

    def sliced(self, axis: int, part: int | slice) -> Self:
        return self[(*[slice(None)] * (axis % len(self.shape)), part)]

    def moved(self, axis: int, steps: int) -> Self:
        """The same shape, from further along an axis."""
        return replace(self, offset=self.offset + steps * self.strides[axis])

    def permuted(self, order: Sequence[int]) -> Self:
        return self.strided((self.shape[a] for a in order), (self.strides[a] for a in order))

    def broadcast(self, shape: Shape) -> Self:
        return self.strided(shape, (0,) * (len(shape) - len(self.shape)) + self.strides)

    def can_reshape(self, shape: Shape) -> bool:
        return self._strides_for(shape) is not None

    def reshaped(self, shape: Shape) -> Self:
        strides = self._strides_for(shape)
        assert strides is not None, f"{self} cannot be seen as {shape}"
        return self.strided(shape, strides)

    def _strides_for(self, shape: Shape) -> list[int] | None:
        runs: list[tuple[int, int]] = []  # of evenly spaced elements: their number and spacing
        for side, stride in zip(self.shape, self.strides, strict=True):
            if side > 1:
                continues = runs and runs[-1][1] == side * stride
                runs.append((side * (runs.pop()[0] if continues else 1), stride))
        strides: list[int] = []
        for side in reversed(shape):
            length, stride = runs.pop() if side > 1 else (1, 0)
            if length % side:
                return None
            strides.insert(0, stride)
            if length > side:
                runs.append((length // side, stride * side))
        return strides


@dataclass(frozen=True)
class Tensor(View):
    buffer: Buffer

    @classmethod
    def new(
        cls, shape: Shape, order: Sequence[int] | None = None, dtype: str = "float32"
    ) -> "Tensor":
        """In a buffer of its own, where its axes lie in `order`."""
        order = range(len(shape)) if order is None else order
        flat = cls((prod(shape),), (1,), 0, Buffer(prod(shape), dtype))
        return flat.reshaped(tuple(shape[a] for a in order)).permuted(inverse(order))

    @classmethod
    def of(
        cls, values: Array, order: Sequence[int] | None = None, is_weights: bool = False
    ) -> "Tensor":
        empty = cls.new(values.shape, order)
        data = values.transpose(order or range(values.ndim)).flatten()
        return replace(empty, buffer=Buffer(data.size, data.dtype.name, data, is_weights))

    @property
    def is_whole(self) -> bool:
        """Whether it sees each element of its buffer exactly once."""
        if self.offset or self.size != self.buffer.size:
            return False
        return self.strides == Tensor.new(self.shape, self.order).strides


def inverse(order: Sequence[int]) -> list[int]:
    return sorted(range(len(order)), key=order.__getitem__)
