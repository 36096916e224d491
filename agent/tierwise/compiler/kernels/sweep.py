"""Kernels that visit each output once, in any shape and layout: formulas, reductions and
lookups."""

from collections.abc import Callable, Iterator, Sequence
from math import inf, prod

from tierwise.compiler.arithmetic import FUNCTIONS
from tierwise.compiler.cursors import Cursor, Sink
from tierwise.compiler.emitter import Code, Vector
from tierwise.compiler.operations import WORK_OF_AN_ELEMENT
from tierwise.compiler.schedule import Call, pieces
from tierwise.compiler.tensors import Tensor
from tierwise.compiler.weights import LANES

UNROLLED = 4 * LANES
IDENTITIES = {"Add": 0.0, "Mul": 1.0, "Max": -inf, "Min": inf}

# Gives the results for a stretch of the last axis, one for each vector. It gets that stretch of
# each input.
Results = Callable[..., Sequence[Vector | None]]


def map_calls(sink: Sink[Tensor]) -> Iterator[Call]:
    return _calls(sink, (), _nothing)


def reduce_calls(sink: Sink[Tensor], x: Tensor, function: str) -> Iterator[Call]:
    """`x` has the sink's shape, followed by the axes to reduce."""
    return _calls(sink, (x,), _reduced, function)


def lookup_calls(sink: Sink[Tensor], x: Tensor, indices: Tensor) -> Iterator[Call]:
    """`x` has the sink's shape, followed by the axis in which `indices` choose."""
    return _calls(sink, (x, indices), _looked_up)


def _calls(
    sink: Sink[Tensor], inputs: tuple[Tensor, ...], results: Results, *settings: str
) -> Iterator[Call]:
    rank = len(sink.shape)
    views = _simplified([*sink.views, *inputs], rank)
    work = WORK_OF_AN_ELEMENT * max(view.size for view in views)
    is_flat = len(views[0].shape) == 1
    for piece in pieces(views[0].shape[0], work, multiple=UNROLLED if is_flat else 1):
        parts = [view[piece] for view in views]
        part = Sink(tuple(parts[: len(sink.views)]), sink.formula)
        yield Call(_sweep, (part, results, settings, *parts[len(sink.views) :]))


def _simplified(views: list[Tensor], rank: int) -> list[Tensor]:
    """Orders the first `rank` axes as the output lies in memory, merges those that can be merged,
    and puts one last that fills a vector."""

    def permuted(order: Sequence[int]) -> list[Tensor]:
        return [view.permuted([*order, *range(len(order), len(view.shape))]) for view in views]

    def rest(view: Tensor) -> tuple[int, ...]:
        return view.shape[rank:]

    views = permuted(views[0].order)
    shape = [1, *views[0].shape]
    for axis in reversed(range(rank)):
        merged = [*shape[:axis], prod(shape[axis : axis + 2]), *shape[axis + 2 :]]
        if all(view.can_reshape((*merged, *rest(view))) for view in views):
            shape = merged
    views = [view.reshaped((*shape, *rest(view))) for view in views]
    axes = range(len(shape))
    is_gathered = all(view.buffer.dtype == "float32" for view in views)
    last = max(axes, key=lambda axis: (min(shape[axis], LANES - 1), axis)) if is_gathered else -1
    return permuted([*(axis for axis in axes if axis != axes[last]), axes[last]])


def _sweep(
    code: Code, sink: Sink[Cursor], results: Results, settings: tuple[str, ...], *inputs: Cursor
) -> None:
    if len(sink.shape) > 1:
        for index in code.range(sink.shape[0]):
            _sweep(code, sink.at(index), results, settings, *(x.at(index) for x in inputs))
        return
    for span in code.spans(sink.shape[0], UNROLLED):
        lanes, outputs = range(0, span.length, LANES), sink.part(0, span)
        found = results(code, lanes, *(x.part(0, span) for x in inputs), *settings)
        for lane, result in zip(lanes, found, strict=True):
            outputs.store(result, lane)


def _nothing(_: Code, lanes: range) -> list[None]:
    return [None] * len(lanes)


def _reduced(code: Code, lanes: range, x: Cursor, function: str) -> list[Vector]:
    totals = [code.vector(IDENTITIES[function]).kept() for _ in lanes]

    def take(part: Cursor) -> None:
        if len(part.shape) > 1:
            for index in code.range(part.shape[0]):
                take(part.at(index))
        else:
            for lane, total in zip(lanes, totals, strict=True):
                total.set(FUNCTIONS[function](part.load(lane), total))

    take(x.permuted([*range(1, len(x.shape)), 0]))
    return totals


def _looked_up(code: Code, lanes: range, x: Cursor, indices: Cursor) -> list[Vector]:
    """An index counts from the end if it is negative, and can never lead outside `x`."""
    results, (count, length) = [code.vector(0).kept() for _ in lanes], x.shape
    for first, result in code.unrolled(zip(lanes, results, strict=True)):
        given = indices.load(first).kept()
        index = (given + ((given < 0) & length)).max(0).min(length - 1).kept()
        for lane in code.unrolled(range(min(LANES, count - first))):
            chosen = x[first + lane].at(index.lane_as_int(lane))
            result.set(chosen.base.load_lane(chosen.bytes_to(), result, lane))
    return results
