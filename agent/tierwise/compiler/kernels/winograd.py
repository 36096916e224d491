"""The two changes of basis of Winograd's convolution, for tiles of 2 or 4 outputs a side. The
matrices are those of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks"."""

from collections.abc import Callable, Iterator, Sequence

from tierwise.compiler.cursors import Cursor, Sink
from tierwise.compiler.emitter import Code, Int, Span, Vector
from tierwise.compiler.kernels.windows import bands, blocks
from tierwise.compiler.operations import WORK_OF_AN_ELEMENT, Window
from tierwise.compiler.schedule import Call, Count, pieces
from tierwise.compiler.tensors import Tensor
from tierwise.compiler.weights import LANES

Line = Sequence[Vector]


def to_tiles_calls(sink: Sink[Tensor], x: Tensor, down: Window, across: Window) -> Iterator[Call]:
    """`x` is [rows, columns, channels], and the sink [rows, columns, side, side, channels] of
    tiles."""
    tiles = sink.views[0]
    for band in bands(x, down, tiles.shape[0], WORK_OF_AN_ELEMENT * tiles.size):
        outputs, taps = tiles.moved(0, band.first_row), range(band.taps.value)
        yield Call(_to_tiles, (outputs, band.x, band.rows, band.first_tap, taps, across))


def from_tiles_calls(sink: Sink[Tensor], tiles: Tensor) -> Iterator[Call]:
    whole, rest = divmod(sink.shape[0], step := tiles.shape[2] - 2)
    parts = [(rows, step) for rows in pieces(whole, WORK_OF_AN_ELEMENT * tiles.size)]
    for rows, height in parts + [(slice(whole, whole + 1), rest)] * (rest > 0):
        tensors = sink.moved(0, rows.start * step), tiles.moved(0, rows.start)
        yield Call(_from_tiles, (*tensors, Count(rows.stop - rows.start), height))


def _to_tiles(
    code: Code, tiles: Cursor, x: Cursor, rows: Int, top: int, taps: range, across: Window
) -> None:
    _, columns, side, _, channels = tiles.shape
    for row in code.range(rows):
        line = tiles.at(row)
        for block in blocks(code, x.at(row), across, columns, most=1):
            tile = line.at(block.pixels.start)
            for lanes in code.spans(channels, LANES):
                inputs, outputs = block.x.part(2, lanes), tile.part(2, lanes)
                patch = [[code.vector(0)] * side for _ in range(side)]
                for i in taps:
                    for read in block.reads:
                        patch[top + i][read.tap] = inputs.load(i, read.column, 0)
                for i, j, value in _along_both_axes(_forward, patch):
                    outputs.store(value, i, j, 0)


def _from_tiles(code: Code, sink: Sink[Cursor], tiles: Cursor, rows: Int, height: int) -> None:
    (_, width, channels), step = sink.shape, tiles.shape[2] - 2
    for row in code.range(rows):
        band, line = sink.part(0, Span(row, row * step, height)), tiles.at(row)
        for columns in code.spans(width, step):
            _from_tile(code, band.part(1, columns), line.at(columns.index), channels)


def _from_tile(code: Code, sink: Sink[Cursor], tile: Cursor, channels: int) -> None:
    height, width, _ = sink.shape
    side = range(tile.shape[0])
    for lanes in code.spans(channels, LANES):
        inputs, outputs = tile.part(2, lanes), sink.part(2, lanes)
        products = [[inputs.load(i, j, 0) for j in side] for i in side]
        for i, j, value in _along_both_axes(_backward, products):
            if i < height and j < width:
                outputs.store(value, i, j, 0)


def _along_both_axes(
    change: Callable[[Line], Line], square: Sequence[Line]
) -> Iterator[tuple[int, int, Vector]]:
    columns = [
        [value.kept() for value in change([line[j].kept() for line in square])]
        for j in range(len(square))
    ]
    for i, line in enumerate(zip(*columns, strict=True)):
        for j, value in enumerate(change(line)):
            yield i, j, value


def _forward(d: Line) -> Line:
    if len(d) == 4:
        return d[0] - d[2], d[1] + d[2], d[2] - d[1], d[1] - d[3]
    a, b = (d[2] * -4 + d[4]).kept(), (d[1] * -4 + d[3]).kept()
    c, e = (d[4] - d[2]).kept(), (d[3] - d[1]).kept()
    return (d[0] - d[2]) * 4 + c, a + b, a - b, e * 2 + c, e * -2 + c, e * -4 + (d[5] - d[3])


def _backward(m: Line) -> Line:
    if len(m) == 4:
        return m[0] + m[1] + m[2], m[1] - m[2] - m[3]
    a, b = (m[1] + m[2]).kept(), (m[1] - m[2]).kept()
    c, d = (m[3] + m[4]).kept(), (m[3] - m[4]).kept()
    return m[0] + a + c, d * 2 + b, c * 4 + a, d * 8 + (b + m[5])
