"""Slides a filter over a picture. Edges get code of their own, which leaves out the taps that fall
outside, so no tensor needs a border."""

from collections.abc import Iterator
from itertools import accumulate, groupby
from typing import NamedTuple

from tierwise.compiler.cursors import Cursor
from tierwise.compiler.emitter import Code, Span
from tierwise.compiler.operations import Window
from tierwise.compiler.schedule import Count, pieces
from tierwise.compiler.tensors import Tensor

# x86 has the fewest vector registers, 16, and engines keep one or two for themselves.
REGISTERS = 14


class Band(NamedTuple):
    """Rows of the output that use the same rows of the filter, which are called taps. `x` is [rows,
    taps, columns, channels], and begins at the first of each."""

    first_row: int
    rows: Count
    first_tap: int
    taps: Count
    x: Tensor


class Read(NamedTuple):
    """The block's `pixel` takes the `column` of its input, times the filter's `tap`."""

    pixel: int
    tap: int
    column: int


class Block(NamedTuple):
    """Neighbouring outputs, which are computed together. `x` is [taps, columns, channels]."""

    pixels: Span
    reads: tuple[Read, ...]
    x: Cursor


def bands(x: Tensor, down: Window, rows: int, work: int) -> Iterator[Band]:
    """`x` is [rows, columns, channels]."""
    height, pitch = x.shape[0], x.strides[0]
    strides = (down.stride * pitch, down.dilation * pitch, *x.strides[1:])
    for piece in pieces(rows, work):
        for taps, alike in groupby(
            range(rows)[piece], lambda row: [tap for tap, _ in down.reads(row, height)]
        ):
            (first_row, *others), first_tap = alike, min(taps, default=0)
            top = first_row * down.stride - down.before + first_tap * down.dilation
            inputs = x.strided((rows, down.size, *x.shape[1:]), strides, top * pitch)
            yield Band(first_row, Count(1 + len(others)), first_tap, Count(len(taps)), inputs)


def blocks(code: Code, x: Cursor, across: Window, pixels: int, most: int) -> Iterator[Block]:
    """Cuts a row evenly into blocks of up to `most` pixels. Blocks that are alike share a loop."""
    count = -(-pixels // most)
    lengths = [pixels // count + (block < pixels % count) for block in range(count)]

    def pattern(block: tuple[int, int]) -> tuple[int, tuple[Read, ...]]:
        start, length = block
        origin = start * across.stride - across.before
        return length, tuple(
            Read(pixel, tap, position - origin)
            for pixel in range(length)
            for tap, position in across.reads(start + pixel, x.shape[1])
        )

    placed = zip(accumulate(lengths, initial=0), lengths, strict=False)
    for (length, reads), alike in groupby(placed, pattern):
        (first, _), *others = alike
        extent = (length - 1) * across.stride + (across.size - 1) * across.dilation + 1
        for index in code.range(1 + len(others)):
            start = index * length + first
            columns = Span(0, start * across.stride + -across.before, extent)
            yield Block(Span(0, start, length), reads, x.part(1, columns))
