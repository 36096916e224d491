"""The CPU's way from a frame to a tensor in a browser: a WebAssembly module that carries out orders
on a frame's own bytes. `formats/order.py` describes an order, and `pixels.js` calls the kernels."""

from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple

import numpy as np
import wasmtime

from tierwise.compiler.emitter import Code, Int, Vector, finished
from tierwise.formats.order import Row

# Adding this to a float leaves its whole part in the lowest bits.
WHOLE, DIGITS = 2.0**23, 2**23 - 1
# A patch is mixed in 16-bit integers, which have this many bits after the point.
WEIGHT_BITS, ROW_BITS = 14, 6
TOTAL_BITS = WEIGHT_BITS + ROW_BITS
HALVES: tuple[Literal["low", "high"], ...] = ("low", "high")


class Job(NamedTuple):
    """A kernel's arguments. A packed picture has four bytes for each pixel. A planar one has a byte
    of luma for each, and two planes of colour, which may have half as many columns or rows."""

    order: Int
    result: Int
    picture: Int
    stride: Int
    # Room for four rows of 16-bit integers, `row_bytes` apart.
    rows: Int
    row_bytes: Int
    blue: Int
    red: Int
    colour_stride: Int
    colour_step: Int
    column_shift: Int
    row_shift: Int

    def number(self, row: int, column: int) -> Vector:
        return self.order.splat(16 * row + 4 * column)

    def whole(self, row: int, column: int) -> Int:
        return self.number(row, column).lane_as_int(0).kept()


def pixel_kernels() -> bytes:
    constants: list[bytes] = []

    def place(vector: bytes) -> int:
        if vector not in constants:
            constants.append(vector)
        return 16 * constants.index(vector)

    kernels: dict[str, Callable[[Code, Job], None]] = {"least": _least}
    for kind, is_planar in (("packed", False), ("planar", True)):
        kernels[f"{kind} patch"] = partial(_patch, is_planar=is_planar)
        for dtype in ("float32", "uint8"):
            kernels[f"{kind} {dtype}"] = partial(_warp, is_planar=is_planar, dtype=dtype)
    functions = []
    for name, kernel in kernels.items():
        code = Code(place)
        kernel(code, Job(*(code.argument() for _ in Job._fields)))
        functions.append(f'(func (export "{name}") (param i32) {code.text})')
    data = "\\" + b"".join(constants).hex("\\")
    text = (
        f'(module (memory (export "memory") 1) (data (i32.const 0) "{data}") {"".join(functions)})'
    )
    return bytes(wasmtime.wat2wasm(finished(text, has_relaxed_simd=False)))


def _least(code: Code, job: Job) -> None:
    """The bits that all pixels from `picture` to `result` share, which tell if they are opaque."""
    at, shared = code.variable(job.picture), code.bits(0xFFFFFFFF).kept()
    with code.loop() as only_while:
        only_while(at < job.result)
        shared.set(shared & (at.load(0) & at.load(16) & (at.load(32) & at.load(48))))
        at.set(at + 64)
    job.result.store(0, shared)


def _warp(code: Code, job: Job, is_planar: bool, dtype: str) -> None:
    """Fills the tensor, four pixels of a row at a time."""
    width, value_bytes = job.whole(Row.TO_X, 3), np.dtype(dtype).itemsize
    step = (job.whole(Row.GAINS, 3) * value_bytes).kept()
    starts = [(job.result + job.whole(Row.STARTS, c) * value_bytes).kept() for c in range(3)]
    finest = (1 / job.number(Row.STARTS, 3)).kept()
    lanes, last = code.floats(0, 1, 2, 3), (job.number(Row.TO_X, 3) - 1).kept()
    for index in code.range(job.whole(Row.TO_Y, 3)):
        row = code.integer(index).as_vector().kept()
        shown_of_row = _shown(job, 1, row).kept()
        for group in code.range(width + 3 >> 2):
            # Lanes beyond the row's end repeat its last pixel.
            columns = (code.integer(group * 4).as_vector() + lanes).min(last).kept()
            x, y = (_position(job, axis, columns, row, finest) for axis in (0, 1))
            stored = (_planar if is_planar else _packed)(code, job, x, y)
            shown = (_shown(job, 0, columns) * shown_of_row).kept()
            offsets = _as_ints(columns).plus_ints(width * index).times_ints(step).kept()
            places = [offsets.int_in_lane(lane).kept() for lane in range(4)]
            for channel in code.unrolled(range(3)):
                padding = job.number(Row.PADDING, channel)
                level = (_level(job, channel, stored) - padding) * shown + (padding + 0.5)
                level = level.apply("floor")
                value = level * job.number(Row.GAINS, channel) + job.number(Row.BIASES, channel)
                value = (value + WHOLE if dtype == "uint8" else value).kept()
                for lane, place in enumerate(places):
                    (starts[channel] + place).store_lane(0, value, lane, value_bytes)


