"""Rewrites the plain numbers that stand for a length, as in `x / 640` or `index % 80`."""

from collections.abc import Iterable

import numpy as np

from tierwise.build.graphs.resize.axes import FixedSizeError, new_length, old_length
from tierwise.build.graphs.resize.trace import Step

SCALING = {"Mul", "Div"}
LIMITING = {"Clip", "Min", "Max", "Less", "Greater", "LessOrEqual", "GreaterOrEqual"}
ARITHMETIC = SCALING | LIMITING | {"Mod", "Add", "Sub"}
MOST_NUMBERS = 64
# Smaller numbers are left alone, because they appear everywhere, as in halves and activations.
LEAST_LENGTH, LEAST_SIDE = 3, 32


def rewrite_numbers(step: Step, is_in_head: bool) -> None:
    node, trace = step.node, step.trace
    if node.op_type not in ARITHMETIC:
        return
    lengths = []
    for name in node.input:
        if name in trace.sums and node.op_type in SCALING:
            lengths.append((old_length(trace.sums[name]), new_length(trace.sums[name])))
        if axis := trace.indices.get(name):
            ends = [axis[start:] for start in range(len(axis))] + [(factor,) for factor in axis]
            lengths += [(old_length(end), new_length(end)) for end in ends]
    lengths = [pair for pair in lengths if pair[0] >= LEAST_LENGTH]
    sides = [(s.old, s.new) for s in (trace.frame.x, trace.frame.y) if s.old >= LEAST_SIDE]
    is_placed = not trace.placed.isdisjoint(node.input)
    # If a number equals both a side of the picture and the length of the indexed axis, it is taken
    # for the axis.
    sides = [side for side in sides if is_in_head and side[0] not in dict(lengths)]
    if is_placed and node.op_type in LIMITING:
        sides += [(old - 1, new - 1) for old, new in sides]
    for index, name in enumerate(node.input):
        if name not in trace.weights or np.prod(trace.weights[name].dims) > MOST_NUMBERS:
            continue
        old = step.constant(index)
        if old.dtype.kind not in "fi" or (old.size > 4 and np.unique(old).size > 4):
            continue  # learnt weights may meet a length by chance
        values = old.ravel().tolist()
        new = [_renamed(value, [*lengths, *sides], node.op_type) for value in values]
        if new == values:
            continue
        shrinks = max(map(abs, values)) < 1 if node.op_type == "Mul" else node.op_type == "Div"
        if not (lengths or is_placed or shrinks):
            raise FixedSizeError("uses a number that may or may not be the picture's side")
        step.set_constant(index, np.reshape(new, old.shape))
        trace.placed.update(node.output if not lengths else ())
    for bound in ("min", "max") if is_placed else ():  # Clip, before opset 11
        if (value := step.attribute(bound)) is not None:
            step.set_attribute(bound, float(_renamed(value, sides, node.op_type)))


def _renamed(value: float, lengths: Iterable[tuple[int, int]], operator: str) -> float:
    meanings = {float(new) for old, new in lengths if value == old}
    if operator in SCALING:
        meanings |= {1 / new for old, new in lengths if abs(value * old - 1) < 1e-3}
    if len(meanings) > 1:
        raise FixedSizeError(f"uses the number {value:g}, which may be a width or a height")
    return meanings.pop() if meanings else value
