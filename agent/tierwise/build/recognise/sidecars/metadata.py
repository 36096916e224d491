"""Preprocessing as exporters state it in a model's metadata."""

import re
from typing import Any

import onnx

from tierwise.build.labels.tables import parse_literal
from tierwise.build.recognise.sidecars.contents import Sidecars, Values

ULTRALYTICS_PADDING = 114


def metadata_of(model: onnx.ModelProto) -> dict[str, Any]:
    """Its lists and tables are parsed, and the rest stays text."""
    texts = {entry.key.lower(): entry.value for entry in model.metadata_props}
    parsed = {key: parse_literal(text) for key, text in texts.items()}
    return {key: text if parsed[key] is None else parsed[key] for key, text in texts.items()}


def from_metadata(metadata: Values, model: onnx.ModelProto) -> Sidecars | None:
    sidecars = Sidecars(metadata.origin)
    if sides := metadata.sides("imgsz"):
        sidecars.size = sides[-1], sides[-2:][0]
    author = f"{metadata.get('author')} {metadata.get('description')}".lower()
    if metadata.get("task") and ("ultralytics" in author or (sides and metadata.get("stride"))):
        sidecars.input = {"color": "RGB", "scale": 1 / 255, "mean": [0.0], "std": [1.0]}
        sidecars.input |= _ultralytics_resize(metadata, model, is_square=len(set(sides)) < 2)
    mean, std = metadata.per_channel("input_mean"), metadata.per_channel("input_std", above=0)
    if mean and std:  # TensorFlow Lite's, in grey levels
        sidecars.input |= {"scale": 1.0, "mean": mean, "std": std}
    return sidecars if sidecars.size or sidecars.input else None


def _ultralytics_resize(
    metadata: Values, model: onnx.ModelProto, is_square: bool
) -> dict[str, Any]:
    if metadata.get("task") == "classify":
        resize = "crop" if is_square else "stretch"
        return {"resize": resize, "crop_fraction": 1.0, "interpolation": "bilinear"}
    if metadata.get("task") == "depth" or _is_rt_detr(metadata, model):
        return {"resize": "stretch", "interpolation": "linear"}
    return {"resize": "letterbox", "interpolation": "linear", "padding": ULTRALYTICS_PADDING}


def _is_rt_detr(metadata: Values, model: onnx.ModelProto) -> bool:
    """Older exports do not name their head, and a user may have renamed the model. RT-DETR can
    still be recognised by the operators of its attention."""
    name = str(metadata.get("description")).partition(" trained on ")[0]
    if head := metadata.get("head"):
        return "detr" in str(head).lower()
    return bool(re.search("(?i)rt.?detr", name)) or {"GridSample", "TopK"} <= {
        node.op_type for node in model.graph.node
    }
