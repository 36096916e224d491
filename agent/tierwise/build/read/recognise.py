"""Tells a model's task and output layout from the tensors that it gives."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
import onnx

from tierwise.errors import TierwiseError
from tierwise.formats.model import TaskName, Tensors

READ = "read from the graph"
EMBEDDING_NAMES = ("image_embeds", "embedding", "embeddings", "pooler_output", "last_hidden_state")
# Detectors that do their own NMS give a few hundred rows; the others give thousands.
MOST_READY_ROWS = 300


@dataclass
class Findings:
    """Keys of [model.output] with a note for each, and the keys that the user has to set."""

    values: dict[str, tuple[Any, str]] = field(default_factory=dict)
    questions: dict[str, str] = field(default_factory=dict)


def guess_task(outputs: Tensors) -> TaskName:
    first = next(iter(outputs.values()))
    if len(outputs) > 1 and _boxes_among(outputs):
        return "detect"
    if any(name in outputs for name in EMBEDDING_NAMES) and "logits" not in outputs:
        return "embed"
    if first.size == max(first.shape, default=1):
        return "classify"
    is_indices = first.ndim == 3 and first.dtype.kind in "iu"
    if len(outputs) == 1 and (first.ndim == 4 or is_indices):
        return "segment"
    if len(outputs) == 1 and first.ndim == 3:
        return "detect"
    listed = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
    raise TierwiseError(
        "bad_model",
        f"The task cannot be told from the outputs ({listed}). "
        "Pass --task classify, embed, detect, segment or raw.",
    )


def describe_output(
    task: TaskName, model: onnx.ModelProto, outputs: Tensors, labels: int, model_type: str
) -> Findings:
    found = Findings()
    if task == "raw":
        return found
    if task == "detect" and len(outputs) > 1 and _boxes_among(outputs):
        _describe_split_detector(found, outputs, model_type)
        return found
    preferred = EMBEDDING_NAMES if task == "embed" else ("logits",)
    name = next((name for name in preferred if name in outputs), next(iter(outputs)))
    found.values["name"] = name, READ if len(outputs) == 1 else f"assumed, of {list(outputs)}"
    tensor = outputs[name]
    last = next((node.op_type for node in model.graph.node if name in node.output), "")
    if task == "detect":
        _describe_yolo(found, tensor, labels, model)
    elif task == "segment":
        _describe_mask(found, tensor, labels)
    elif task == "embed" and tensor.ndim == 4:
        layout = "NHWC" if _ends_in_channels(tensor.shape) else "NCHW"
        found.values["layout"] = layout, f"assumed from the shape {list(tensor.shape)}"
    elif task == "classify" and last in ("Softmax", "Sigmoid"):
        found.values["activation"] = "none", f"{READ}, which ends in {last}"
    elif (
        task == "classify"
        and tensor.size > 1
        and tensor.min() >= 0
        and abs(tensor.sum() - 1) < 0.02
    ):
        found.values["activation"] = "none", "assumed, since a trial run summed to 1"
    elif task == "classify" and tensor.size == 1:
        found.values["activation"] = "sigmoid", "assumed, since there is one output"
    elif task == "classify":
        found.values["activation"] = "softmax", 'assumed; or "sigmoid", or "none" for probabilities'
    return found


def _ends_in_channels(shape: tuple[int, ...]) -> bool:
    """A feature map's two sides are more alike than either is to its number of channels."""
    first, middle, last = np.log(shape[1:])
    return bool(abs(first - middle) < abs(last - middle))


def _boxes_among(outputs: Tensors) -> str | None:
    fitting = [name for name, t in outputs.items() if t.ndim in (2, 3) and t.shape[-1] == 4]
    return min(fitting, key=lambda name: "box" not in name.lower(), default=None)


def _describe_split_detector(found: Findings, outputs: Tensors, model_type: str) -> None:
    boxes = str(_boxes_among(outputs))
    rest = {name: tensor for name, tensor in outputs.items() if name != boxes}
    found.values["boxes"] = boxes, READ
    if logits := next((name for name, tensor in rest.items() if tensor.ndim == 3), None):
        has_nothing_class = model_type in ("", "detr", "yolos", "table-transformer")
        note = f"from the model type {model_type}" if model_type else 'assumed; or "rt-detr"'
        found.values["layout"] = "detr" if has_nothing_class else "rt-detr", note
        found.values["scores"] = logits, READ
        return
    found.values["layout"] = "boxes", READ
    for key, words in (("scores", ("score", "conf")), ("classes", ("class", "label"))):
        if name := next((name for name in rest if any(w in name.lower() for w in words)), None):
            found.values[key] = name, READ
        else:
            found.questions[key] = f"one of {list(rest)}"
    found.values["box_format"] = "xyxy", 'assumed; or "yxyx" or "cxcywh"'
    found.values["normalized"] = _looks_normalized(outputs[boxes])


def _describe_yolo(found: Findings, tensor: Any, labels: int, model: onnx.ModelProto) -> None:
    rows, columns = (0, 0, *tensor.shape)[-2:]
    is_end_to_end = any(e.key == "end2end" and e.value == "True" for e in model.metadata_props)
    fitting = {
        "yolov10": columns == 6
        and not np.any(tensor[..., -1] % 1)
        and (rows <= MOST_READY_ROWS or is_end_to_end),
        "yolov8": rows == labels + 4 if labels else 4 < rows < columns,
        "rows": bool(labels) and columns == labels + 4,
        "yolov5": columns == labels + 5 if labels else 5 < columns < rows,
    }
    layout = next((name for name, fits in fitting.items() if fits), None)
    if layout is None:
        found.questions["layout"] = f"one of {list(fitting)}"
        return
    found.values["layout"] = layout, f"assumed from the shape {list(tensor.shape)}"
    boxes = tensor[..., :4, :] if layout == "yolov8" else tensor[..., :4]
    found.values["normalized"] = _looks_normalized(boxes)


def _looks_normalized(boxes: Any) -> tuple[bool, str]:
    is_small = bool(0 < np.abs(boxes).max(initial=0) < 2)
    return is_small, "assumed from a trial run; true if boxes run from 0 to 1, not in pixels"


def _describe_mask(found: Findings, tensor: Any, labels: int) -> None:
    note = f"assumed from the shape {list(tensor.shape)}"
    if tensor.dtype.kind in "iu":
        found.values["layout"] = "indices", READ
    elif tensor.ndim < 4 or 1 in (tensor.shape[1], tensor.shape[3]):
        found.values["layout"] = "matte", note
        is_alpha = tensor.min() >= 0 and tensor.max() <= 1
        found.values["activation"] = "none" if is_alpha else "sigmoid", "assumed from a trial run"
    else:
        _, first, _, last = tensor.shape
        is_last = last == labels != first if labels else last < first == tensor.shape[2]
        found.values["layout"] = "NHWC" if is_last else "NCHW", note


def guess_constant(value: onnx.ValueInfoProto) -> tuple[Any, str] | None:
    if "mask" in value.name.lower():
        return 1, "assumed; every pixel counts"
    if "size" in value.name.lower() or "shape" in value.name.lower():
        return "width_height", 'assumed; or "height_width"'
    return None
