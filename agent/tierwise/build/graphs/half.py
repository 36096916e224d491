"""Converts a float graph to fp16, but keeps in fp32 whatever fp16 cannot hold.

onnxruntime's own converter is not used, because it clamps such weights, and passes fp16 even
between two operators that it was told to leave alone.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST

from tierwise.build.graphs.graph import copy_of, fed_inputs, opset_of
from tierwise.formats.model import Tensors
from tierwise.native.runtime.cpu import CpuModel

FP16 = np.finfo(np.float16)
# A tensor can be fp16 if its largest value is in this range. The upper limit leaves room for
# pictures unlike the samples. Under the lower limit, most of its values would be subnormal, which a
# GPU may flush to zero.
LOWEST_PEAK, HIGHEST_PEAK = 16 * float(FP16.smallest_normal), float(FP16.max) / 8
# These operators divide by their weights, which magnifies the rounding of very small weights.
DIVIDING = {"BatchNormalization", "Div"}
# These stay in fp32, because an attribute fixes their output type or runtimes lack an fp16 form.
ALWAYS_FP32 = {"Cast", "CastLike", "EyeLike", "RandomNormalLike", *DEFAULT_OP_BLOCK_LIST}


def in_half(
    model: onnx.ModelProto, calibration: Iterable[Tensors], exempt: Collection[str]
) -> onnx.ModelProto:
    """`model` must have its constants folded and its nodes named. Nodes in `exempt` stay in
    fp32."""
    types = element_types(model)
    floats = {name for name, element in types.items() if element == TensorProto.FLOAT}
    weights = {w.name: numpy_helper.to_array(w) for w in model.graph.initializer}
    peaks = _peaks(model, sorted(floats - weights.keys()), calibration)
    peaks |= {name: np.abs(weights[name]).max(initial=0) for name in floats & weights.keys()}
    unfit = {n for n, peak in peaks.items() if peak and not LOWEST_PEAK <= peak <= HIGHEST_PEAK}
    unfit |= _kept_from_zero(model, {n for n in unfit & weights.keys() if peaks[n] < LOWEST_PEAK})

    def can_halve(node: onnx.NodeProto) -> bool:
        tensors = set(filter(None, (*node.input, *node.output)))
        divisors = tensors & floats & weights.keys() if node.op_type in DIVIDING else ()
        return (
            node.name not in exempt
            and node.op_type not in ALWAYS_FP32
            and node.domain in ("", "ai.onnx")
            and not any(subgraphs(node))
            and tensors <= types.keys() - unfit
            and not any(_has_subnormals(weights[name]) for name in divisors)
        )

    halved = {node.name for node in _on_pixels(model) if can_halve(node)}
    return _converted(model, halved, floats)


def element_types(model: onnx.ModelProto) -> dict[str, int]:
    """The element type of every tensor whose type can be inferred."""
    graph = onnx.shape_inference.infer_shapes(model).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    types = {value.name: value.type.tensor_type.elem_type for value in values}
    types |= {weight.name: weight.data_type for weight in graph.initializer}
    return {name: element for name, element in types.items() if element}


def subgraphs(node: onnx.NodeProto) -> Iterator[onnx.GraphProto]:
    return (attribute.g for attribute in node.attribute if attribute.HasField("g"))


def _peaks(
    model: onnx.ModelProto, names: list[str], calibration: Iterable[Tensors]
) -> dict[str, float]:
    """The largest magnitude that each of these tensors takes."""
    probed = copy_of(model)
    for name in names:
        probed.graph.node.append(helper.make_node("Abs", [name], [f"{name}/abs"]))
        probed.graph.node.append(helper.make_node("ReduceMax", [f"{name}/abs"], [f"{name}/peak"]))
        probed.graph.output.append(
            helper.make_tensor_value_info(f"{name}/peak", TensorProto.FLOAT, None)
        )
    run, peaks = CpuModel(probed.SerializeToString()), defaultdict[str, float](float)
    for outputs in map(run, calibration):
        for name in names:
            peaks[name] = outputs[f"{name}/peak"].max(initial=peaks[name]).item()
    return peaks


def _kept_from_zero(model: onnx.ModelProto, epsilons: set[str]) -> set[str]:
    """The tensors that an added epsilon keeps from being zero. In fp16 the epsilon would vanish,
    and a later division or logarithm would give infinity."""
    guarded: set[str] = set()
    for node in model.graph.node:
        adds_one = node.op_type in ("Add", "Max", "Clip") and epsilons.intersection(node.input)
        passes_on = node.op_type in ("Sqrt", "Pow", "Expand") and node.input[0] in guarded
        if adds_one or passes_on:
            guarded.update(node.output)
    return guarded


def _has_subnormals(values: np.ndarray) -> bool:
    return bool(((values != 0) & (np.abs(values) < FP16.smallest_normal)).any())


def _on_pixels(model: onnx.ModelProto) -> Iterator[onnx.NodeProto]:
    """The nodes that compute on the picture's values. The other nodes compute shapes, which must
    stay exact."""
    reached = {value.name for value in fed_inputs(model)}
    for node in model.graph.node:
        if node.op_type not in ("Shape", "Size") and reached.intersection(_reads(node)):
            reached.update(node.output)
            yield node


def _converted(model: onnx.ModelProto, halved: set[str], floats: set[str]) -> onnx.ModelProto:
    """Converts the `halved` nodes. Each tensor keeps its name for the fp32 value, and gets a twin
    in fp16. Whichever of them nothing reads is then dropped."""
    model = copy_of(model)
    graph, nodes, twins = model.graph, [], dict[str, str]()
    weights = {weight.name: weight for weight in graph.initializer}

    def twin_of(name: str) -> str:
        if name not in twins:
            twin = twins[name] = f"{name}/fp16"
            if name in weights:
                values = numpy_helper.to_array(weights[name]).astype(np.float16)
                graph.initializer.append(numpy_helper.from_array(values, twin))
            else:
                nodes.append(helper.make_node("Cast", [name], [twin], to=TensorProto.FLOAT16))
        return twins[name]

    for node in graph.node:
        slots = _half_inputs(node, opset_of(model)) if node.name in halved else []
        slots = [slot for slot in slots if node.input[slot] in floats]
        for slot in slots:
            node.input[slot] = twin_of(node.input[slot])
        nodes.append(node)
        for slot, name in enumerate(node.output):
            if slots and name in floats:
                node.output[slot] = twins[name] = f"{name}/fp16"
                nodes.append(helper.make_node("Cast", [twins[name]], [name], to=TensorProto.FLOAT))

    read = {name for node in nodes for name in _reads(node)} | {out.name for out in graph.output}
    kept_nodes = [node for node in nodes if read.intersection(node.output)]
    kept_weights = [weight for weight in graph.initializer if weight.name in read]
    inputs = [value for value in graph.input if value.name not in weights]
    mixed = helper.make_graph(kept_nodes, graph.name, inputs, graph.output, kept_weights)
    graph.CopyFrom(mixed)
    model.ir_version = max(model.ir_version, 4)  # before that, weights had to be inputs too
    return model


def _half_inputs(node: onnx.NodeProto, opset: int) -> list[int]:
    """The positions of the inputs that may be fp16. A Resize's scales, for example, may not. The
    list is empty if the operator cannot give fp16."""
    schema = onnx.defs.get_schema(node.op_type, opset)
    formal = [schema.inputs[min(slot, len(schema.inputs) - 1)] for slot in range(len(node.input))]
    slots = [slot for slot, given in enumerate(formal) if "tensor(float16)" in given.types]
    is_able = any("tensor(float16)" in given.types for given in schema.outputs)
    return [slot for slot in slots if formal[slot].name != "roi"] if is_able else []


def _reads(node: onnx.NodeProto) -> Iterator[str]:
    yield from node.input
    for graph in subgraphs(node):
        yield from (name for inner in graph.node for name in _reads(inner))
        yield from (output.name for output in graph.output)
