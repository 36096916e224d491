"""Reads an ONNX graph: its image input, its shapes and its cost."""

import math
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

import onnx
import onnxruntime
from google.protobuf.message import DecodeError
from onnx import TensorProto
from onnx.external_data_helper import _get_all_tensors

from tierwise.backends.backend import Precision
from tierwise.build.causes import stop_if_machine_fault
from tierwise.errors import TierwiseError
from tierwise.formats.release import Cost
from tierwise.native.runtime.cpu import session_options

Shape = tuple[int | None, ...]
LARGEST_MODEL_BYTES = 1_500_000_000
INPUT_TYPES: dict[int, Literal["float32", "uint8"]] = {
    TensorProto.FLOAT: "float32",
    TensorProto.FLOAT16: "float32",  # `adapt` adds the cast
    TensorProto.UINT8: "uint8",
}
QUANTISED = {"QuantizeLinear", "DequantizeLinear", "DynamicQuantizeLinear", "QLinearConv"}
# For each kind of convolution, the position of its weights among its inputs.
HEAVY = {"Conv": 1, "ConvInteger": 1, "QLinearConv": 3, "ConvTranspose": 1}
PRODUCTS = {"MatMul", "MatMulInteger", "QLinearMatMul", "Gemm"}


@dataclass(frozen=True)
class ImageInput:
    name: str
    layout: Literal["NCHW", "NHWC"]
    channels: int
    dtype: Literal["float32", "uint8"]
    width: int | None
    height: int | None


def load_onnx(path: Path, name: str) -> onnx.ModelProto:
    if path.stat().st_size > LARGEST_MODEL_BYTES:
        problem = f"{name} is over 1.5 GB, more than a tab can load. Use a smaller model."
        raise TierwiseError("bad_model", problem)
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        stop_if_machine_fault(error)
        model = onnx.ModelProto()
    if not model.graph.node:
        with path.open("rb") as file:
            is_pointer = file.read(32).startswith(b"version https://git-lfs")
        cure = (
            "It is a Git LFS pointer: run `git lfs pull`." if is_pointer else "Export it as ONNX."
        )
        raise TierwiseError("bad_model", f"{name} is not an ONNX model, or is cut short. {cure}")
    try:
        onnx.load_external_data_for_model(model, str(path.parent))
    except (onnx.checker.ValidationError, OSError, ValueError) as error:
        problem = f"{name} keeps its weights in another file. Put that file beside it. ({error})"
        raise TierwiseError("missing_file", problem) from None
    return model


def external_files(path: Path) -> list[str]:
    """The files beside a model that hold its weights. What is no ONNX model has none."""
    if path.stat().st_size > LARGEST_MODEL_BYTES:
        return []
    try:
        model = onnx.load(path, format="protobuf", load_external_data=False)
    except DecodeError as error:
        stop_if_machine_fault(error)
        return []
    entries = (entry for tensor in _get_all_tensors(model) for entry in tensor.external_data)
    return sorted({entry.value for entry in entries if entry.key == "location"})


def shape_of(value: onnx.ValueInfoProto) -> Shape:
    return tuple(d.dim_value if d.dim_value > 0 else None for d in value.type.tensor_type.shape.dim)


def fed_inputs(model: onnx.ModelProto) -> list[onnx.ValueInfoProto]:
    constants = {constant.name for constant in model.graph.initializer}
    return [value for value in model.graph.input if value.name not in constants]


def image_input(model: onnx.ModelProto, name: str = "", state: Collection[str] = ()) -> ImageInput:
    """Finds the input that takes the picture. Inputs named in `state` are tried last, because a
    feature map can have the shape of a picture."""
    inputs = sorted(fed_inputs(model), key=lambda v: (v.name in state, "mask" in v.name.lower()))
    for value in inputs:
        shape = shape_of(value)
        if len(shape) != 4 or name not in ("", value.name):
            continue
        batch, first, second, last = shape
        if first in (1, 3) or (first is None and last not in (1, 3)):
            found = ImageInput(value.name, "NCHW", first or 3, _input_type(value), last, second)
        elif last in (1, 3):
            found = ImageInput(value.name, "NHWC", last, _input_type(value), second, first)
        else:
            continue
        if batch not in (None, 1):
            problem = f"The model takes batches of {batch}. Export it with a batch size of 1."
            raise TierwiseError("bad_model", problem)
        return found
    listed = ", ".join(f"{v.name} {[side or '?' for side in shape_of(v)]}" for v in inputs)
    raise TierwiseError(
        "bad_model",
        f"The model takes no image{f' named {name}' if name else ''}: its inputs are {listed}. "
        "Use a vision model with an input like [1, 3, height, width] or [1, height, width, 3].",
    )


