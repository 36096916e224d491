"""Finds the places of the largest values, as a detector's head does with its scores."""

from collections.abc import Iterator

import numpy as np

from tierwise.compiler.cursors import Cursor, Sink
from tierwise.compiler.emitter import Code, Int, Span
from tierwise.compiler.schedule import Call
from tierwise.compiler.tensors import Tensor


def calls(sink: Sink[Tensor], x: Tensor) -> Iterator[Call]:
    """Ranks along the last axis, where the sink has one spare place. Of equals, the first wins."""
    for batch in np.ndindex(x.shape[:-2]):
        yield Call(_rank, (sink.views[0][batch], x[batch]))


def _rank(code: Code, all_places: Cursor, all_values: Cursor) -> None:
    """An insertion sort. Most values are smaller than all that are kept, and cost one look."""
    for row in code.range(all_values.shape[0]):
        places, values = all_places.at(row), all_values.at(row)
        _insert_each(code, places, values)


def _insert_each(code: Code, places: Cursor, values: Cursor) -> None:
    def place(index: Int) -> Cursor:
        return places.part(0, Span(0, index, 1))

    kept = code.integer(0).kept()
    for index in code.range(values.shape[0]):
        value, slot = values.at(index).splat().kept(), code.variable(kept)
        with code.loop() as leave_unless:
            leave_unless(slot > 0)
            ahead = place(slot + -1).splat(0).kept()
            leave_unless((values.at(ahead.lane_as_int(0)).splat() < value).is_any_set())
            place(slot).store(ahead, 0)
            slot.set(slot + -1)
        place(slot).store(code.integer(index).as_vector(), 0)
        kept.set(kept + (kept < places.shape[0] - 1))
