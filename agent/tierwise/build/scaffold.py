"""`tierwise init`: a project file that says what it read and what it assumed, and a page."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import tomlkit
from tomlkit.items import Table

from tierwise.assets import PHOTOS, WEB
from tierwise.build.project import PROJECT_FILE, Size, size_name
from tierwise.build.read.adapt import adapted
from tierwise.build.read.graph import ImageInput, fed_inputs, image_input
from tierwise.build.read.recognise import evidence_on, guess_constant, guess_task
from tierwise.build.read.sidecars import Sidecars, read_sidecars
from tierwise.build.read.sources import Source, fetch_source, is_remote
from tierwise.build.variants.resize.sizes import sizes_allowed
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.model_input import InputSpec
from tierwise.native.runtime.cpu import CpuModel
from tierwise.vision.input.pillow import open_image
from tierwise.vision.input.preprocess import resize_exactly, to_tensor
from tierwise.vision.tasks import TASKS, TaskName
from tierwise.vision.tasks.reading import READ

LABELS_FILE = "labels.txt"
USUAL_SIZE = (224, 224)
QUESTION = "SET THIS"
# Each step halves the work, or nearly. Most networks need sides that are multiples of 32.
LADDER_STEPS = (1, 5 / 7, 4 / 7, 3 / 7)
STRIDE = 32
IMAGENET = {"mean": [0.485, 0.456, 0.406], "std": [0.229, 0.224, 0.225]}

HEADER = """\
# What `tierwise build` turns into a release. Check each line that says "assumed":
# with the wrong preprocessing, a model still answers, only worse.
format = 1

# A folder of your own typical images. Half calibrate int8, and the rest judge each variant.
# They are never published. Without it, a few bundled photos stand in.
{samples}

# Two or more pictures that every plan must answer correctly. They ARE published.
# verify_images = ["public/one.jpg", "public/two.jpg"]

# Your own Python, with hooks that decide what a result means, and the packages that it needs.
# script = "decide.py"
# packages = ["pillow"]

