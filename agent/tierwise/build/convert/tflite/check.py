"""Compares a converted graph with LiteRT's interpreter.

Comparing only the outputs would mislead. A correct conversion can end far from LiteRT if the model
rounds, ranks or chooses, and a wrong one can end close to it if the model saturates. So both graphs
are cut at such tensors. Each piece of our graph is fed LiteRT's values, and must reproduce LiteRT's
values at the next cut.
"""

from dataclasses import dataclass
from typing import Any

import flatbuffers
import numpy as np
import onnx
from onnx import helper

from tierwise.build.convert.tflite.flatbuffer import Array, Network, Tensor, kind_of, unpacked
from tierwise.build.convert.tflite.graph import TO_NCHW, TO_NHWC, Graph, Value, uint8_offset
from tierwise.build.convert.tflite.interpreter import Arrays, interpret_apart
from tierwise.build.convert.tflite.operators import landmarks
from tierwise.build.convert.tflite.operators.detection import POSTPROCESS
from tierwise.build.graphs.graph import copy_of
from tierwise.formats.model import Tensors
from tierwise.native.runtime.cpu import CpuModel

CUT_BEFORE = frozenset(
    f"""
    ARG_MAX ARG_MIN CAST CEIL EQUAL FLOOR FLOOR_DIV FLOOR_MOD GREATER GREATER_EQUAL LESS LESS_EQUAL
    LOGISTIC NOT_EQUAL ROUND SIGN SOFTMAX TOPK_V2 {POSTPROCESS}
    """.split()
)
WEIGHTED = {"BATCH_MATMUL", "CONV_2D", "DEPTHWISE_CONV_2D", "FULLY_CONNECTED", "TRANSPOSE_CONV"}
# Only MediaPipe has these operators, so LiteRT is fed our values in place of their outputs.
NOT_IN_LITERT = frozenset(landmarks.CONVERSIONS)
# Tolerances. The first two are shares of a tensor's largest value.
FLOAT_TOLERANCE = 2e-3  # LiteRT's own two sets of kernels differ by 5e-4 on a real model
HYBRID_TOLERANCE = 0.05  # with 8-bit weights alone, LiteRT rounds the activations, and we do not
QUANTISED_STEPS = 2
NEGLIGIBLE = 1e-6


class DisagreementError(Exception):
    """The converted graph does not give LiteRT's values. The message says where."""


@dataclass(frozen=True)
class Cut:
    tensor: Tensor
    value: Value
    tolerance: float = FLOAT_TOLERANCE

    def for_litert(self, ours: Array) -> Array:
        ours = ours.transpose(TO_NHWC) if self.value.is_nchw else ours
        if self.tensor.quantisation:
            ours = ours.astype(np.int16) - uint8_offset(self.tensor)
        return np.array(ours, self.tensor.type, order="C")

    def for_onnx(self, theirs: Array) -> Array:
        if self.tensor.quantisation:
            theirs = (theirs.astype(np.int16) + uint8_offset(self.tensor)).astype(np.uint8)
        theirs = theirs.astype(np.float32) if theirs.dtype.kind == "f" else theirs
        return theirs.transpose(TO_NCHW) if self.value.is_nchw else theirs


def check(
    content: bytes, network: Network, graph: Graph, model: onnx.ModelProto, feeds: list[Tensors]
) -> None:
    made = {name for node in model.graph.node for name in node.output}
    cuts = [cut for cut in _cuts(network, graph) if cut.value.name in made]
    foreign = [t for op in network.operators if op.kind in NOT_IN_LITERT for t in op.outputs]
    given = [Cut(tensor, graph.values[tensor]) for tensor in foreign]
    given = [cut for cut in given if cut.value.name in made]
    cuts = list({cut.value.name: cut for cut in cuts if cut.tensor not in foreign}.values())

    their_feeds = [_their_inputs(network, feed) for feed in feeds]
    if given:
        whole = CpuModel(_exposing(model, given).SerializeToString())
        for feed, theirs in zip(feeds, their_feeds, strict=True):
            ours = whole(feed)
            theirs |= {cut.tensor.index: cut.for_litert(ours[cut.value.name]) for cut in given}
    answers = interpret_apart(_for_litert(content, given, cuts), their_feeds)

    pieces = CpuModel(_in_pieces(model, cuts, graph).SerializeToString())
    for feed, theirs in zip(feeds, answers, strict=True):
        _clear_spare_detections(network, theirs)
        fed = {_fed(cut): cut.for_onnx(theirs[cut.tensor.index]) for cut in cuts}
        ours = pieces(feed | fed)
        for cut in cuts:
            _compare(cut, ours[cut.value.name], fed[_fed(cut)])
        for tensor, end in zip(network.outputs, model.graph.output, strict=True):
            expected = theirs[tensor.index]
            real = tensor.quantisation.real(expected) if tensor.quantisation else expected
            _compare(Cut(tensor, Value(end.name)), ours[end.name], real)


