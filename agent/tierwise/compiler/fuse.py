"""Merges element-wise operations and copies into the operations that feed them."""

from collections import defaultdict
from dataclasses import replace

from tierwise.compiler.operations import Formula, Graph, Operation, leaves, with_leaves
from tierwise.compiler.tensors import Buffer, Tensor, inverse

# A longer formula would no longer fit in registers.
MOST_LEAVES = 48
# These kernels write their output themselves, and apply no formula.
WITHOUT_FORMULA = ("rank", "to_tiles")


def fused(graph: Graph) -> Graph:
    operations: dict[Operation, None] = {}  # a set that keeps its order
    writers = defaultdict[Buffer, list[Operation]](list)
    readers = defaultdict[Buffer, set[Operation | None]](set)
    for tensor in graph.outputs.values():
        readers[tensor.buffer].add(None)
    for operation in graph.operations:
        for tensor in operation.reads:
            readers[tensor.buffer].add(operation)

    def merged_with_a_producer(consumer: Operation) -> Operation | None:
        producers = [
            writers[tensor.buffer][0]
            for tensor in consumer.operands
            if len(writers[tensor.buffer]) == 1 and readers[tensor.buffer] == {consumer}
        ]
        # Once it has merged with another kind, it can take in no more.
        for producer in sorted(producers, key=lambda producer: producer.kind != "map"):
            if both := _merged(producer, consumer):
                del operations[producer]
                for tensor in both.reads:
                    readers[tensor.buffer] -= {producer, consumer}
                    readers[tensor.buffer].add(both)
                return both
        return None

    for operation in graph.operations:
        while operation.kind == "map" and (both := merged_with_a_producer(operation)):
            operation = both
        operations[operation] = None
        writers[operation.output.buffer].append(operation)
    return replace(graph, operations=list(operations))


def _merged(producer: Operation, consumer: Operation) -> Operation | None:
    """The producer, with the consumer's formula after its own. None if the consumer does not read
    the producer's whole output once, or if its tensors cannot be seen in the producer's shape."""
    made = producer.output
    read, *other_reads = (tensor for tensor in consumer.operands if tensor.buffer is made.buffer)
    if other_reads or not (made.is_whole and read.is_whole) or producer.kind in WITHOUT_FORMULA:
        return None
    shape = made.permuted(made.order).shape
    tensors = {t: t.permuted(read.order) for t in (consumer.output, *consumer.operands)}
    if not all(tensor.can_reshape(shape) for tensor in tensors.values()):
        return None
    views = {t: view.reshaped(shape).permuted(inverse(made.order)) for t, view in tensors.items()}

    def in_producer(leaf: Formula) -> Formula:
        if not isinstance(leaf, Tensor):
            return leaf
        return producer.formula if leaf == read else views[leaf]

    formula = with_leaves(consumer.formula, in_producer)
    is_short = len(list(leaves(formula))) <= MOST_LEAVES
    return replace(producer, output=views[consumer.output], formula=formula) if is_short else None
