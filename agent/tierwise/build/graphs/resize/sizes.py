"""Works out which sizes a fixed-size graph allows, makes their graphs, and advises the user if it
allows none."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import onnx

from tierwise.build.causes import model_fault, stop_if_machine_fault
from tierwise.build.graphs.adapt import adapted
from tierwise.build.graphs.clean import require_alike, with_constant_weights
from tierwise.build.graphs.graph import ImageInput, fed_inputs, precision_of, with_fixed_input
from tierwise.build.graphs.resize.axes import FixedSizeError
from tierwise.build.graphs.resize.merge import merged
from tierwise.build.graphs.resize.rewrite import Resizer
from tierwise.build.project import Size, size_name
from tierwise.formats.model import Tensors

# These tasks describe the whole picture. The others give positions in it.
WHOLE_PICTURE_TASKS = ("classify", "embed")
NO_STEP_DOWN = "The model ships at one size, so a slow device has no smaller one to step down to."
# By who made the file. Nobody can export a TFLite file again without its makers' own sources.
EXPORTS = {
    "ultralytics": "Export it again with dynamic=True, or with a smaller imgsz and add that file",
    "tierwise": "If its makers offer a smaller model, add that file",
}
ANY_EXPORT = "Export it again with dynamic height and width, or at a smaller size and add that file"
SMALLER_EXPORT = """\
{export} to tierwise.toml:

[[more_models]]
name = "small"
source = "small.{suffix}"
sizes = [{size}]
"""


@dataclass(frozen=True)
class Resized:
    """`files` has a graph for each size that is allowed. Sizes that share a file share a graph."""

    files: dict[Size, onnx.ModelProto] = field(default_factory=dict)
    refusals: dict[Size, str] = field(default_factory=dict)


def sizes_allowed(
    model: onnx.ModelProto, image: ImageInput, wanted: list[Size], task: str = "detect"
) -> list[Size]:
    """The graph's own size, and each size in `wanted` that it allows. A size that does not fit its
    strides is replaced by the nearest size that does. `model` is the graph as it was exported."""
    assert image.width and image.height
    own = (image.width, image.height)
    if set(wanted) <= {own}:
        return [own]
    extras = {value.name: 1 for value in fed_inputs(model) if value.name != image.name}
    try:
        resizer = _resizer(adapted(model, image, extras), image, own, task)
    except FixedSizeError:
        return [own]
    found = [own]
    for size in wanted:
        try:
            found.append(own if size == own else _nearest(resizer, size))
        except FixedSizeError:
            continue
    return list(dict.fromkeys(found))


def resized(
    model: onnx.ModelProto, image: ImageInput, sizes: Sequence[Size], task: str, trial: Tensors
) -> Resized:
    """`model` must have been through `adapted`. The first of `sizes` is the model's own size, and
    `trial` is an input of that size."""
    own, edits, refusals = sizes[0], {}, {}
    try:
        resizer = _resizer(model, image, own, task)
    except FixedSizeError as error:
        return Resized({own: model}, {size: str(error) for size in sizes if size != own})
    for size in dict.fromkeys(sizes):
        try:
            edits[size] = resizer.edits(size)
        except FixedSizeError as error:
            refusals[size] = str(error)
    refusals.pop(own, None)
    if len(edits) > 1 and (one := merged(edits, resizer.weights, image)):
        # The merged file would serve the original size too, so it must give the same outputs there.
        try:
            require_alike(model, one := resizer.with_weights(one), trial)
            # Folding makes machine-specific changes to fp16 and int8 graphs, so such a source keeps
            # its own file for its own size.
            shared = [size for size in edits if size != own or precision_of(model) == "fp32"]
            return Resized({own: model} | dict.fromkeys(shared, one), refusals)
        except Exception as error:  # onnx and onnxruntime share no narrower base class
            stop_if_machine_fault(error)
    files = {size: resizer.with_weights(edit) for size, edit in edits.items() if size != own}
    return Resized({own: model} | files, refusals)


def advice(model: onnx.ModelProto, image: ImageInput, own: Size, task: str, has_tried: bool) -> str:
    """Advice for a model that ships at only one size. `has_tried` is true if others were asked
    for."""
    smaller = (_three_quarters(own[0]), _three_quarters(own[1]))
    try:
        smaller = _nearest(_resizer(model, image, own, task), smaller)
    except FixedSizeError as error:
        cause = f"It cannot be made smaller: {error}."
    else:
        if not has_tried:
            line = f"sizes = [{_written(own)}, {_written(smaller)}]"
            return f"{NO_STEP_DOWN} Its graph can be made smaller: try `{line}` in tierwise.toml."
        cause = "Its smaller sizes were left out."
    authors = (entry.value for entry in model.metadata_props if entry.key == "author")
    makers = map(str.lower, (*authors, model.producer_name))
    export = next((EXPORTS[name] for name in makers if name in EXPORTS), ANY_EXPORT)
    suffix = "tflite" if model.producer_name == "tierwise" else "onnx"
    cure = SMALLER_EXPORT.format(export=export, suffix=suffix, size=_written(smaller))
    return f"{NO_STEP_DOWN} {cause} {cure}"


def _resizer(model: onnx.ModelProto, image: ImageInput, own: Size, task: str) -> Resizer:
    if len(fed_inputs(model)) > 1:
        raise FixedSizeError("a graph with state is not rewritten for other sizes")
    image = replace(image, width=own[0], height=own[1])
    sides = {"N": 1, "C": image.channels, "H": own[1], "W": own[0]}
    try:
        shape = tuple(sides[letter] for letter in image.layout)
        fixed = with_fixed_input(with_constant_weights(model), image.name, shape)
        return Resizer(fixed, image, locates=task not in WHOLE_PICTURE_TASKS)
    except Exception as error:  # onnx and onnxruntime share no narrower base class
        cause = model_fault(error, 200)
        raise FixedSizeError(f"its shapes could not be worked out ({cause})") from None


def _nearest(resizer: Resizer, size: Size) -> Size:
    try:
        resizer.edits(size)
    except FixedSizeError:
        x, y = (
            max(1, round(side / stride)) * stride
            for side, stride in zip(size, resizer.strides(), strict=True)
        )
        if (x, y) in (size, resizer.size):
            raise
        resizer.edits(size := (x, y))
    return size


def _three_quarters(side: int) -> int:
    step = 32 if side >= 96 else 1
    return max(1, side * 3 // 4 // step) * step


def _written(size: Size) -> str:
    return size_name(size) if size[0] == size[1] else f'"{size_name(size)}"'
