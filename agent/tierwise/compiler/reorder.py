"""Moves a pointwise convolution ahead of the enlargement that feeds it. Both are linear, and one
mixes only channels and the other only pixels, so the result is the same for less work."""

from collections import Counter
from dataclasses import replace

from tierwise.compiler.operations import POINTWISE, Graph, Operation
from tierwise.compiler.tensors import Tensor


def with_enlargements_last(graph: Graph) -> Graph:
    """It must come before fusing, while no operation has a formula of its own."""
    readers = Counter(t.buffer for operation in graph.operations for t in operation.reads)
    enlargements = {
        operation.output.broadcast((1, *operation.output.shape)): operation
        for operation in graph.operations
        if operation.kind == "resample"
        and operation.output.size > operation.inputs[0].size
        and readers[operation.output.buffer] == 1
    }
    operations: list[Operation] = []
    for operation in graph.operations:
        is_pointwise = operation.kind == "convolve" and operation.settings == POINTWISE
        enlargement = enlargements.get(operation.inputs[0]) if is_pointwise else None
        if enlargement and operation.output.shape[:-1] == operation.inputs[0].shape[:-1]:
            operations.remove(enlargement)
            operations += _swapped(enlargement, operation)
        else:
            operations.append(operation)
    return replace(graph, operations=operations)


def _swapped(enlargement: Operation, convolution: Operation) -> tuple[Operation, Operation]:
    (small, *filters), weights = enlargement.inputs, convolution.inputs[1]
    mixed = Tensor.new((1, *small.shape[:-1], convolution.output.shape[-1]))
    return (
        replace(convolution, inputs=(small.broadcast((1, *small.shape)), weights), output=mixed),
        replace(enlargement, inputs=(mixed[0], *filters), output=convolution.output[0]),
    )