def precision_of(model: onnx.ModelProto) -> Precision:
    if any(node.op_type in QUANTISED for node in model.graph.node):
        return "int8"
    is_half = any(weight.data_type == TensorProto.FLOAT16 for weight in model.graph.initializer)
    return "fp16" if is_half else "fp32"


def opset_of(model: onnx.ModelProto) -> int:
    return int(next(o.version for o in model.opset_import if o.domain in ("", "ai.onnx")))


def copy_of(model: onnx.ModelProto) -> onnx.ModelProto:
    copy = onnx.ModelProto()
    copy.CopyFrom(model)
    return copy


def with_fixed_input(model: onnx.ModelProto, name: str, shape: tuple[int, ...]) -> onnx.ModelProto:
    """The graph at one input shape, with its shape arithmetic folded away."""
    return with_fixed_inputs(model, {name: shape})


def with_fixed_inputs(
    model: onnx.ModelProto, shapes: Mapping[str, tuple[int, ...]]
) -> onnx.ModelProto:
    fixed = copy_of(model)
    inputs = {value.name: value for value in fixed.graph.input}
    for name, shape in shapes.items():
        for dimension, side in zip(inputs[name].type.tensor_type.shape.dim, shape, strict=True):
            dimension.dim_value = side
    return folded(fixed)


def folded(model: onnx.ModelProto) -> onnx.ModelProto:
    """The graph after onnxruntime's portable optimisations: constants and batch norms folded."""
    options = session_options()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    with TemporaryDirectory() as scratch:
        options.optimized_model_filepath = str(Path(scratch) / "folded.onnx")
        onnxruntime.InferenceSession(model.SerializeToString(), options, ["CPUExecutionProvider"])
        result = onnx.load(options.optimized_model_filepath)
    domains = {"", *(node.domain for node in result.graph.node)}
    used = sorted((o for o in result.opset_import if o.domain in domains), key=lambda o: o.domain)
    del result.opset_import[:]
    result.opset_import.extend(used)
    return result


def cost_of(fixed: onnx.ModelProto) -> Cost:
    graph = onnx.shape_inference.infer_shapes(fixed, data_prop=True).graph
    values = (*graph.input, *graph.value_info, *graph.output)
    tensors = {value.name: [side or 1 for side in shape_of(value)] for value in values}
    weights = {weight.name: list(weight.dims) for weight in graph.initializer}
    shapes = tensors | weights
    operations = 0
    for node in graph.node:
        outputs = math.prod(shapes.get(node.output[0], ()))
        if node.op_type in HEAVY:
            outputs *= 2 * math.prod(shapes.get(node.input[HEAVY[node.op_type]], [1])[1:])
        elif node.op_type in PRODUCTS:
            outputs *= 2 * (shapes.get(node.input[0]) or [1])[-1]
        operations += outputs
    largest = max(math.prod(shape) for name, shape in tensors.items() if name not in weights)
    return Cost(round(operations / 1e9, 6), round(4 * largest / 1e6, 3))


def _input_type(value: onnx.ValueInfoProto) -> Literal["float32", "uint8"]:
    element = value.type.tensor_type.elem_type
    if element not in INPUT_TYPES:
        raise TierwiseError(
            "bad_model",
            f"The input {value.name} is {TensorProto.DataType.Name(element).lower()}. Export the "
            "model with a float32 or uint8 input; `build` makes the fp16 and int8 variants.",
        )
    return INPUT_TYPES[element]
