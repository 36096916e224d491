"""Drops the dead channels of inverted residual blocks.

Such a block widens its input, filters each channel alone, and narrows it again. Training can leave
a filter all zeros, so that its channel is a constant. In MediaPipe's hand model, that is so for
half of the channels of the last blocks.
"""

from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np
from onnx import NodeProto

from tierwise.compiler.read.node import Value
from tierwise.compiler.tensors import Array
from tierwise.compiler.weights import LANES

ACTIVATIONS = ("Relu", "Clip", "LeakyRelu", "HardSwish")


class _Layer(NamedTuple):
    """A convolution with a bias, and the activation after it."""

    conv: NodeProto
    activation: NodeProto
    filters: Array
    bias: Array


def prune(
    nodes: Sequence[NodeProto],
    outputs: Collection[str],
    values: dict[str, Value],
    activate: Callable[[NodeProto, Array], Array],
) -> None:
    """Gives the three convolutions of each such block smaller weights, in `values`."""
    uses = Counter([*outputs, *(name for node in nodes for name in node.input)])
    makers = {node.output[0]: node for node in nodes if uses[node.output[0]] == 1}

    def weights_of(conv: NodeProto | None) -> tuple[Array, Array] | None:
        names = conv.input[1:] if conv and conv.op_type == "Conv" else ()
        own = [values.get(name) for name in names if uses[name] == 1]
        match own:
            case [np.ndarray(ndim=4) as filters, np.ndarray() as bias]:
                return filters, bias
        return None

    def layer_before(node: NodeProto) -> _Layer | None:
        activation = makers.get(node.input[0])
        if not activation or activation.op_type not in ACTIVATIONS:
            return None
        conv, are_fixed = makers.get(activation.input[0]), values.keys() >= {*activation.input[1:]}
        weights = weights_of(conv)
        return _Layer(conv, activation, *weights) if conv and weights and are_fixed else None

    for last in nodes:
        narrowing = weights_of(last)
        middle = layer_before(last) if narrowing and _is_pointwise(last, narrowing[0]) else None
        first = middle and layer_before(middle.conv)
        if not (narrowing and middle and first and _groups(first.conv) == 1):
            continue
        is_dead = _dead_channels(middle.filters)
        if is_dead.any() and _groups(middle.conv) == len(middle.filters) == len(first.filters):
            constants = activate(middle.activation, middle.bias)[is_dead].astype(float)
            filters, bias = narrowing
            values[last.input[1]] = filters[:, ~is_dead]
            values[last.input[2]] = bias + (filters[:, is_dead, 0, 0] * constants).sum(1)
            for layer in (first, middle):
                values[layer.conv.input[1]] = layer.filters[~is_dead]
                values[layer.conv.input[2]] = layer.bias[~is_dead]
            next(a for a in middle.conv.attribute if a.name == "group").i = (~is_dead).sum()


def _dead_channels(filters: Array) -> Array:
    """As many as leave the others in whole pairs of vectors."""
    is_dead = ~filters.any(axis=(1, 2, 3))
    spared = -(~is_dead).sum() % (2 * LANES) if not is_dead.all() else len(filters)
    return is_dead & (is_dead.cumsum() > spared)


def _groups(conv: NodeProto) -> int:
    return next((one.i for one in conv.attribute if one.name == "group"), 1)


def _is_pointwise(conv: NodeProto, filters: Array) -> bool:
    pads = next((one.ints for one in conv.attribute if one.name == "pads"), ())
    return filters.shape[2:] == (1, 1) and _groups(conv) == 1 and not any(pads)
