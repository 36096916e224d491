"""`tierwise init --stage`: adds a model's table to a project that exists."""

from dataclasses import replace
from pathlib import Path

import tomlkit
from tomlkit.items import Table

from tierwise.build.project import PROJECT_FILE, load_project
from tierwise.build.recognise.candidates import Candidate
from tierwise.errors import TierwiseError
from tierwise.formats.model import LANDMARK_LAYOUTS
from tierwise.formats.stages import FIRST_STAGE
from tierwise.textfiles import read_text, read_toml
from tierwise.vision.tasks import TASKS

# Models of these tasks describe one object, and so are for crops.
FOR_CROPS = ("classify", "embed", "text")


def require_room_for_stage(folder: Path, name: str) -> None:
    project = load_project(folder)
    if name in project.stages:
        problem = f"{folder / PROJECT_FILE} already has the stage {name}."
        raise TierwiseError("exists", f"{problem} Edit it, or choose another name.")
    try:
        replace(project, stages=project.stages | {name: project.model})  # type: ignore[arg-type]
    except ValueError as error:
        raise TierwiseError("bad_config", f"--stage: {error}") from None


def add_stage(path: Path, name: str, table: Table, chosen: Candidate | None) -> str:
    """Returns the text that was added."""
    is_landmarks = chosen and chosen.reading.spec.layout in LANDMARK_LAYOUTS
    has_objects = TASKS[load_project(path.parent).model.task].may_have_objects
    if has_objects and (table["task"] in FOR_CROPS or is_landmarks):
        table["crop"] = tomlkit.inline_table().add("of", FIRST_STAGE)
        table["crop"].comment("without it, the stage sees the whole frame")
        if chosen and chosen.reading.turns:
            table["turns"] = list(chosen.reading.turns)
    before, added = read_text(path), tomlkit.dumps({"stages": {name: table}})
    path.write_text(f"{before.rstrip()}\n\n{added}", encoding="utf-8")
    try:
        read_toml(path)
    except TierwiseError:  # such as `stages = { ... }`, which no later table can extend
        path.write_text(before, encoding="utf-8")
        problem = f"A stage cannot be added to {path} as it is written. Add this by hand:"
        raise TierwiseError("bad_config", f"{problem}\n{added}") from None
    return added