"""
FOOTER = """
# Defaults of the settings that can change without a build.
[config]
budget_ms = 200
"""


def init(
    folder: Path, address: str, task: TaskName | None, samples: Path | None
) -> tuple[list[str], list[str]]:
    """Writes a project. Returns the keys that were assumed, and those left for the user to set."""
    if (folder / PROJECT_FILE).exists():
        problem = f"{folder / PROJECT_FILE} already exists. Edit it, or choose another folder."
        raise TierwiseError("exists", problem)
    source = fetch_source(address, Path())
    model = source.load()
    image, sidecars = image_input(model), read_sidecars(source, model)
    extras = {v.name: guess_constant(v) for v in fed_inputs(model) if v.name != image.name}
    outputs = _trial_run(model, image, sidecars, extras)
    evidence = evidence_on(model, outputs, sidecars)
    task_note, task = "from --task" if task else "assumed", task or guess_task(evidence)
    reading = TASKS[task].read(evidence)
    table = _model_table(source, model, folder, image, sidecars, (task, task_note))
    if extras:
        known = {name: guess for name, guess in extras.items() if guess}
        unknown = {name: "a number or a list" for name in extras if name not in known}
        table["constants"] = _noted_table(known, unknown)
    table["input"] = _input_table(image, sidecars, task, reading.is_yolo)
    table["output"] = _noted_table(reading.values, reading.questions)

    folder.mkdir(parents=True, exist_ok=True)
    if sidecars.labels and not (folder / LABELS_FILE).exists():
        (folder / LABELS_FILE).write_text(sidecars.labels_text, encoding="utf-8")
    for starter in (WEB / "starter").iterdir():
        if not (folder / starter.name).exists():
            shutil.copyfile(starter, folder / starter.name)
    samples_line = '# samples = "samples"'
    if samples:
        samples_line = tomlkit.dumps({"samples": _relative(samples, folder)}).strip()
    body = tomlkit.dumps({"model": table})
    text = HEADER.format(samples=samples_line) + body + FOOTER
    (folder / PROJECT_FILE).write_text(text, encoding="utf-8")
    assumed = re.findall(r"^(\S+) = .* # assumed", body, re.MULTILINE)
    return assumed, re.findall(rf"^# (\S+) = {QUESTION}", body, re.MULTILINE)


def _trial_run(
    model: onnx.ModelProto, image: ImageInput, sidecars: Sidecars, extras: dict[str, Any]
) -> Tensors:
    """Real outputs, since a graph may leave their shapes open."""
    width, height = sidecars.size or USUAL_SIZE
    colour: Any = "gray" if image.channels == 1 else "RGB"
    spec = InputSpec(image.name, image.layout, colour, image.dtype)
    photo = np.asarray(open_image(PHOTOS / "coffee.jpg").image)
    pixels = resize_exactly(photo, image.width or width, image.height or height)
    constants = {name: guess[0] if guess else 1 for name, guess in extras.items()}
    try:
        run = CpuModel(adapted(model, image, constants).SerializeToString())
        return run({image.name: to_tensor(pixels, spec)})
    except Exception as error:  # onnx and onnxruntime share no narrower base class
        cause = " ".join(str(error).split())[:300]
        cure = "Export it again, with standard operators and a fixed input size."
        raise TierwiseError("bad_model", f"The model does not run: {cause} {cure}") from None


def _model_table(
    source: Source,
    model: onnx.ModelProto,
    folder: Path,
    image: ImageInput,
    sidecars: Sidecars,
    task: tuple[TaskName, str],
) -> Table:
    table = tomlkit.table()
    if is_remote(source.address):
        table["source"], table["sha256"] = source.address, source.sha256
    else:
        table["source"] = _relative(source.path, folder) + source.fragment
    _put(table, "task", *task)
    if sidecars.labels:
        _put(table, "labels", LABELS_FILE, f"from {sidecars.labels_origin}")
    else:
        table.add(tomlkit.comment(f'labels = "{LABELS_FILE}" # one a line, in class order'))
    if image.width and image.height:
        wanted = _ladder_below((image.width, image.height), replace(image, width=0, height=0))
        sizes = sizes_allowed(model, image, wanted if TASKS[task[0]].has_a_ladder else [], task[0])
        note = f"the first is {READ}, which is rewritten for the others" if sizes[1:] else READ
    else:
        sizes = _ladder_below(sidecars.size or TASKS[task[0]].usual_size, image)
        sizes = sizes if TASKS[task[0]].has_a_ladder else sizes[:1]
        note = (
            f"the first is from {sidecars.origin}"
            if sidecars.size
            else "assumed; put its own first"
        )
    _put(table, "sizes", _written(sizes), note)
    _put(table, "precisions", ["fp32", "fp16", "int8"], "fp16 serves WebGPU, and int8 WASM")
    _put(table, "webgl_sizes", _written(sizes[::2]), "WebGL needs a file for each size")
    return table


def _input_table(image: ImageInput, sidecars: Sidecars, task: TaskName, is_yolo: bool) -> Table:
    table = tomlkit.table()
    for key in ("name", "layout", "dtype"):
        _put(table, key, getattr(image, key), READ)
    if image.channels == 1:
        _put(table, "color", "gray", READ)
    else:
        _put(
            table,
            "color",
            sidecars.input.get("color", "RGB"),
            f"from {sidecars.origin}" if sidecars.origin else 'assumed; or "BGR"',
        )
    assumed: dict[str, tuple[Any, str]] = {
        "resize": ("crop", 'or "stretch" or "letterbox"'),
        "crop_fraction": (0.875, "the share of the shorter side that is kept"),
        "interpolation": ("bicubic", 'or "bilinear"'),
    }
    if TASKS[task].sees_the_whole_frame:
        assumed["resize"] = (
            ("letterbox", 'or "stretch"') if is_yolo else ("stretch", 'or "letterbox"')
        )
        assumed["interpolation"] = ("bilinear", 'or "bicubic"')
        del assumed["crop_fraction"]
    if image.dtype != "uint8":
        is_like_imagenet = image.channels == 3 and not is_yolo
        assumed["scale"] = (1 / 255, "input = (pixel * scale - mean) / std")
        for key, neutral in (("mean", [0.0]), ("std", [1.0])):
            assumed[key] = (
                (IMAGENET[key], "ImageNet's") if is_like_imagenet else (neutral, "no change")
            )
    for key, (value, note) in assumed.items():
        if key in sidecars.input:
            _put(table, key, sidecars.input[key], f"from {sidecars.origin}")
        else:
            _put(table, key, value, f"assumed; {note}")
    return table


def _noted_table(values: dict[str, tuple[Any, str]], questions: dict[str, str]) -> Table:
    table = tomlkit.table()
    for key, (value, note) in values.items():
        _put(table, key, value, note)
    for key, choices in questions.items():
        table.add(tomlkit.comment(f"{key} = {QUESTION} to {choices}"))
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
