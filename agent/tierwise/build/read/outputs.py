"""Checks [model.output] against the tensors that a model really gives."""

from dataclasses import replace
from typing import get_args

from tierwise.errors import TierwiseError
from tierwise.formats.model import DetectLayout, ModelSpec, SegmentLayout, Tensors
from tierwise.vision.tasks.layouts import LAYOUTS

LAYOUT_CHOICES = {"detect": get_args(DetectLayout), "segment": get_args(SegmentLayout)}


def with_output_names(spec: ModelSpec, outputs: Tensors) -> ModelSpec:
    output = replace(spec.output, name=spec.output.name or next(iter(outputs)))
    choices = LAYOUT_CHOICES.get(spec.task)
    if choices and output.layout not in choices:
        raise _ask(f"Set model.output.layout to one of {', '.join(choices)}", outputs)
    for key in LAYOUTS[str(output.layout)].tensors if spec.task == "detect" else ("name",):
        if getattr(output, key) not in outputs:
            raise _ask(f"Set model.output.{key} to the name of an output", outputs)
    shape = outputs[output.name].shape
    classes = {
        "yolov8": (-2, 4),
        "yolov5": (-1, 5),
        "rows": (-1, 4),
        "NCHW": (1, 0),
        "NHWC": (-1, 0),
    }
    count = outputs[output.name].size if spec.task == "classify" else None
    if output.layout in classes and len(shape) > 1:
        axis, other_values = classes[output.layout]
        count = shape[axis] - other_values
    if output.layout in ("detr", "rt-detr"):
        count = outputs[output.scores].shape[-1] - (output.layout == "detr")
    if spec.labels and count not in (None, len(spec.labels)):
        raise _ask(
            f"There are {len(spec.labels)} labels for {count} classes. Give one label a line, in "
            "the model's order, and check model.output",
            outputs,
        )
    return replace(spec, output=output)


def _ask(request: str, outputs: Tensors) -> TierwiseError:
    listed = ", ".join(f"{name} {list(tensor.shape)}" for name, tensor in outputs.items())
    return TierwiseError("bad_config", f"{request} in tierwise.toml. The outputs are {listed}.")
