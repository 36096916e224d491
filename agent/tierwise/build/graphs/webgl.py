"""Rewrites a fixed-shape graph for onnxruntime-web's WebGL backend, or says why it cannot run."""

import onnx
from onnx import TensorProto, helper

from tierwise.build.graphs.graph import copy_of, opset_of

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
HARD_SLOPES = {"HardSigmoid": 0.2, "HardSwish": 1 / 6}
CLIP_INPUTS_OPSET = 11


def for_webgl(fixed: onnx.ModelProto) -> onnx.ModelProto:
    model = copy_of(fixed)
    _spell_out_hard_activations(model)
    _require_support(model)
    _prevent_fusion(model.graph)
    return model


def _spell_out_hard_activations(model: onnx.ModelProto) -> None:
    """Replaces HardSigmoid with a clipped line, and HardSwish with x times that line."""
    graph, nodes = model.graph, []

    def number(name: str, value: float) -> str:
        graph.initializer.append(helper.make_tensor(name, TensorProto.FLOAT, [], [value]))
        return name

    for node in graph.node:
        if node.op_type not in HARD_SLOPES:
            nodes.append(node)
            continue
        [x], [y], given = node.input, node.output, {a.name: a.f for a in node.attribute}
        slope = number(f"{y}_slope", given.get("alpha", HARD_SLOPES[node.op_type]))
        offset = number(f"{y}_offset", given.get("beta", 0.5))
        gate = y if node.op_type == "HardSigmoid" else f"{y}_gate"
        nodes.append(helper.make_node("Mul", [x, slope], [f"{y}_scaled"]))
        nodes.append(helper.make_node("Add", [f"{y}_scaled", offset], [f"{y}_line"]))
        if opset_of(model) < CLIP_INPUTS_OPSET:
            nodes.append(helper.make_node("Clip", [f"{y}_line"], [gate], min=0.0, max=1.0))
        else:
            bounds = [number(f"{y}_{bound}", bound) for bound in (0, 1)]
            nodes.append(helper.make_node("Clip", [f"{y}_line", *bounds], [gate]))
        if gate != y:
            nodes.append(helper.make_node("Mul", [x, gate], [y]))
    del graph.node[:]
    graph.node.extend(nodes)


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
    """Works around a bug in the WebGL backend. It fuses an activation into the convolution before
    it, and then reuses that shader for any later convolution of the same shape. It never fuses a
    LeakyRelu, so LeakyRelu replaces or precedes the activations."""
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