def _cuts(network: Network, graph: Graph) -> list[Cut]:
    """Where to cut the graph. The cuts are in graph order, so the earliest difference is
    reported."""
    cuts = {tensor: Cut(tensor, value) for tensor, value in graph.stored.items()}
    for operator in network.operators:
        result = operator.outputs[0]
        source = operator.inputs if operator.kind in CUT_BEFORE else ()
        for tensor in source:
            if not tensor.quantisation and tensor in graph.values:
                cuts.setdefault(tensor, Cut(tensor, graph.values[tensor]))
        is_hybrid = not result.quantisation and any(t.quantisation for t in operator.inputs)
        if operator.kind in WEIGHTED and is_hybrid:
            cuts[result] = Cut(result, graph.values[result], HYBRID_TOLERANCE)
    return [cuts[t] for operator in network.operators for t in operator.outputs if t in cuts]


def _their_inputs(network: Network, feed: Tensors) -> Arrays:
    inputs = {}
    for tensor, array in zip(network.inputs, feed.values(), strict=True):
        if tensor.quantisation and array.dtype.kind == "f":
            limits = np.iinfo(tensor.type)
            steps = np.rint(array / tensor.quantisation.scale) + tensor.quantisation.zero
            array = np.clip(steps, limits.min, limits.max)
        inputs[tensor.index] = np.array(array, tensor.type, order="C")
    return inputs


def _for_litert(content: bytes, given: list[Cut], cuts: list[Cut]) -> bytes:
    model = unpacked(content)
    main = model.subgraphs[0]
    main.inputs = [*main.inputs, *(cut.tensor.index for cut in given)]
    main.outputs = list(dict.fromkeys([*main.outputs, *(cut.tensor.index for cut in cuts)]))
    foreign = {i for i, code in enumerate(model.operatorCodes) if kind_of(code) in NOT_IN_LITERT}
    main.operators = [op for op in main.operators if op.opcodeIndex not in foreign]
    # The metadata may allow half precision, which LiteRT would then use on some processors.
    model.metadata = model.signatureDefs = None
    return packed(model)


def packed(model: Any) -> bytes:
    builder = flatbuffers.Builder()
    builder.Finish(model.Pack(builder), b"TFL3")
    return bytes(builder.Output())


def _fed(cut: Cut) -> str:
    return f"{cut.value.name}/from_litert"


def _exposing(model: onnx.ModelProto, cuts: list[Cut]) -> onnx.ModelProto:
    copy = copy_of(model)
    copy.graph.output.extend(onnx.ValueInfoProto(name=cut.value.name) for cut in cuts)
    return copy


def _in_pieces(model: onnx.ModelProto, cuts: list[Cut], graph: Graph) -> onnx.ModelProto:
    pieces = _exposing(model, cuts)
    renamed = {cut.value.name: _fed(cut) for cut in cuts}
    for node in pieces.graph.node:
        node.input[:] = [renamed.get(name, name) for name in node.input]
    for name, fed in renamed.items():
        element = helper.np_dtype_to_tensor_dtype(graph.dtype(name))
        pieces.graph.input.append(helper.make_tensor_value_info(fed, element, graph.sides(name)))
    return pieces


def _clear_spare_detections(network: Network, theirs: Arrays) -> None:
    """LiteRT leaves whatever its memory held in the rows after the last detection."""
    for operator in network.operators:
        indices = [tensor.index for tensor in operator.outputs]
        if operator.kind == POSTPROCESS and indices[3] in theirs:
            for index in set(indices[:3]) & set(theirs):
                theirs[index][:, int(theirs[indices[3]][0]) :] = 0


def _compare(cut: Cut, ours: Array, theirs: Array) -> None:
    where = f"at the tensor {cut.tensor.name or cut.tensor.index}"
    if ours.shape != theirs.shape:
        raise DisagreementError(f"{where}, the shape is {ours.shape} for LiteRT's {theirs.shape}")
    if theirs.dtype.kind == "f":
        largest = float(np.abs(theirs[np.isfinite(theirs)]).max(initial=0))
        allowed = cut.tolerance * largest + NEGLIGIBLE
    else:
        allowed = QUANTISED_STEPS if cut.tensor.quantisation else 0
    ours, theirs = ours.astype(np.float64), theirs.astype(np.float64)
    differs = ~np.isclose(ours, theirs, rtol=0, atol=allowed, equal_nan=True)
    if differs.any():
        worst = np.abs(ours[differs] - theirs[differs]).max()
        raise DisagreementError(f"{where}, it is off by {worst:.3g}; {allowed:.3g} is allowed")
