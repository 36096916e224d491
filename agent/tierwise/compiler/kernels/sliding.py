"""Windows that keep channels apart: depthwise convolutions, and pooling."""

from collections.abc import Iterator
from itertools import groupby
from math import inf

from tierwise.compiler.cursors import Cursor, Sink
from tierwise.compiler.emitter import Code, Int, Vector
from tierwise.compiler.kernels.windows import REGISTERS, Read, bands, blocks
from tierwise.compiler.operations import Window
from tierwise.compiler.schedule import Call
from tierwise.compiler.tensors import Tensor
from tierwise.compiler.weights import LANES

FEWEST_PIXELS, MOST_PIXELS = 4, 8
# A tap costs about twice what it does in a convolution, which loads less for each.
WORK_OF_A_TAP = 2


def calls(
    sink: Sink[Tensor], x: Tensor, weights: Tensor | None, down: Window, across: Window
) -> Iterator[Call]:
    """`x` and the sink are [batch, rows, columns, channels], and the weights [vectors, rows,
    columns, lanes]. Without weights, it takes the maximum."""
    sink = sink.for_sums() if weights else sink
    for batch in range(x.shape[0]):
        work = WORK_OF_A_TAP * sink.views[0][batch].size * down.size * across.size
        for band in bands(x[batch], down, sink.shape[1], work):
            filters = weights and weights.moved(1, band.first_tap)
            outputs = sink[batch].moved(0, band.first_row)
            yield Call(_slide, (outputs, band.x, filters, band.rows, band.taps, across))


def maximum_calls(sink: Sink[Tensor], x: Tensor, down: Window, across: Window) -> Iterator[Call]:
    return calls(sink, x, None, down, across)


def _slide(
    code: Code,
    sink: Sink[Cursor],
    x: Cursor,
    weights: Cursor | None,
    rows: Int,
    taps: Int,
    across: Window,
) -> None:
    _, pixels, channels = sink.shape
    most = min(max(REGISTERS - 1 - across.size, FEWEST_PIXELS), MOST_PIXELS)
    for row in code.range(rows):
        line = sink.at(row)
        for block in blocks(code, x.at(row), across, pixels, most):
            outputs = line.part(0, block.pixels)
            for lanes in code.spans(channels, LANES):
                stored, lowest = outputs.part(1, lanes), code.vector(-inf)
                totals = [
                    stored.start(pixel, 0) if weights else lowest.kept()
                    for pixel in range(block.pixels.length)
                ]
                inputs, filters = block.x.part(2, lanes), weights and weights.at(lanes.index)
                for tap in code.range(taps):
                    _take_row(
                        code, totals, block.reads, inputs.at(tap), filters and filters.at(tap)
                    )
                for pixel, total in enumerate(totals):
                    stored.store(total, pixel, 0)


def _take_row(
    code: Code, totals: list[Vector], reads: tuple[Read, ...], x: Cursor, weights: Cursor | None
) -> None:
    """Loads each input once, for all the outputs that it goes into."""
    taps = sorted({read.tap for read in reads})
    weight = {tap: weights.load(tap, 0).kept() for tap in taps} if weights else {}
    by_column = groupby(sorted(reads, key=lambda read: read.column), lambda read: read.column)
    for column, its_reads in code.unrolled(by_column):
        value = x.load(column, 0).kept()
        for read in its_reads:
            total = totals[read.pixel]
            total.set(value * weight[read.tap] + total if weights else value.max(total))
