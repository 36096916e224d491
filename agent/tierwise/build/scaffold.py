"""`tierwise init`: a project file that says what it read and what it assumed, and a page."""

import os
import shutil
from pathlib import Path
from typing import Any

import onnx
import tomlkit
from tomlkit.items import Table

from tierwise.assets import WEB
from tierwise.build.graph import ImageInput, image_input, shape_of
from tierwise.build.hints import Hints, read_hints
from tierwise.build.project import PROJECT_FILE, Size, size_name
from tierwise.build.sources import Source, fetch_source, is_remote
from tierwise.errors import TierwiseError
from tierwise.spec import TaskName

LABELS_FILE = "labels.txt"
USUAL_SIZE = (224, 224)
# Each step halves the work, or nearly. Most networks need sides that are multiples of 32.
LADDER_STEPS = (1, 5 / 7, 4 / 7, 3 / 7)
STRIDE = 32
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}
READ = "read from the graph"

HEADER = """\
# What `tierwise build` turns into a release. Check each line that says "assumed":
# with the wrong preprocessing, a model still answers, only worse.
format = 1

# A folder of your own typical images. Half calibrate int8, and the rest judge each variant.
# They are never published. Without it, a few bundled photos stand in.
{samples}

# Two or more pictures that every plan must answer correctly. They ARE published.
# verify_images = ["public/one.jpg", "public/two.jpg"]

"""
FOOTER = """
# Defaults of the settings that can change without a build.
[config]
budget_ms = 200
"""


def init(folder: Path, address: str, task: TaskName | None, samples: Path | None) -> list[str]:
    """Writes a project, and returns the keys whose values were assumed."""
    if (folder / PROJECT_FILE).exists():
        problem = f"{folder / PROJECT_FILE} already exists. Edit it, or choose another folder."
        raise TierwiseError("exists", problem)
    source = fetch_source(address, Path())
    model = source.load()
    image, hints = image_input(model), read_hints(source, model)
    table = _model_table(source, folder, image, hints, task)
    table["input"] = _input_table(image, hints)
    table["output"] = _output_table(model)

    folder.mkdir(parents=True, exist_ok=True)
    if hints.labels and not (folder / LABELS_FILE).exists():
        (folder / LABELS_FILE).write_text("\n".join(hints.labels) + "\n", encoding="utf-8")
    for starter in (WEB / "starter").iterdir():
        if not (folder / starter.name).exists():
            shutil.copyfile(starter, folder / starter.name)
    samples_line = '# samples = "samples"'
    if samples:
        samples_line = tomlkit.dumps({"samples": _relative(samples, folder)}).strip()
    body = tomlkit.dumps({"model": table})
    text = HEADER.format(samples=samples_line) + body + FOOTER
    (folder / PROJECT_FILE).write_text(text, encoding="utf-8")
    return [line.partition(" =")[0] for line in body.splitlines() if "# assumed" in line]


def _model_table(
    source: Source, folder: Path, image: ImageInput, hints: Hints, task: TaskName | None
) -> Table:
    table = tomlkit.table()
    if is_remote(source.address):
        table["source"], table["sha256"] = source.address, source.sha256
    else:
        table["source"] = _relative(source.path, folder)
    _put(table, "task", task or "classify", "from --task" if task else "assumed")
    if hints.labels:
        _put(table, "labels", LABELS_FILE, f"from {hints.labels_origin}")
    else:
        table.add(tomlkit.comment(f'labels = "{LABELS_FILE}" # one a line, in class order'))
    if image.width and image.height:
        sizes, note = [(image.width, image.height)], f"{READ}, which allows no other"
    else:
        sizes = _ladder_below(hints.size or USUAL_SIZE, image)
        note = f"the first is from {hints.origin}" if hints.size else "assumed; put its own first"
    _put(table, "sizes", _written(sizes), note)
    _put(table, "precisions", ["fp32", "fp16", "int8"], "fp16 serves WebGPU, and int8 WASM")
    _put(table, "webgl_sizes", _written(sizes[::2]), "WebGL needs a file for each size")
    return table


def _input_table(image: ImageInput, hints: Hints) -> Table:
    table = tomlkit.table()
    for key in ("name", "layout", "dtype"):
        _put(table, key, getattr(image, key), READ)
    if image.channels == 1:
        _put(table, "color", "gray", READ)
    else:
        _put(table, "color", "RGB", f"from {hints.origin}" if hints.origin else 'assumed; or "BGR"')
    assumed: dict[str, tuple[Any, str]] = {
        "resize": ("crop", 'or "stretch" or "letterbox"'),
        "crop_fraction": (0.875, "the share of the shorter side that is kept"),
        "interpolation": ("bicubic", 'or "bilinear"'),
    }
    if image.dtype != "uint8":
        is_colour = image.channels == 3
        assumed["scale"] = (1 / 255, "input = (pixel * scale - mean) / std")
        for key, neutral in (("mean", [0.0]), ("std", [1.0])):
            assumed[key] = (IMAGENET[key], "ImageNet's") if is_colour else (neutral, "no change")
    for key, (value, note) in assumed.items():
        if key in hints.input:
            _put(table, key, hints.input[key], f"from {hints.origin}")
        else:
            _put(table, key, value, f"assumed; {note}")
    return table


def _output_table(model: onnx.ModelProto) -> Table:
    table, output = tomlkit.table(), model.graph.output[0]
    _put(table, "name", output.name, READ if len(model.graph.output) == 1 else "assumed; the first")
    last = next((node.op_type for node in model.graph.node if output.name in node.output), "")
    if last in ("Softmax", "Sigmoid"):
        _put(table, "activation", "none", f"{READ}, which ends in {last}")
    elif shape_of(output)[-1:] == (1,) and set(shape_of(output)) <= {1, None}:
        _put(table, "activation", "sigmoid", "assumed, since there is one output")
    else:
        _put(table, "activation", "softmax", 'assumed; or "sigmoid", or "none" for probabilities')
    return table


def _ladder_below(top: Size, image: ImageInput) -> list[Size]:
    def scaled(side: int, step: float) -> int:
        return side if step == 1 or side <= STRIDE else max(1, round(side * step / STRIDE)) * STRIDE

    sizes = (
        (image.width or scaled(top[0], step), image.height or scaled(top[1], step))
        for step in LADDER_STEPS
    )
    return list(dict.fromkeys(sizes))


def _written(sizes: list[Size]) -> list[int | str]:
    return [size[0] if size[0] == size[1] else size_name(size) for size in sizes]


def _put(table: Table, key: str, value: Any, note: str) -> None:
    table[key] = tomlkit.item(value).comment(note)


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.absolute(), folder.resolve())).as_posix()
