"""Rewrites a fixed-shape graph for onnxruntime-web's WebGL backend, or says why it cannot run."""

import onnx
from onnx import TensorProto, helper

from tierwise.build.read.graph import copy_of, opset_of

OPERATORS = frozenset(
    """
    Abs Acos Add And Asin Atan AveragePool BatchNormalization Cast Ceil Clip Concat Constant Conv
    ConvTranspose Cos DepthToSpace Div Dropout Elu Equal Exp Flatten Floor Gather Gemm
    GlobalAveragePool GlobalMaxPool Greater Identity InstanceNormalization LRN LeakyRelu Less Log
    MatMul MaxPool Mul Neg Not Or PRelu Pad Pow ReduceLogSum ReduceMax ReduceMean ReduceMin
    ReduceProd ReduceSumSquare Relu Reshape Resize Shape Sigmoid Sin Slice Softmax Sqrt Squeeze
    Sub Sum Tan Tanh Tile Transpose Unsqueeze Xor
    """.split()  # noqa: SIM905
)
# Opset 13 turned attributes of these into inputs, which the backend does not read.
OPERATORS_BEFORE_13 = frozenset({"ReduceSum", "Split"})


def for_webgl(fixed: onnx.ModelProto) -> onnx.ModelProto:
    model = copy_of(fixed)
    _require_support(model)
    _prevent_fusion(model.graph)
    return model


def _require_support(model: onnx.ModelProto) -> None:
    supported = OPERATORS | (OPERATORS_BEFORE_13 if opset_of(model) < 13 else set())
    missing = {node.op_type for node in model.graph.node} - supported
    missing |= {
        f"{node.op_type} of opset {opset_of(model)}"
        for node in model.graph.node
        if node.op_type.startswith("Reduce") and len(node.input) > 1
    }
    if missing:
        raise ValueError(f"WebGL lacks {', '.join(sorted(missing))}")
    ends = (*model.graph.input, *model.graph.output)
    if any(value.type.tensor_type.elem_type != TensorProto.FLOAT for value in ends):
        raise ValueError("WebGL takes and gives float32 only")


def _prevent_fusion(graph: onnx.GraphProto) -> None:
    """The backend fuses an activation into the convolution before it, and then reuses that
    shader for a later convolution of the same shape. It never fuses a LeakyRelu."""
    convolved = {node.output[0] for node in graph.node if node.op_type == "Conv"}
    nodes = []
    for node in graph.node:
        if node.op_type == "Relu":
            node = helper.make_node("LeakyRelu", node.input, node.output, node.name, alpha=0.0)
        elif node.op_type in ("Clip", "Sigmoid") and node.input[0] in convolved:
            apart = f"{node.output[0]}_unfused"
            nodes.append(helper.make_node("LeakyRelu", node.input[:1], [apart], apart, alpha=1.0))
            node.input[0] = apart
        nodes.append(node)
    del graph.node[:]
    graph.node.extend(nodes)
