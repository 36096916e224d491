"""Converts a TFLite model to ONNX, with the same inputs and outputs, or refuses it by name."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from PIL import Image

from tierwise.assets import PHOTOS
from tierwise.build.causes import model_fault, stop_if_machine_fault
from tierwise.build.convert.tflite.archive import attached_files
from tierwise.build.convert.tflite.calibration import calibrate
from tierwise.build.convert.tflite.check import DisagreementError, check
from tierwise.build.convert.tflite.flatbuffer import (
    TYPES,
    Array,
    Network,
    Tensor,
    UnsupportedError,
    read_network,
)
from tierwise.build.convert.tflite.graph import PREFIX, Graph, Value, computed_as, uint8_parameters
from tierwise.build.convert.tflite.interpreter import LiteRtError
from tierwise.build.convert.tflite.metadata import read_calibrations, read_metadata
from tierwise.build.convert.tflite.operators import CONVERSIONS
from tierwise.build.convert.tflite.operators.arithmetic import with_fused_activation
from tierwise.build.convert.tflite.operators.detection import POSTPROCESS
from tierwise.build.project import Size
from tierwise.errors import TierwiseError

FREE_SIDE = 256  # for a side that the file leaves open, with no size of its own
# If a quantised input spans exactly one of these ranges, that implies its mean and deviation.
USUAL_RANGES = {(0, 1): (0.0, 255.0), (-1, 1): (127.5, 127.5), (0, 255): (0.0, 1.0)}
OTHER_EXPORT = "Export the model to ONNX from its source."


@dataclass(frozen=True)
class Input:
    name: str
    tensor: Tensor
    type: str
    shape: tuple[int, ...]


def tflite_to_onnx(content: bytes, address: str, size: Size | None = None) -> onnx.ModelProto:
    """`size` is for the sides of the picture that the file leaves open."""
    try:
        return _converted_and_checked(content, size)
    except UnsupportedError as error:
        problem = f"uses what Tierwise cannot convert: {error}. {OTHER_EXPORT}"
    except DisagreementError as error:
        stop_if_machine_fault(error)
        problem = f"does not answer as on LiteRT once converted: {error}. {OTHER_EXPORT}"
    except LiteRtError as error:
        stop_if_machine_fault(error)
        cure = "It is damaged, or newer than LiteRT: try `pip install -U ai-edge-litert`."
        problem = f"does not run on LiteRT, so its conversion cannot be checked ({error}). {cure}"
    except Exception as error:  # a flatbuffer has no checksum, so damage can surface anywhere
        cause = model_fault(error) or type(error).__name__
        problem = f"is a damaged TFLite model, or is cut short ({cause}). Fetch or export it again."
    raise TierwiseError("bad_model", f"{address} {problem}")


def _converted_and_checked(content: bytes, size: Size | None) -> onnx.ModelProto:
    network = read_network(content)
    _require_support(network)
    names = distinct_names([*network.inputs, *network.outputs])
    outputs = dict(zip(names[len(network.inputs) :], network.outputs, strict=True))
    image = next((i for i, tensor in enumerate(network.inputs) if len(tensor.shape) == 4), 0)
    files = attached_files(content)
    facts = read_metadata(network.metadata, files, outputs, image)
    if calibrations := read_calibrations(network.metadata, files, outputs):
        facts["tflite:calibrated"] = list(calibrations)
    facts |= _detection_outputs(network, outputs)
    normalisation = _normalisation(network.inputs[image], facts)
    inputs = [
        _input(name, tensor, *((normalisation, size) if tensor is network.inputs[image] else ()))
        for name, tensor in zip(names, network.inputs, strict=False)
    ]
    facts = {key: value for key, value in facts.items() if key not in ("input_mean", "input_std")}
    if normalisation and inputs[image].type != "uint8":
        facts["input_mean"], facts["input_std"] = normalisation

    graph = _graph_of(network, inputs)
    model = graph.finish(outputs)
    texts = {
        key: fact if isinstance(fact, str) else json.dumps(fact) for key, fact in facts.items()
    }
    onnx.helper.set_model_props(model, texts)
    feeds = [{i.name: _trial(i, normalisation, seed) for i in inputs} for seed in (0, 1)]
    check(content, network, graph, model, feeds)
    for name, calibration in calibrations.items():  # LiteRT leaves this to its caller
        calibrate(model, name, calibration, _classes_of(name, facts))
    return model


def _require_support(network: Network) -> None:
    missing = {operator.kind for operator in network.operators} - set(CONVERSIONS)
    used = {tensor for op in network.operators for tensor in (*op.inputs, *op.outputs)}
    missing |= {f"{tensor.type} tensors" for tensor in used if tensor.type not in TYPES}
    if "edgetpu-custom-op" in missing:
        raise UnsupportedError("code for the Edge TPU. The file that was compiled for it may serve")
    if missing:
        raise UnsupportedError(", ".join(sorted(missing)))


def distinct_names(tensors: list[Tensor]) -> list[str]:
    names: list[str] = []
    for tensor in tensors:
        name = tensor.name.removeprefix(PREFIX) or f"tensor_{tensor.index}"
        names.append(f"{name}_{len(names)}" if name in names else name)
    return names


def _detection_outputs(network: Network, outputs: dict[str, Tensor]) -> dict[str, Any]:
    names = {tensor: name for name, tensor in outputs.items()}
    for operator in network.operators:
        if operator.kind == POSTPROCESS and all(tensor in names for tensor in operator.outputs):
            roles = zip(("boxes", "classes", "scores", "count"), operator.outputs, strict=True)
            return {"tflite:detection_outputs": {role: names[tensor] for role, tensor in roles}}
    return {}


def _classes_of(scores: str, facts: dict[str, Any]) -> str | None:
    """The output that gives the class of each of these scores, if the model is a detector that
    chooses its own objects."""
    if roles := facts.get("tflite:detection_outputs"):
        if roles["scores"] != scores:
            raise UnsupportedError(f"a score calibration for {scores}, which holds no scores")
        return str(roles["classes"])
    described = ((key, fact) for key, fact in facts.items() if key.startswith("output:"))
    named = (
        key.removeprefix("output:") for key, fact in described if fact.get("name") == "category"
    )
    return next((name for name in named if name != scores), None)


Normalisation = tuple[list[float], list[float]]


def _normalisation(image: Tensor, facts: dict[str, Any]) -> Normalisation | None:
    if "input_mean" in facts and "input_std" in facts:
        if not all(facts["input_std"]):
            raise ValueError("its metadata divides the pixels by zero")
        return facts["input_mean"], facts["input_std"]
    usual = [([mean], [std]) for mean, std in USUAL_RANGES.values()]
    return next((candidate for candidate in usual if _stores_pixels(image, candidate)), None)


def _stores_pixels(image: Tensor, normalisation: Normalisation) -> bool:
    """Whether quantising a normalised pixel gives that pixel back, to within rounding."""
    if not image.quantisation or image.type not in ("int8", "uint8"):
        return False
    (scale, zero), (mean, std) = uint8_parameters(image), normalisation
    ends = np.array([[0], [255]])
    return bool(np.abs((ends - mean) / std / scale + zero - ends).max() <= 1.6)


def _input(
    name: str, tensor: Tensor, normalisation: Normalisation | None = None, size: Size | None = None
) -> Input:
    takes_pixels = (
        tensor.type == "uint8" and normalisation and _stores_pixels(tensor, normalisation)
    )
    wanted = {}
    if size and len(tensor.shape) == 4:
        is_channels_last = tensor.shape[3] in (1, 3) and 3 not in tensor.free_axes
        wanted = dict(zip((2, 1) if is_channels_last else (3, 2), size, strict=True))
    shape = tuple(
        wanted.get(axis, FREE_SIDE if side == 1 else side)
        if axis and axis in tensor.free_axes
        else side
        for axis, side in enumerate(tensor.shape)
    )
    return Input(name, tensor, "uint8" if takes_pixels else computed_as(tensor), shape)


def _graph_of(network: Network, inputs: list[Input]) -> Graph:
    graph = Graph()
    for given in inputs:
        name = graph.input(given.name, given.type, given.shape)
        if given.tensor.quantisation and given.type == "uint8":
            real = graph.add("DequantizeLinear", name, *uint8_parameters(given.tensor))
            graph.values[given.tensor] = Value(real)
        else:
            graph.put(given.tensor, Value(name))
    for operator in network.operators:
        try:
            results = CONVERSIONS[operator.kind](graph, operator)
            if isinstance(results, Value):
                results = [with_fused_activation(graph, operator, results)]
            for tensor, value in zip(operator.outputs, results, strict=True):
                graph.put(tensor, value)
        except UnsupportedError as error:
            raise UnsupportedError(f"{operator.kind} {error}") from None
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            cause = model_fault(error, 200)
            raise UnsupportedError(f"{operator.kind} in this form ({cause})") from None
    return graph


def _trial(given: Input, normalisation: Normalisation | None, seed: int) -> Array:
    """A photograph for seed 0, if the input can hold one, and otherwise noise."""
    pixels = np.random.default_rng(seed).integers(0, 256, given.shape)
    is_picture = len(given.shape) == 4 and given.shape[3] in (1, 3)
    if is_picture and seed == 0:
        _, height, width, channels = given.shape
        with Image.open(PHOTOS / "astronaut.jpg") as photo:
            small = photo.convert("RGB" if channels == 3 else "L").resize((width, height))
        pixels[:] = np.reshape(np.asarray(small), given.shape[1:])
    if given.type != "float32":
        return np.asarray(pixels if is_picture else pixels % 2, given.type)
    mean, std = normalisation if normalisation and is_picture else ([0.0], [255.0])
    return np.asarray((pixels - np.array(mean)) / std, np.float32)
