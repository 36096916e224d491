"""Finds the inputs of a graph that take one of its outputs from the frame before."""

import re
from collections.abc import Collection
from typing import NamedTuple

import onnx
from onnx import TensorProto

from tierwise.build.graphs.graph import fed_inputs, shape_of
from tierwise.build.graphs.state_shapes import TYPES

# Words that only mark a tensor as going in or coming out. They are ignored when names are matched.
SIDES = {"in", "input", "prev", "previous", "past", "old", "last", "init", "initial"}
SIDES |= {"out", "output", "next", "present", "new", "updated", "n"}
STATE_TYPES = {*TYPES, TensorProto.FLOAT16}  # `adapt` adds the casts


class Pair(NamedTuple):
    """`outputs` are those that could feed `input`, the likeliest first."""

    input: str
    outputs: tuple[str, ...]
    is_by_name: bool


def named_pairs(model: onnx.ModelProto) -> dict[str, str]:
    """Maps each input to the output with a matching name, as in r1i and r1o, or state_in and
    state_out."""
    pairs: dict[str, str] = {}
    for value in fed_inputs(model):
        stem = _stem(value.name)
        twins = [o.name for o in model.graph.output if _stem(o.name) == stem and _fits(value, o)]
        if stem and len(twins) == 1 and twins[0] not in pairs.values():
            pairs[value.name] = twins[0]
    return pairs


def state_pairs(
    model: onnx.ModelProto, extras: Collection[str], sure: Collection[str]
) -> list[Pair]:
    """Pairs inputs with outputs, first by name and then by shape. `extras` are the inputs other
    than the image. Those in `sure` look like constants, so they are never paired by shape alone."""
    named = {name: output for name, output in named_pairs(model).items() if name in extras}
    pairs = [Pair(name, (output,), True) for name, output in named.items()]
    free = [output for output in model.graph.output if output.name not in named.values()]
    taken: set[str] = set()
    for value in fed_inputs(model):
        shape = shape_of(value)
        if value.name not in extras or value.name in (*named, *sure) or len(shape) < 2:
            continue
        alike = [o.name for o in free if shape_of(o) == shape and _fits(value, o)]
        alike.sort(key=taken.__contains__)
        # One output must remain for the result.
        if (
            any((side or 1) > 1 for side in shape)
            and set(alike) - taken
            and len(free) > len(taken) + 1
        ):
            pairs.append(Pair(value.name, tuple(alike), False))
            taken.add(alike[0])
    return pairs


def _stem(name: str) -> str:
    name = re.sub(r"(?<=\d)[io]$|(?<=^[hc])[0n]$|(?<=^[hc])_0$", "", name)
    words = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+", name)
    return " ".join(word for word in map(str.lower, words) if word not in SIDES)


def _fits(fed: onnx.ValueInfoProto, given: onnx.ValueInfoProto) -> bool:
    ours, theirs = shape_of(fed), shape_of(given)
    return (
        fed.type.tensor_type.elem_type == given.type.tensor_type.elem_type in STATE_TYPES
        and len(ours) == len(theirs)
        and all(a == b or None in (a, b) for a, b in zip(ours, theirs, strict=True))
    )
