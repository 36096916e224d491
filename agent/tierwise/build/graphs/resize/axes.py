"""Describes what each axis of a tensor is made of, so that its length at another input size can be
computed.

Lengths alone would mislead: 80 may be the rows of a grid or the number of classes.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
# "x" and "y" follow the picture's sides, and "joined" is several axes end to end. A "band" is a
# fixed share of a grid's cells, and "bands" counts them. "best" is a TopK's count.
Kind = Literal["fixed", "x", "y", "joined", "bands", "band", "best"]


class FixedSizeError(ValueError):
    """Why a graph cannot run at another size."""


@dataclass(frozen=True)
class Factor:
    """One factor of an axis, with its length at the original size and at the new size. `parts` are
    the axes that were joined end to end, or the grid that a band was cut from."""

    old: int
    new: int
    kind: Kind = "fixed"
    parts: tuple["Axis", ...] = ()


# An axis is a product of factors, outermost first. For example, (y, x, 3) lists three anchors for
# each cell of a grid.
Axis = tuple[Factor, ...]
Axes = tuple[Axis, ...]


def fixed(length: int) -> Axis:
    return () if length == 1 else (Factor(length, length),)


def old_length(axis: Axis) -> int:
    return math.prod(factor.old for factor in axis)


def new_length(axis: Axis) -> int:
    return math.prod(factor.new for factor in axis)


def varies(axis: Axis) -> bool:
    return any(factor.kind not in ("fixed", "bands") for factor in axis)


def direction_of(axis: Axis) -> Kind:
    """Whether it runs along the picture's x or its y."""
    kinds = {direction_of(part) for factor in axis for part in factor.parts}
    kinds = (kinds | {factor.kind for factor in axis}) - {"fixed", "joined"}
    if len(kinds) > 1:
        raise FixedSizeError("treats the cells of a grid as one line")
    return kinds.pop() if kinds else "fixed"


def with_lengths(axis: Axis, old: int, new: int) -> Axis:
    """An axis with these lengths that runs in the same direction as `axis`."""
    if new < 1:
        raise FixedSizeError("would be left with an empty feature map")
    return fixed(1) if old == new == 1 else (Factor(old, new, direction_of(axis)),)


def joined(axes: Sequence[Axis]) -> Axis:
    old, new = sum(map(old_length, axes)), sum(map(new_length, axes))
    if not any(map(varies, axes)):
        return fixed(old)
    parts = tuple(part for axis in axes for part in parts_of(axis))
    return axes[0] if len(axes) == 1 else (Factor(old, new, "joined", parts),)


def parts_of(axis: Axis) -> tuple[Axis, ...]:
    return axis[0].parts if len(axis) == 1 and axis[0].kind == "joined" else (axis,)


def regrouped(axes: Iterable[Axis], lengths: Sequence[int]) -> Axes:
    """The axes after a reshape. `lengths` is the reshape's result at the original size."""
    waiting = _without_bands([factor for axis in axes for factor in axis])
    result = []
    for index, length in enumerate(lengths):
        taken: list[Factor] = []
        following = next((other for other in lengths[index + 1 :] if other > 1), 1)
        while (needed := length // old_length(tuple(taken))) > 1:
            if needed % waiting[0].old:
                waiting = _divided(waiting, needed, following)
            else:
                taken.append(waiting.pop(0))
        result.append(tuple(taken))
    return tuple(result)


def _divided(factors: list[Factor], count: int, following: int) -> list[Factor]:
    """Splits or merges the leading factors, so that the first fits into an axis of length
    `count`."""
    first, *rest = factors
    kinds = [factor.kind for factor in factors[:2]]
    if kinds == ["y", "x"] and count * following == first.old * rest[0].old:
        cells = _whole(first.new * rest[0].new, count)  # area attention keeps its number of areas
        band = Factor(following, cells, "band", ((first, rest[0]),))
        return [Factor(count, count, "bands"), band, *rest[1:]]
    inner, remainder = divmod(first.old, count)
    if not remainder and not varies((first,)):
        return [*fixed(count), *fixed(inner), *rest]
    if not remainder and first.kind in ("x", "y"):  # patches keep their size
        return [Factor(count, _whole(first.new, inner), first.kind), *fixed(inner), *rest]
    if not remainder and first.kind == "joined":
        parts = [
            regrouped([part], [_whole(old_length(part), inner), inner]) for part in first.parts
        ]
        if not any(varies(columns) for _, columns in parts):
            return [*joined([rows for rows, _ in parts]), *fixed(inner), *rest]
    if rest and not varies((first, rest[0])):
        return [*fixed(first.old * rest[0].old), *rest[1:]]
    raise FixedSizeError("cuts across the rows of a grid")


def _without_bands(factors: list[Factor]) -> list[Factor]:
    result: list[Factor] = []
    for factor in factors:
        if factor.kind == "band" and result and result[-1].kind == "bands":
            result[-1:] = factor.parts[0]
        else:
            result.append(factor)
    return result


def _whole(length: int, divisor: int) -> int:
    if length % divisor:
        raise FixedSizeError(f"needs a length that divides by {divisor}, and would get {length}")
    return length // divisor


def blockwise(array: Array, axes: Axes, change: Callable[[Array, Axis], Array]) -> Array:
    """Converts `array` from its old lengths to its new lengths. `change` converts each grid in the
    array, and receives that grid with one dimension for each factor."""
    factors = tuple(factor for axis in axes for factor in axis)
    array = array.reshape([factor.old for factor in factors])
    at = next((index for index, factor in enumerate(factors) if factor.kind == "joined"), None)
    if at is None:
        result = change(array, factors)
    else:
        parts, others = factors[at].parts, [(factor,) for factor in factors]
        pieces = np.split(array, np.cumsum([old_length(part) for part in parts])[:-1], at)
        changed = [
            blockwise(piece, (*others[:at], part, *others[at + 1 :]), change)
            for piece, part in zip(pieces, parts, strict=True)
        ]
        result = np.concatenate(changed, at)
    return result.reshape([new_length(axis) for axis in axes])


def top_left(block: Array, factors: Axis) -> Array:
    return block[tuple(slice(factor.new) for factor in factors)]
