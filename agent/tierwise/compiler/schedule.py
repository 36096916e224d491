"""Collects the calls that make up a run, and writes each distinct kernel once."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from tierwise.compiler.cursors import Cursor, Sink
from tierwise.compiler.emitter import Code
from tierwise.compiler.tensors import Buffer, Tensor

# Calls are the pieces that threads share. Engines also optimise a function only between two calls.
# One should take some microseconds, which is about this many multiply-adds.
WORK_OF_A_CALL = 250_000
MOST_CALLS = 48


@dataclass(frozen=True)
class Count:
    """How many rows of its tensors a call is for. Calls that differ in this still share a kernel,
    which keeps the code small, and so quick to compile on the device."""

    value: int


Argument = Tensor | Sink[Tensor] | Count | Hashable


class Call(NamedTuple):
    """The kernel gets a `Code`, and then the arguments, with a cursor in place of each tensor and
    an `Int` in place of each count."""

    kernel: Callable[..., None]
    arguments: tuple[Argument, ...]


def pieces(length: int, work: int, multiple: int = 1) -> Iterator[slice]:
    """Cuts an axis into calls. `work` is that of the whole axis."""
    count = min(max(work // WORK_OF_A_CALL, 1), MOST_CALLS)
    step = multiple * max(-(-length // (count * multiple)), 1)
    return (slice(start, min(start + step, length)) for start in range(0, length, step))


@dataclass
class Kernels:
    """Calls share a kernel if they differ only in their addresses."""

    addresses: dict[Buffer, int]
    place: Callable[[bytes], int]
    texts: list[str] = field(default_factory=list)
    _numbers: dict[Hashable, int] = field(default_factory=dict)

    def entry(self, call: Call) -> list[int]:
        """The number of the call's kernel, and then its addresses and counts."""
        key = (call.kernel, *map(_without_address, call.arguments))
        if key not in self._numbers:
            code = Code(self.place)
            call.kernel(code, *[_in_kernel(code, argument) for argument in call.arguments])
            self._numbers[key] = len(self.texts)
            self.texts.append(code.text)
        return [self._numbers[key], *(word for one in call.arguments for word in self._words(one))]

    def _words(self, argument: Argument) -> list[int]:
        if isinstance(argument, Count):
            return [argument.value]
        return [
            self.addresses[t.buffer] + t.offset * t.buffer.item_bytes for t in _tensors(argument)
        ]


def _tensors(argument: Argument) -> tuple[Tensor, ...]:
    if isinstance(argument, Sink):
        return argument.views
    return (argument,) if isinstance(argument, Tensor) else ()


def _without_address(argument: Argument) -> Hashable:
    if isinstance(argument, Sink):
        return argument.formula, argument.addend, *map(_without_address, argument.views)
    if isinstance(argument, Tensor):
        return argument.shape, argument.strides, argument.buffer.dtype
    return Count if isinstance(argument, Count) else argument


def _in_kernel(code: Code, argument: Argument) -> object:
    if isinstance(argument, Count):
        return code.argument()
    cursors = tuple(
        Cursor(t.shape, t.strides, 0, code.argument(), t.buffer.dtype) for t in _tensors(argument)
    )
    if isinstance(argument, Sink):
        return Sink(cursors, argument.formula, argument.addend)
    return cursors[0] if cursors else argument
