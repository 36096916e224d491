"""`tierwise.toml`: what a release is built from."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tierwise.core.config import Layers
from tierwise.core.release import Precision
from tierwise.errors import TierwiseError
from tierwise.schema import Count, Reader, Share
from tierwise.spec import InputSpec, ModelSpec, OutputSpec, TaskName
from tierwise.textfiles import read_text, read_toml

PROJECT_FILE = "tierwise.toml"
LARGEST_SIDE = 4096
Size = tuple[int, int]


@dataclass(frozen=True)
class ModelEntry:
    source: str
    sizes: tuple[Count | str, ...]
    sha256: str | None = None
    task: TaskName = "classify"
    labels: str | None = None
    precisions: tuple[Precision, ...] = ("fp32", "fp16", "int8")
    webgl_sizes: tuple[Count | str, ...] = ()
    input: InputSpec = field(default_factory=InputSpec)
    output: OutputSpec = field(default_factory=OutputSpec)

    def __post_init__(self) -> None:
        if not self.sizes:
            raise ValueError("sizes is empty. Give the model's input size, as in sizes = [224].")
        parse_sizes((*self.sizes, *self.webgl_sizes))

    def spec(self, folder: Path) -> ModelSpec:
        labels = read_labels(folder / self.labels) if self.labels else ()
        return ModelSpec(self.task, self.input, self.output, labels)


@dataclass(frozen=True)
class Project:
    model: ModelEntry
    format: Literal[1] = 1
    samples: str | None = None
    verify_images: tuple[str, ...] = ()
    min_agreement: Share = 0.4
    config: dict[str, Any] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if len(self.verify_images) == 1:
            raise ValueError("verify_images needs at least two pictures. Add one.")


def load_project(folder: Path) -> Project:
    path = folder / PROJECT_FILE
    if not path.is_file():
        raise TierwiseError(
            "missing_file",
            f"There is no {PROJECT_FILE} in {folder.resolve()}. Change to your project's folder, "
            "or make one with `tierwise init DIR --model SOURCE`.",
        )
    project = Reader(PROJECT_FILE).read(Project, read_toml(path))
    Layers().add(project.config, f"{PROJECT_FILE}, [config]")
    return project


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


def read_labels(path: Path) -> tuple[str, ...]:
    return tuple(line.strip() for line in read_text(path).split("\n") if line.strip())
