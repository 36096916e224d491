"""Lets a CPU compute an fp16 graph as a GPU would.

onnxruntime's CPU provider computes such a graph in fp32, which hides its overflows.
"""

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from tierwise.build.graphs.graph import copy_of
from tierwise.build.graphs.half import element_types, subgraphs

HALF, FULL = TensorProto.FLOAT16, TensorProto.FLOAT


def with_real_rounding(model: onnx.ModelProto) -> onnx.ModelProto:
    """An fp32 graph that rounds to fp16, range included, wherever `model` holds an fp16 tensor."""
    types, model = element_types(model), copy_of(model)
    widen(model.graph)
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        for slot, name in enumerate(node.output):
            if types.get(name) == HALF:
                exact = node.output[slot] = f"{name}/exact"
                nodes.append(helper.make_node("Cast", [exact], [f"{name}/rounded"], to=HALF))
                nodes.append(helper.make_node("Cast", [f"{name}/rounded"], [name], to=FULL))
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    return model


def widen(graph: onnx.GraphProto) -> None:
    attributes = [attribute for node in graph.node for attribute in node.attribute]
    for tensor in (*graph.initializer, *(attribute.t for attribute in attributes)):
        if tensor.data_type == HALF:
            values = numpy_helper.to_array(tensor).astype(np.float32)
            tensor.CopyFrom(numpy_helper.from_array(values, tensor.name))
    for attribute in attributes:
        if attribute.name in ("to", "dtype") and attribute.i == HALF:
            attribute.i = FULL
    for value in (*graph.input, *graph.value_info, *graph.output):
        if value.type.tensor_type.elem_type == HALF:
            value.type.tensor_type.elem_type = FULL
    for node in graph.node:
        for inner in subgraphs(node):
            widen(inner)
