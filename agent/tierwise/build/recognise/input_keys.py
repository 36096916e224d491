"""Chooses each key of [model.input] from the most reliable source that states it."""

from collections.abc import Iterator, Mapping
from dataclasses import fields
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tierwise.build.graphs.graph import ImageInput
from tierwise.build.recognise.preprocessing.words import PARTS, keys_for
from tierwise.build.recognise.readings.reading import BYTE_RANGE, IMAGENET, SIGNED_RANGE, UNIT_RANGE
from tierwise.build.recognise.sidecars import Sidecars
from tierwise.errors import TierwiseError
from tierwise.formats.model_input import InputSpec
from tierwise.vision.tasks import TASKS

# Each key's value, and the note that says where that is from.
Noted = dict[str, tuple[Any, str]]
READ = "read from the model"
AS_ITS_FAMILY = "assumed; as its family is trained"
SCALING = ("scale", "mean", "std")
MOVES_PIXELS = {"Cast", "Transpose", "Identity"}


def input_keys(
    model: onnx.ModelProto,
    image: ImageInput,
    sidecars: Sidecars,
    task: str,
    family: Mapping[str, Any],
    words: Mapping[str, str],
) -> Noted:
    """`family` has the usual preprocessing for this kind of model, and `words` are those of
    --preprocess. Later sources override earlier."""
    keys = _usual(image, task, is_from_tflite=_is_from_tflite(model))
    keys |= {key: (value, AS_ITS_FAMILY) for key, value in family.items()}
    if scaling := _scaling_left_by(model.graph, image.name):
        keys |= {key: (value, "assumed; the graph normalises") for key, value in scaling.items()}
    if _has_tflite_metadata(model, sidecars):
        keys["color"] = "RGB", "TensorFlow Lite's metadata knows no other order"
    keys |= {key: (value, f"from {sidecars.origin}") for key, value in sidecars.input.items()}
    keys |= {
        key: (keys[key][0], f"assumed; {why}")
        for key, why in sidecars.doubts.items()
        if key in keys
    }
    keys |= {key: (getattr(image, key), READ) for key in ("name", "layout", "dtype")}
    if image.channels == 1:
        keys["color"] = "gray", READ
        for key in ("mean", "std"):
            keys[key] = keys[key][0][:1], keys[key][1]
    if words:
        _require_sense(words, image)
        given = keys_for(words, as_spec(keys))
        keys |= {key: (value, "from --preprocess") for key, value in given.items()}
    unused: tuple[str, ...] = SCALING if image.dtype == "uint8" else ()
    unused += () if keys["resize"][0].endswith("crop") else ("crop_fraction",)
    return {
        key: keys[key]
        for key in (field.name for field in fields(InputSpec))
        if key in keys and key not in unused
    }


def parts_left_open(model: onnx.ModelProto, image: ImageInput, sidecars: Sidecars) -> list[str]:
    """The parts of the preprocessing that neither the model nor its files settle."""
    is_rgb = _has_tflite_metadata(model, sidecars)
    has_scale = bool({*SCALING} & sidecars.input.keys())
    is_settled = {
        "color": image.channels == 1 or "color" in sidecars.input or is_rgb,
        "scale": image.dtype == "uint8" or has_scale or _scaling_left_by(model.graph, image.name),
        "resize": "resize" in sidecars.input,
    }
    return [part for part in PARTS if not is_settled[part]]


def _has_tflite_metadata(model: onnx.ModelProto, sidecars: Sidecars) -> bool:
    describes_outputs = any(entry.key.startswith("output:") for entry in model.metadata_props)
    return describes_outputs or ("mean" in sidecars.input and "color" not in sidecars.input)


def _require_sense(words: Mapping[str, str], image: ImageInput) -> None:
    for part, is_fixed, kind in (
        ("color", image.channels == 1, "one grey channel"),
        ("scale", image.dtype == "uint8", "plain bytes"),
    ):
        if is_fixed and part in words:
            cure = f"Leave {words[part]} out of --preprocess."
            raise TierwiseError("bad_config", f"The model takes {kind}. {cure}")


def as_spec(keys: Noted) -> InputSpec:
    values: dict[str, Any] = {
        k: tuple(v) if isinstance(v, list) else v for k, (v, _) in keys.items()
    }
    return InputSpec(**values)


def _usual(image: ImageInput, task: str, is_from_tflite: bool) -> Noted:
    keys: Noted = {
        "color": ("RGB", 'or "BGR"'),
        "resize": ("crop", 'or "stretch" or "letterbox"'),
        "crop_fraction": (0.875, "the share of the shorter side that is kept"),
        "interpolation": ("bicubic", 'or "bilinear", or OpenCV\'s "linear"'),
    }
    if TASKS[task].sees_the_whole_frame:
        keys["resize"] = ("stretch", 'or "letterbox"')
        keys["interpolation"] = ("bilinear", 'or "bicubic", or OpenCV\'s "linear"')
    scaling: Mapping[str, Any]
    if image.channels == 1 or (image.layout == "NHWC" and TASKS[task].sees_the_whole_frame):
        scaling, note = UNIT_RANGE, "pixels from 0 to 1"
    elif image.layout == "NHWC" or is_from_tflite:
        scaling, note = SIGNED_RANGE, "pixels from -1 to 1, as is usual in TensorFlow"
    else:
        scaling, note = IMAGENET, "ImageNet's"
    keys |= {key: (value, note) for key, value in scaling.items()}
    keys["scale"] = (scaling["scale"], "input = (pixel * scale - mean) / std")
    return {key: (value, f"assumed; {note}") for key, (value, note) in keys.items()}


def _is_from_tflite(model: onnx.ModelProto) -> bool:
    return any(entry.key == "source_format" for entry in model.metadata_props)


def _scaling_left_by(graph: onnx.GraphProto, image: str) -> Mapping[str, Any]:
    """The preprocessing that is still needed if the graph begins by normalising its input. That
    arithmetic shows whether it expects pixels from 0 to 255, or from 0 to 1."""
    ends = np.array([0.0, 1.0, 255.0])
    steps = list(_first_arithmetic(graph, image))
    for operator, value in steps:
        ends = {"Add": np.add, "Sub": np.subtract, "Mul": np.multiply, "Div": np.divide}[operator](
            ends, value
        )
    black, one, white = ends
    if steps and black <= 0 < white and (white < 6 or black < -50):
        return BYTE_RANGE
    return UNIT_RANGE if black < 0 and 0.5 < one / -black < 2 else {}


def _first_arithmetic(graph: onnx.GraphProto, name: str) -> Iterator[tuple[str, float]]:
    constants = {weight.name: weight for weight in graph.initializer}
    constants |= {n.output[0]: n.attribute[0].t for n in graph.node if n.op_type == "Constant"}
    while len(users := [n for n in graph.node if name in n.input and n.op_type != "Shape"]) == 1:
        [node] = users
        others = [constants.get(other) for other in node.input if other != name]
        is_ordered = node.op_type in ("Add", "Mul") or (
            node.op_type in ("Sub", "Div") and node.input[0] == name
        )
        if is_ordered and len(others) == 1 and others[0] and others[0].data_type:
            if (
                not (value := float(numpy_helper.to_array(others[0]).mean()))
                and node.op_type == "Div"
            ):
                return
            yield node.op_type, value
        elif node.op_type not in MOVES_PIXELS:
            return
        name = node.output[0]
