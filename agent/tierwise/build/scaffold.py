"""`tierwise init`: a project file that says what it read and what it assumed, and a page."""

import os
import re
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import tomlkit
from tomlkit.items import AoT, Array, Table

from tierwise.assets import WEB
from tierwise.build.causes import machine_faults_explained
from tierwise.build.graphs.graph import ImageInput
from tierwise.build.graphs.resize.sizes import sizes_allowed
from tierwise.build.judge.samples.files import find_files
from tierwise.build.labels import labels_text
from tierwise.build.labels.characters import stated_characters
from tierwise.build.new_stage import add_stage, require_room_for_stage
from tierwise.build.project import PROJECT_FILE, Size, size_name, undecided
from tierwise.build.recognise.candidates import Candidate, is_decided
from tierwise.build.recognise.input_keys import READ, Noted
from tierwise.build.recognise.inspection import Inspection
from tierwise.build.recognise.questions import OpenQuestionError
from tierwise.build.recognise.readings.detectors.families import COCO_JOINTS
from tierwise.build.recognise.state_pairs import Pair
from tierwise.build.sources.fetch import fetch_source, is_remote
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_toml
from tierwise.vision.tasks import TASKS, TaskName

LABELS_FILE = "labels.txt"
COCO_TABLES = Path(__file__).parent / "anatomy" / "coco_joints.toml"
QUESTION = "SET THIS"
# Each step saves about a third of the work. Most networks need sides that are multiples of 32.
SIZE_STEPS = (1, 6 / 7, 5 / 7, 4 / 7)
STRIDE = 32

HEADER = """\
# What `tierwise build` turns into a release. Check each line that says "assumed":
# with the wrong preprocessing, a model still answers, only worse.
format = 1

# A folder of your own typical images. Half calibrate int8, and the rest judge each variant.
# They are never published. Without it, bundled pictures of people stand in.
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
"""
USUAL_CONFIG = {"budget_ms": 200}
UNDECIDED_HEADER = """\
# This model's values do not settle how it is to be used, so it cannot be built yet. Run the same
# `tierwise init` again with `--reading NAME` or `--preprocess WORDS`, which replaces this file.
format = 1
"""


class Remarks(NamedTuple):
    """The keys that were assumed, those left for the user to set, and the outputs left unread."""

    assumed: list[str]
    missing: list[str]
    unread: list[str]


@machine_faults_explained()
def init(
    folder: Path,
    address: str,
    task: TaskName | None,
    samples: Path | None,
    size: Size | None = None,
    reading: str | None = None,
    preprocess: str = "",
    stage: str | None = None,
) -> Remarks:
    """Writes a project, or else a file with the question that the user must answer first. With a
    `stage`, it adds the model to the project that is there."""
    path = folder / PROJECT_FILE
    if stage is None:
        require_room(folder)
    else:
        require_room_for_stage(folder, stage)
    pictures = find_files(samples).images if samples else []
    inspection = Inspection(fetch_source(address, Path()), size, pictures, preprocess)
    try:
        fits = inspection.fitting(task, reading)
        if fits and not is_decided(fits):
            readings = [str(fit) for fit in fits]
            _leave_undecided(path, readings=tomlkit.item(readings).multiline(True))
            raise undecided(readings)
        chosen = fits[0] if fits else None
        task = chosen.task if chosen else task
        assert task
        input_keys = inspection.tried_input_keys(task, chosen)
    except OpenQuestionError as error:
        _leave_undecided(path, question=tomlkit.string(str(error), multiline=True))
        raise
    folder.mkdir(parents=True, exist_ok=True)
    unread = inspection.unread_outputs(chosen) if chosen else {}
    table = _source_table(inspection, folder)
    _put(table, "task", task, _basis(chosen, is_chosen=bool(reading)))
    labels_file = folder / (f"{stage}-{LABELS_FILE}" if stage else LABELS_FILE)
    (_add_characters if task == "text" else _add_labels)(table, inspection, chosen, labels_file)
    _add_sizes(table, inspection, task, chosen)
    if inspection.extra_inputs:
        known = {name: guess for name, guess in inspection.extra_inputs.items() if guess}
        unknown = {
            name: "a number or a list" for name in inspection.extra_inputs if name not in known
        }
        table["constants"] = _noted_table(known, unknown)
    if inspection.state:
        table["state"] = _state_tables(inspection.state)
    table["input"] = _noted_table(input_keys, {})
    table["output"] = _output_table(chosen, task, unread)
    body = add_stage(path, stage, table, chosen) if stage else _write(path, table, chosen, samples)
    assumed = re.findall(r"^(\S+) = .* # assumed", body, re.MULTILINE)
    missing = re.findall(rf"^# (\S+) = {QUESTION}", body, re.MULTILINE)
    return Remarks(assumed, missing, [f"{name} ({what})" for name, what in unread.items()])


