"""Convolutions and matrix products. A block of pixels by a panel of channels stays in registers."""

from collections.abc import Iterator
from dataclasses import replace
from math import prod

import numpy as np

from tierwise.compiler.cursors import Cursor, Sink
from tierwise.compiler.emitter import Code, Int, Vector
from tierwise.compiler.kernels.windows import REGISTERS, Block, bands, blocks
from tierwise.compiler.operations import Window
from tierwise.compiler.schedule import Call
from tierwise.compiler.tensors import Tensor
from tierwise.compiler.weights import LANES

# A call reads its weights once for each block of pixels, so they should stay in a core's own cache.
CACHED_WEIGHTS = 32_000
UNROLLED_CHANNELS = 4
MOST_PIXELS = 8

Sums = list[dict[int, Vector]]


def calls(
    sink: Sink[Tensor], x: Tensor, weights: Tensor, down: Window, across: Window
) -> Iterator[Call]:
    """`x` and the sink are [..., rows, columns, channels], and the weights [..., panels, rows,
    columns, inputs, width]."""
    sink = sink.for_sums()
    for batch in np.ndindex(sink.shape[:-3]):
        panels, *per_panel = weights[batch].shape
        step, width = max(CACHED_WEIGHTS // prod(per_panel), 1), per_panel[-1]
        step = -(-panels // -(-panels // step))
        for first in range(0, panels, step):
            part = sink[batch][:, :, first * width : (first + step) * width]
            panels_here = weights[batch][first : first + step]
            for picture in _in_even_rows(part, x[batch], down, across, _block_pixels(width)):
                yield from _calls(*picture, panels_here, down, across)


def _in_even_rows(
    sink: Sink[Tensor], x: Tensor, down: Window, across: Window, most: int
) -> Iterator[tuple[Sink[Tensor], Tensor]]:
    """Neighbours mean nothing to a pointwise convolution, so its pixels are laid out in rows of
    one block each. The rows have two lengths, which differ by one."""
    pixels, views = prod(sink.shape[:2]), (x, *sink.views)
    is_pointwise = down == across == Window() and x.shape[:2] == sink.shape[:2]
    if not (is_pointwise and all(view.can_reshape((pixels, view.shape[2])) for view in views)):
        yield sink, x
        return
    rows = -(-pixels // most)
    length, longer = divmod(pixels, rows)
    cut = longer * (length + 1)
    parts = (slice(cut), (longer, length + 1)), (slice(cut, None), (rows - longer, length))
    for part, shape in parts:
        if prod(shape):
            inputs, *outputs = (
                view.reshaped((pixels, view.shape[2]))[part].reshaped((*shape, view.shape[2]))
                for view in views
            )
            yield replace(sink, views=tuple(outputs)), inputs


def _calls(
    sink: Sink[Tensor], x: Tensor, weights: Tensor, down: Window, across: Window
) -> Iterator[Call]:
    rows, columns, _ = sink.shape
    for band in bands(x, down, rows, work=rows * columns * weights.size):
        tensors = sink.moved(0, band.first_row), band.x, weights.moved(1, band.first_tap)
        taps = band.taps if down.size > 1 else band.taps.value
        yield Call(_convolve, (*tensors, band.rows, taps, across))


def _block_pixels(width: int) -> int:
    """Besides the sums, registers hold one input and one row of a panel."""
    vectors = width // LANES
    return min(max((REGISTERS - 1 - vectors) // vectors, 1), MOST_PIXELS)


def _convolve(
    code: Code,
    sink: Sink[Cursor],
    x: Cursor,
    weights: Cursor,
    rows: Int,
    taps: Int | int,
    across: Window,
) -> None:
    _, pixels, channels = sink.shape
    width = weights.shape[-1]
    for row in code.range(rows):
        line = sink.at(row)
        for block in blocks(code, x.at(row), across, pixels, _block_pixels(width)):
            outputs = line.part(0, block.pixels)
            for panel in code.spans(channels, width):
                stored, lanes = outputs.part(1, panel), range(0, panel.length, LANES)
                sums = [
                    {lane: stored.start(pixel, lane) for lane in lanes}
                    for pixel in range(block.pixels.length)
                ]
                _accumulate(code, sums, block, weights.at(panel.index), taps)
                _store(sums, stored)


def _accumulate(
    code: Code, sums: Sums, block: Block, panel: Cursor, filter_rows: Int | int
) -> None:
    _, taps, inputs, _ = panel.shape
    for row in code.range(filter_rows):
        line, filters = block.x.at(row), panel.at(row)
        for span in code.spans(inputs, _unrolled_channels(inputs, taps)):
            x, weights = line.part(1, span), filters.part(1, span)
            for tap, channel in code.unrolled(np.ndindex(taps, span.length)):
                reads = [read for read in block.reads if read.tap == tap]
                lanes = sums[0] if reads else ()
                weight = {lane: weights.load(tap, channel, lane).kept() for lane in lanes}
                for read in code.unrolled(reads):
                    value = x.splat(read.column, channel).kept()
                    for lane, total in sums[read.pixel].items():
                        total.set(value * weight[lane] + total)


def _unrolled_channels(inputs: int, taps: int) -> int:
    """Enough that the loop itself costs little. Without a remainder, the code is written once."""
    most = -(-UNROLLED_CHANNELS // taps)
    return next(
        (count for count in (most, most + 1, most - 1) if count and inputs % count == 0), most
    )


def _store(sums: Sums, sink: Sink[Cursor]) -> None:
    for pixel, totals in enumerate(sums):
        for lane, total in totals.items():
            sink.store(total, pixel, lane)