def _position(job: Job, axis: int, columns: Vector, row: Vector, step: Vector) -> Vector:
    """Where the pixels lie along one axis of the picture, whose edge is repeated."""
    a, b, c = (job.number(Row.TO_X + axis, column) for column in range(3))
    exact = (a * columns + (b * row + c)).max(0).min(job.number(Row.READ, axis) - 1)
    return ((exact * job.number(Row.STARTS, 3)).apply("nearest") * step).kept()


def _shown(job: Job, axis: int, places: Vector) -> Vector:
    """How much of the picture shows through the padding, along one axis."""
    within = (places - job.number(Row.EDGES, axis)).min(job.number(Row.EDGES, axis + 2) - places)
    return (within * job.number(Row.PADDING, 3)).max(0).min(1)


def _packed(code: Code, job: Job, x: Vector, y: Vector) -> list[Vector]:
    left, top = x.apply("floor").kept(), y.apply("floor").kept()
    upper = _lanes(_as_ints(top).times_ints(job.stride).plus_ints(_as_ints(left) << 2))
    rows = [job.picture, (job.picture + job.stride).kept()]
    corners = [_gathered(code, row, upper, offset) for row in rows for offset in (0, 4)]
    across, down = (x - left).kept(), (y - top).kept()
    return [
        _mixed([_byte(word, channel) for word in corners], across, down) for channel in range(3)
    ]


def _planar(code: Code, job: Job, x: Vector, y: Vector) -> list[Vector]:
    """Colour is taken from the nearest sample."""
    left, top = x.apply("floor").kept(), y.apply("floor").kept()
    upper = _lanes(_as_ints(top).times_ints(job.stride).plus_ints(_as_ints(left)))
    pairs = [
        _gathered(code, row, upper) for row in (job.picture, (job.picture + job.stride).kept())
    ]
    corners = [_byte(pair, column) for pair in pairs for column in (0, 1)]
    luma = _mixed(corners, (x - left).kept(), (y - top).kept())
    along = (_as_ints(x) >> job.column_shift).times_ints(job.colour_step)
    nearest = _lanes((_as_ints(y) >> job.row_shift).times_ints(job.colour_stride).plus_ints(along))
    return [luma, *(_byte(_gathered(code, at, nearest), 0).kept() for at in (job.blue, job.red))]


def _level(job: Job, channel: int, stored: list[Vector]) -> Vector:
    total = job.number(Row.COLOURS + channel, 3)
    for column, values in enumerate(stored):
        total = values * job.number(Row.COLOURS + channel, column) + total
    return total.max(0).min(255)


def _patch(code: Code, job: Job, is_planar: bool) -> None:
    """Scales a part of the picture to a packed one, with the channels as they are stored. Each of
    its rows is mixed from the picture's rows, and then from that row's columns."""
    width, height, across, down = (job.whole(Row.READ, column) for column in range(4))
    columns = (job.order + 16 * Row.TABLES).kept()
    column_bytes, row_bytes = (across * 4 + 4).kept(), (down * 4 + 4).kept()
    rows = (columns + column_bytes * width).kept()
    _to_integers(code, columns, width, across)
    _to_integers(code, rows, height, down)
    first = columns.load_int().kept()
    end = ((columns + column_bytes * (width + -1)).load_int() + across).kept()
    for row in code.range(height):
        mix = partial(_mix_rows, code, (rows + row_bytes * row).kept(), (down + 1 >> 1).kept())
        if is_planar:
            _mix_planes(code, job, mix, first, end)
        else:
            mix(job.picture, job.stride, 0, first * 4, end * 4, job.rows)
        for column in code.range(width):
            table, total = (columns + column_bytes * column).kept(), _half(code, TOTAL_BITS)
            pixels = (job.rows + table.load_int() * 8).kept()
            for pair in code.range(across + 1 >> 1):
                two = (pixels + pair * 16).load(0).kept()
                by_channel = two.shuffled(two, (0, 4, 1, 5, 2, 6, 3, 7), 2)
                total.set(by_channel.dot_pairs((table + pair * 4).splat(4)).plus_ints(total))
            total.set(total >> TOTAL_BITS)
            total.set(total.narrowed(total, "int16"))
            to = job.result + (width * row + column) * 4
            to.store_lane(0, total.narrowed(total, "uint8"), 0)