def _write(path: Path, table: Table, chosen: Candidate | None, samples: Path | None) -> str:
    """Writes a project and its page. Returns the part that describes the model."""
    folder = path.parent
    for starter in (WEB / "starter").iterdir():
        if not (folder / starter.name).exists():
            shutil.copyfile(starter, folder / starter.name)
    samples_line = '# samples = "samples"'
    if samples:
        samples_line = tomlkit.dumps({"samples": _relative(samples, folder)}).strip()
    body, config = tomlkit.dumps({"model": table}), dict(chosen.reading.config) if chosen else {}
    if chosen and tuple(chosen.reading.output.get("keypoint_names", ())) == COCO_JOINTS:
        body += COCO_TABLES.read_text(encoding="utf-8")
    text = (
        HEADER.format(samples=samples_line) + body + FOOTER + tomlkit.dumps(USUAL_CONFIG | config)
    )
    path.write_text(text, encoding="utf-8")
    return body


def require_room(folder: Path) -> None:
    if (path := folder / PROJECT_FILE).exists() and not _is_undecided(path):
        raise TierwiseError("exists", f"{path} already exists. Edit it, or choose another folder.")
    if folder.exists() and not folder.is_dir():
        raise TierwiseError("exists", f"{folder} is a file. Name a folder for the project.")


def _is_undecided(path: Path) -> bool:
    """Whether the file holds only what `init` asked. A file with any other key is
    the user's work."""
    try:
        return set(read_toml(path)) in ({"format", "readings"}, {"format", "question"})
    except TierwiseError:
        return False


def _leave_undecided(path: Path, **asked: Any) -> None:
    if not path.exists() or _is_undecided(path):  # a project that gains a stage stays as it is
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(UNDECIDED_HEADER + tomlkit.dumps(asked), encoding="utf-8")


def _basis(chosen: Candidate | None, is_chosen: bool) -> str:
    if not chosen:
        return "from --task"
    if is_chosen or chosen.reading.declared_by:
        return f"from {'--reading' if is_chosen else chosen.reading.declared_by}"
    return "the only reading that fits its values and explains every output"


def _source_table(inspection: Inspection, folder: Path) -> Table:
    table, source = tomlkit.table(), inspection.source
    if is_remote(source.address):
        table["source"], table["sha256"] = source.address, source.sha256
    else:
        table["source"] = _relative(source.path, folder) + source.fragment
    return table


def _add_labels(table: Table, inspection: Inspection, chosen: Candidate | None, file: Path) -> None:
    sidecars, usual = inspection.sidecars, chosen.reading.labels if chosen else ()
    # If a file has the family's labels in another order, as with left and right hands, the family's
    # order is the right one.
    if sidecars.labels and {name.casefold() for name in sidecars.labels} != set(usual):
        doubt = sidecars.doubts.get("labels")
        text, note = (
            sidecars.labels_text,
            f"assumed; {doubt}" if doubt else f"from {sidecars.labels_origin}",
        )
    elif usual:
        text, note = labels_text(usual), "assumed; what models of its family find"
        note = f"from {chosen.reading.declared_by}" if chosen and chosen.reading.sizes else note
    else:
        doubt = sidecars.doubts.get("labels", "one a line, in class order")
        table.add(tomlkit.comment(f'labels = "{file.name}" # {doubt}'))
        return
    _put_labels(table, file, text, note)


