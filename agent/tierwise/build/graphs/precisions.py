"""Makes a float graph's int8 and fp16 forms."""

import logging
import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from types import SimpleNamespace

import onnx
from onnxruntime.quantization import QuantType, quantize_static

from tierwise.build.graphs.graph import folded, opset_of
from tierwise.build.graphs.half import in_half
from tierwise.formats.model import Tensors

PER_CHANNEL_OPSET = 13
LAYERS = {"Conv", "ConvTranspose", "Gemm", "MatMul"}
# A node needs this many weights to count as a layer. That excludes the convolution of 16 fixed
# weights with which YOLO decodes its boxes.
REAL_WEIGHTS = 33


def to_int8(model: onnx.ModelProto, calibration: Iterable[Tensors]) -> onnx.ModelProto:
    if opset_of(model) < PER_CHANNEL_OPSET:
        model = onnx.version_converter.convert_version(model, PER_CHANNEL_OPSET)
    model = _named(folded(model))
    feeds = iter(calibration)
    with TemporaryDirectory() as scratch, _quiet():
        source, target = Path(scratch) / "float.onnx", Path(scratch) / "int8.onnx"
        onnx.save(model, source)
        quantize_static(
            source,
            target,
            SimpleNamespace(get_next=lambda: next(feeds, None)),
            per_channel=True,
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=_head(model.graph),
            # Quantising the logits would make classes tie.
            extra_options={"OpTypesToExcludeOutputQuantization": ["Gemm"]},
        )
        return _canonical(onnx.load(target))


def to_fp16(model: onnx.ModelProto, calibration: Iterable[Tensors] = ()) -> onnx.ModelProto:
    model = _named(folded(model))
    return _canonical(in_half(model, calibration, exempt=set(_head(model.graph))))


def _named(model: onnx.ModelProto) -> onnx.ModelProto:
    """Names every node. Nodes are excluded from conversion by name, and ONNX does not require
    names."""
    for index, node in enumerate(model.graph.node):
        node.name = f"{node.op_type}_{index}"
    return model


def _head(graph: onnx.GraphProto) -> list[str]:
    """The nodes after the last layers with learnt weights, which stay in fp32. They cost little,
    and low precision ruins them: small probabilities round to zero, as do scores that share a
    tensor with coordinates."""
    large = {weight.name for weight in graph.initializer if math.prod(weight.dims) >= REAL_WEIGHTS}
    feeds_a_layer: set[str] = set()
    head = []
    for node in reversed(graph.node):
        is_layer = node.op_type in LAYERS and large.intersection(node.input)
        if is_layer or feeds_a_layer.intersection(node.output):
            feeds_a_layer.update(node.input)
        else:
            head.append(node.name)
    return head


def _canonical(model: onnx.ModelProto) -> onnx.ModelProto:
    """Sorts the weights, whose order depends on Python's sets, so that builds are reproducible."""
    del model.graph.value_info[:]
    model.graph.initializer.sort(key=lambda weight: weight.name)
    return model


@contextmanager
def _quiet() -> Iterator[None]:
    """Hides the quantiser's warnings. Users cannot act on them, and the result is measured
    anyway."""
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(logging.NOTSET)
