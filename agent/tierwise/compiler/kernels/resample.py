"""Resizes a picture with any separable filter."""

from collections.abc import Iterator

import numpy as np

from tierwise.compiler.cursors import Cursor, Sink
from tierwise.compiler.emitter import Code, Span
from tierwise.compiler.operations import WORK_OF_AN_ELEMENT
from tierwise.compiler.schedule import Call, pieces
from tierwise.compiler.tensors import Tensor
from tierwise.compiler.weights import LANES

UNROLLED = 4 * LANES


def calls(sink: Sink[Tensor], x: Tensor, down: Tensor, across: Tensor) -> Iterator[Call]:
    """`x` and the sink are [batch, rows, columns, channels]. For each output row, `down` has the
    first input row that it takes, and then the weights of that row and the next ones. `across` is
    the same for columns."""
    for batch in range(x.shape[0]):
        for rows in pieces(sink.shape[1], WORK_OF_AN_ELEMENT * sink.views[0][batch].size):
            yield Call(_resample, (sink[batch, rows], x[batch], down[rows], across))


def _resample(code: Code, sink: Sink[Cursor], x: Cursor, down: Cursor, across: Cursor) -> None:
    rows, columns, channels = sink.shape
    height, width = down.shape[1] - 1, across.shape[1] - 1
    for row in code.range(rows):
        line, vertical = sink.at(row), down.at(row)
        band = x.part(0, Span(0, vertical.splat(0).lane_as_int(0), height))
        for column in code.range(columns):
            pixel, horizontal = line.at(column), across.at(column)
            patch = band.part(1, Span(0, horizontal.splat(0).lane_as_int(0), width))
            weights = {
                (i, j): (vertical.splat(1 + i) * horizontal.splat(1 + j)).kept()
                for i, j in np.ndindex(height, width)
            }
            for span in code.spans(channels, UNROLLED):
                inputs, outputs = patch.part(2, span), pixel.part(0, span)
                for lane in range(0, span.length, LANES):
                    first, *others = (inputs.load(*tap, lane) * w for tap, w in weights.items())
                    for term in others:
                        first = term + first
                    outputs.store(first, lane)