def _add_characters(
    table: Table, inspection: Inspection, chosen: Candidate | None, file: Path
) -> None:
    if not (characters := chosen.reading.labels if chosen else ()):
        table.add(tomlkit.comment(f"labels = {QUESTION} to its dictionary, one character a line"))
    elif characters != stated_characters(inspection.model):  # `build` finds those by itself
        _put_labels(table, file, "\n".join(characters) + "\n", "from the dictionary beside it")


def _put_labels(table: Table, file: Path, text: str, note: str) -> None:
    _put(table, "labels", file.name, note)
    if not file.exists():
        file.write_text(text, encoding="utf-8")


def _add_sizes(table: Table, inspection: Inspection, task: str, chosen: Candidate | None) -> None:
    image, top = inspection.image, inspection.size_for(task)
    if chosen and (sizes := inspection.sizes_of(chosen.reading)):
        note = "usual for its kind"
    elif image.width and image.height:
        wanted = _sizes_below(top, replace(image, width=0, height=0))
        may_shrink = TASKS[task].may_shrink and not inspection.state
        sizes = sizes_allowed(inspection.model, image, wanted if may_shrink else [], task)
        note = f"the first is {READ}, which is rewritten for the others" if sizes[1:] else READ
    else:
        sizes = _sizes_below(top, image)[: None if TASKS[task].may_shrink else 1]
        note = (
            f"the first is from {inspection.size_origin}"
            if inspection.size_origin
            else "assumed; put its own first"
        )
    _put(table, "sizes", _written(sizes), note)
    _put(table, "precisions", ["fp32", "fp16", "int8"], "fp16 serves WebGPU, and int8 WASM")
    if not (chosen and chosen.reading.sizes):  # WebGL cannot take a line's several widths
        _put(table, "webgl_sizes", _written(sizes[::2]), "WebGL needs a file for each size")


def _output_table(chosen: Candidate | None, task: str, unread: dict[str, str]) -> Table:
    if not chosen:
        return _noted_table({}, {"layout": f"one of {', '.join(TASKS[task].layouts)}"})
    table, reading = tomlkit.table(), chosen.reading
    table.add(tomlkit.comment(" ".join(reading.about.split())))
    for name, what in unread.items():
        table.add(tomlkit.comment(" ".join(f"Not read: {name} ({what})".split())))
    for key, value in reading.output.items():
        table[key] = _one_table_a_line(value) if key in ("heads", "parts") else value
        if key in reading.assumed:
            _put(table, key, value, f"assumed; {reading.assumed[key]}")
    return table


def _one_table_a_line(tables: list[dict[str, Any]]) -> Array:
    lines = tomlkit.array().multiline(True)
    for keys in tables:
        line = tomlkit.inline_table()
        line.update(keys)
        lines.append(line)
    return lines


def _state_tables(pairs: list[Pair]) -> AoT:
    tables = tomlkit.aot()
    for name, outputs, is_by_name in pairs:
        known: Noted = {"input": (name, "takes this output of the frame before")}
        if len(outputs) == 1:
            note = "from their names" if is_by_name else "assumed; it has the same shape"
            known["output"] = outputs[0], note
        unknown = {"output": f"one of {', '.join(sorted(outputs))}"} if outputs[1:] else {}
        tables.append(_noted_table(known, unknown))
    return tables


def _noted_table(values: Noted, questions: dict[str, str]) -> Table:
    table = tomlkit.table()
    for key, (value, note) in values.items():
        _put(table, key, value, note)
    for key, choices in questions.items():
        table.add(tomlkit.comment(f"{key} = {QUESTION} to {choices}"))
    return table


def _sizes_below(top: Size, image: ImageInput) -> list[Size]:
    def scaled(side: int, step: float) -> int:
        return side if step == 1 or side <= STRIDE else max(1, round(side * step / STRIDE)) * STRIDE

    sizes = (
        (image.width or scaled(top[0], step), image.height or scaled(top[1], step))
        for step in SIZE_STEPS
    )
    return list(dict.fromkeys(sizes))


def _written(sizes: list[Size]) -> list[int | str]:
    return [size[0] if size[0] == size[1] else size_name(size) for size in sizes]


def _put(table: Table, key: str, value: Any, note: str) -> None:
    table[key] = tomlkit.item(value).comment(note)


def _relative(path: Path, folder: Path) -> str:
    return Path(os.path.relpath(path.absolute(), folder.resolve())).as_posix()
