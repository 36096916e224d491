"""`tierwise.toml`: what a release is built from."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tierwise.backends.backend import Precision
from tierwise.build.labels import read_labels
from tierwise.build.state_entry import StateEntry
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.schema import Count, Reader, Share, merge, nearest
from tierwise.textfiles import read_toml
from tierwise.vision.tasks import TASKS, TaskName

PROJECT_FILE = "tierwise.toml"
MAIN = "main"
# What a model under [[more_models]] does not take over from [model].
OWN_KEYS = ("name", "source", "sha256", "constants", "state", "webgl_sizes")
LARGEST_SIDE = 4096
Size = tuple[int, int]


@dataclass(frozen=True)
class ModelEntry:
    source: str
    sizes: tuple[Count | str, ...]
    name: str = MAIN
    sha256: str | None = None
    task: TaskName = "classify"
    labels: str | None = None
    precisions: tuple[Precision, ...] = ("fp32", "fp16", "int8")
    webgl_sizes: tuple[Count | str, ...] = ()
    constants: dict[str, Any] = field(default_factory=dict)
    state: tuple[StateEntry, ...] = ()
    input: InputSpec = field(default_factory=InputSpec)
    output: OutputSpec = field(default_factory=OutputSpec)
    check_output: bool = True

    def __post_init__(self) -> None:
        if not self.sizes:
            raise ValueError("sizes is empty. Give the model's input size, as in sizes = [224].")
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", self.name):
            raise ValueError(f'the name "{self.name}" may have only letters, digits, - _ and dots.')
        layouts = [layout for task in TASKS.values() for layout in task.layouts]
        if (layout := self.output.layout) is not None and layout not in layouts:
            raise ValueError(
                f'there is no layout "{layout}". Did you mean "{nearest(layout, layouts)}"?'
            )
        parse_sizes((*self.sizes, *self.webgl_sizes))

    def spec(self, folder: Path) -> ModelSpec:
        labels = read_labels(folder / self.labels) if self.labels else ()
        return ModelSpec(self.task, self.input, self.output, labels)


@dataclass(frozen=True)
class Project:
    model: ModelEntry
    format: Literal[1] = 1
    more_models: tuple[ModelEntry, ...] = ()
    script: str | None = None
    packages: tuple[str, ...] = ()
    samples: str | None = None
    verify_images: tuple[str, ...] = ()
    min_agreement: Share = 0.4
    config: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.verify_images) == 1:
            raise ValueError("verify_images needs at least two pictures. Add one.")
        if misplaced := {"release", "canary", "config"} & set(self.config):
            raise ValueError(
                f"[config] is part of the release, so {' and '.join(sorted(misplaced))} cannot act "
                "there. Name a config file in the tag's data-config, and releases in that file."
            )
        if len({entry.name for entry in self.entries}) < len(self.entries):
            raise ValueError("each of [[more_models]] needs a name of its own.")
        if len({(entry.task, entry.labels) for entry in self.entries}) > 1:
            raise ValueError("all models must have the same task and labels. Set them in [model].")

    @property
    def entries(self) -> tuple[ModelEntry, ...]:
        return (self.model, *self.more_models)


def load_project(folder: Path) -> Project:
    path = folder / PROJECT_FILE
    if not path.is_file():
        raise TierwiseError(
            "missing_file",
            f"There is no {PROJECT_FILE} in {folder.resolve()}. Change to your project's folder, "
            "or make one with `tierwise init DIR --model SOURCE`.",
        )
    reader = Reader(PROJECT_FILE)
    written = read_toml(path)
    if isinstance(readings := written.get("readings"), list):
        raise undecided(readings)
    data = reader.check(Project, written)
    shared = {key: value for key, value in data.get("model", {}).items() if key not in OWN_KEYS}
    shared = merge(shared, {"input": {"name": ""}, "output": {"name": ""}})
    data["more_models"] = [merge(shared, entry) for entry in data.get("more_models", ())]
    project = reader.build(Project, data)
    Layers().add(project.config, f"{PROJECT_FILE}, [config]")
    return project


def undecided(readings: list[str]) -> TierwiseError:
    problem = "More than one reading fits this model's values"
    if len(readings) == 1:
        problem = "No reading of this model's outputs is certain. The nearest is"
    cure = "Choose one, and run the same `tierwise init` again with `--reading NAME`."
    listed = "".join(f"\n  {reading}." for reading in readings)
    return TierwiseError("bad_config", f"{problem}:{listed}\n{cure}")


def parse_sizes(sizes: tuple[int | str, ...]) -> list[Size]:
    """(width, height) pairs, largest first."""
    parsed = set()
    for size in sizes:
        match = re.fullmatch(r"\s*([1-9]\d*)(?:\s*[xX]\s*([1-9]\d*))?\s*", str(size))
        if not match:
            raise ValueError(
                f'"{size}" is not a size. Write 224, or "640x480" for width by height.'
            )
        width, height = int(match[1]), int(match[2] or match[1])
        if max(width, height) > LARGEST_SIDE:
            raise ValueError(f"{size} is over the limit of {LARGEST_SIDE} pixels a side.")
        parsed.add((width, height))
    return sorted(parsed, key=lambda size: (size[0] * size[1], size), reverse=True)


def size_name(size: Size) -> str:
    return str(size[0]) if size[0] == size[1] else f"{size[0]}x{size[1]}"