def _to_integers(code: Code, tables: Int, count: Int, taps: Int) -> None:
    """Rewrites each table where it lies, and ends its weights with a zero. Rounding their running
    total keeps their sum exact."""
    for index in code.range(count):
        table = (tables + (taps * 4 + 4) * index).kept()
        table.store_int(0, table.splat(0).lane_as_int(0))
        total, given = code.vector(0).kept(), code.integer(0).kept()
        for tap in code.range(taps):
            total.set((table + tap * 4).splat(4) * 2**WEIGHT_BITS + total)
            due = total.apply("nearest").lane_as_int(0).kept()
            (table + tap * 2).store_int(4, due - given, 2)
            given.set(due)
        (table + taps * 2).store_int(4, code.integer(0), 2)


def _mix_planes(code: Code, job: Job, mix: Callable[..., None], first: Int, end: Int) -> None:
    """Mixes the rows of each plane, and then joins them pixel by pixel."""

    def colour_at(column: Int) -> Int:
        return (column >> job.column_shift) * job.colour_step

    luma, blue, red = ((job.rows + job.row_bytes * number).kept() for number in (1, 2, 3))
    mix(job.picture, job.stride, 0, first, end, luma)
    for plane, to in ((job.blue, blue), (job.red, red)):
        mix(plane, job.colour_stride, job.row_shift, colour_at(first), colour_at(end) + 1, to)
    for index in code.range(end - first):
        column = (first + index).kept()
        sample, pixel = (colour_at(column) * 2).kept(), (job.rows + column * 8).kept()
        for channel, value in enumerate((luma + column * 2, blue + sample, red + sample)):
            pixel.store_int(2 * channel, value.load_int(), 2)


def _mix_rows(
    code: Code,
    table: Int,
    pairs: Int,
    plane: Int,
    stride: Int,
    shift: Int | int,
    start: Int,
    end: Int,
    to: Int,
) -> None:
    """Gives a 16-bit integer for each of a row's bytes from `start` to `end`, sixteen at a time."""
    top, at, end = table.load_int().kept(), code.variable(start), end.kept()
    spare_bits = WEIGHT_BITS - ROW_BITS
    with code.loop() as only_while:
        only_while(at < end)
        totals = [_half(code, spare_bits) for _ in range(4)]
        for pair in code.range(pairs):
            upper, lower = (
                (plane + at + (top + pair * 2 + row >> shift) * stride).load(0).kept()
                for row in (0, 1)
            )
            weights = (table + pair * 4).splat(4).kept()
            for first in (0, 8):
                lanes = [first + lane + side for lane in range(8) for side in (0, 16)]
                both = upper.shuffled(lower, lanes, 1).kept()
                for total, half in zip(totals[first // 4 :], HALVES, strict=False):
                    total.set(both.widened(half).dot_pairs(weights).plus_ints(total))
        for part in (0, 1):
            low, high = (total >> spare_bits for total in totals[2 * part : 2 * part + 2])
            (to + at * 2).store(16 * part, low.narrowed(high, "int16"))
        at.set(at + 16)


def _half(code: Code, bits: int) -> Vector:
    """A sum that starts from this is rounded when it loses these bits."""
    return code.bits(1 << bits - 1).kept()


def _as_ints(values: Vector) -> Vector:
    """The nearest whole numbers. It is quicker than `to_ints`, but for small, positive ones."""
    return (values + WHOLE) & values.code.bits(DIGITS)


def _lanes(ints: Vector) -> list[Int]:
    ints = ints.kept()
    return [ints.int_in_lane(lane).kept() for lane in range(4)]


def _gathered(code: Code, base: Int, places: list[Int], offset: int = 0) -> Vector:
    words = (base + places[0]).splat(offset)
    for lane in (1, 2, 3):
        words = (base + places[lane]).load_lane(offset, words, lane)
    return code.variable(words)


def _byte(words: Vector, index: int) -> Vector:
    return ((words >> 8 * index if index else words) & words.code.bits(255)).from_ints()


def _mixed(corners: list[Vector], across: Vector, down: Vector) -> Vector:
    def between(first: Vector, second: Vector, share: Vector) -> Vector:
        first = first.kept()
        return (second - first) * share + first

    upper, lower = (between(corners[at], corners[at + 1], across) for at in (0, 2))
    return between(upper, lower, down).kept()
