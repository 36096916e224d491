"""`tierwise.toml`: what a release is built from."""

import json
import re
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from typing import Annotated, Any, Literal

from tierwise.backends import IN_BROWSERS, ON_BOXES, BackendName
from tierwise.backends.backend import Precision
from tierwise.build.anatomy_entry import ANATOMY_KEYS, AnatomyEntry
from tierwise.build.labels import read_labels
from tierwise.build.labels.characters import read_characters
from tierwise.build.state_entry import StateEntry
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.model import LANDMARK_LAYOUTS, ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.schema import Between, Count, Reader, Share, merge, nearest
from tierwise.formats.settings import VisionSettings
from tierwise.formats.stages import (
    FIRST_STAGE,
    MOST_OBJECTS,
    MOST_STAGES,
    CropSpec,
    Region,
    StageSpec,
    Turn,
)
from tierwise.published import PROJECT_FILE as PROJECT_FILE
from tierwise.textfiles import read_toml
from tierwise.vision.tasks import TASKS, TaskName

MAIN = "main"
LICENCE_KEYS = ("licence", "licence_file", "credit")
# A model under [[more_models]] inherits the keys of its stage's table, except for these.
OWN_KEYS = ("name", "source", "sha256", "constants", "state", "webgl_sizes", *LICENCE_KEYS)
# These keys describe the stage as a whole, so such a model does not inherit them either.
STAGE_KEYS = ("crop", "track", "helper_keypoints", "turns", *ANATOMY_KEYS)
NOT_FOR_STILLS = ("camera", "rules", "smoothing")
LARGEST_SIDE = 4096
Size = tuple[int, int]


@dataclass(frozen=True)
class ModelEntry(AnatomyEntry):
    source: str
    sizes: tuple[Count | str, ...]
    name: str = MAIN
    sha256: str | None = None
    task: TaskName = "classify"
    # A file, or the names themselves.
    labels: str | tuple[str, ...] | None = None
    precisions: tuple[Precision, ...] = ("fp32", "fp16", "int8")
    webgl_sizes: tuple[Count | str, ...] = ()
    constants: dict[str, Any] = field(default_factory=dict)
    state: tuple[StateEntry, ...] = ()
    input: InputSpec = field(default_factory=InputSpec)
    output: OutputSpec = field(default_factory=OutputSpec)
    check_output: bool = True
    # For the notices in dist/.
    licence: str | None = None
    licence_file: str | None = None
    credit: str | None = None

    def __post_init__(self) -> None:
        super().__post_init__()
        if not self.sizes:
            raise ValueError("sizes is empty. Give the model's input size, as in sizes = [224].")
        if not re.fullmatch(r"[A-Za-z0-9_.-]+", self.name):
            raise ValueError(f'the name "{self.name}" may have only letters, digits, - _ and dots.')
        layouts = [layout for task in TASKS.values() for layout in task.layouts]
        if (layout := self.output.layout) is not None and layout not in layouts:
            raise ValueError(
                f'there is no layout "{layout}". Did you mean "{nearest(layout, layouts)}"?'
            )
        parse_sizes((*self.sizes, *self.webgl_sizes, *self.input.widths))
        if self.task == "text" and self.input.resize not in ("line", "stretch"):
            raise ValueError('a text model must see all of its line. Set input.resize = "line".')
        if self.input.widths and (self.task != "text" or self.webgl_sizes or self.state):
            raise ValueError("input.widths is for text models without webgl_sizes or state.")

    def spec(self, folder: Path) -> ModelSpec:
        given = self.labels or ()
        read = read_characters if self.task == "text" else read_labels
        labels = read(folder / given) if isinstance(given, str) else given
        return ModelSpec(self.task, self.input, self.output, labels)

    def as_measured(self) -> "ModelEntry":
        """Without the keys that cannot change a variant, and those that only name a file."""
        unread = ("source", "sha256", "labels", *LICENCE_KEYS, *ANATOMY_KEYS)
        keys = (key.name for key in fields(ModelEntry) if key.name not in unread)
        return ModelEntry("", **{key: getattr(self, key) for key in keys})


@dataclass(frozen=True)
class ExtraEntry(ModelEntry):
    """Another model for the same job."""

    stage: str = FIRST_STAGE

    def __post_init__(self) -> None:
        super().__post_init__()
        if keys := self.anatomy_keys:
            raise ValueError(f"a stage's models share their {keys[0]}. Move that to the stage.")


@dataclass(frozen=True)
class StageEntry(ModelEntry):
    crop: CropSpec | None = None
    track: Region | None = None
    helper_keypoints: Annotated[int, Between(0)] = 0
    turns: tuple[Turn, ...] = ()

    def spec(self, folder: Path) -> ModelSpec:
        spec = super().spec(folder)
        return replace(spec, labels=spec.labels or tuple(map(str, self.turns)))

    @property
    def stage_spec(self) -> StageSpec:
        refines = bool(self.crop and (self.track or self.output.layout in LANDMARK_LAYOUTS))
        reads = bool(self.crop) and self.task == "text"
        return StageSpec(self.crop, refines, self.track, self.helper_keypoints, self.turns, reads)


@dataclass(frozen=True)
class Project:
    model: ModelEntry
    format: Literal[1] = 1
    more_models: tuple[ExtraEntry, ...] = ()
    stages: dict[str, StageEntry] = field(default_factory=dict)
    script: str | None = None
    packages: tuple[str, ...] = ()
    samples: str | None = None
    verify_images: tuple[str, ...] = ()
    min_agreement: Share = 0.8
    config: dict[str, Any] = field(default_factory=dict)
    verify_images_licence: str | None = None
    # Those that ship to browsers. By default, each one that can run the model does.
    backends: tuple[BackendName, ...] | None = None
    # The folder that is built, in place of dist/. `published.dist_of` reads it.
    out: str | None = None

    def __post_init__(self) -> None:
        if self.backends == ():
            raise ValueError('backends is empty. Name one, as in ["compiled"], or delete the key.')
        if provider := next((name for name in self.backends or () if name in ON_BOXES), None):
            raise ValueError(
                f"backends names what ships to browsers, and a box brings its own {provider}. "
                "Take it off the list: boxes still run the release."
            )
        if len(self.verify_images) == 1:
            raise ValueError("verify_images needs at least two pictures. Add one.")
        if misplaced := {"release", "canary", "config"} & set(self.config):
            raise ValueError(
                f"[config] is part of the release, so {' and '.join(sorted(misplaced))} cannot act "
                "there. Name a config file in the tag's data-config, and releases in that file."
            )
        try:
            json.dumps(self.config, allow_nan=False)
        except (TypeError, ValueError):
            raise ValueError(
                "[config] has a date, a time, inf or nan, which a page cannot read. "
                "Put that value in quotes."
            ) from None
        if len(self.stages) >= MOST_STAGES:
            raise ValueError(f"a project may have {MOST_STAGES} stages at most. Split it in two.")
        for name in self.stages:
            if name == FIRST_STAGE or not re.fullmatch(r"[A-Za-z0-9_-]{1,32}", name):
                raise ValueError(
                    f'a stage cannot be named "{name:.40}". Use up to 32 letters, digits, - and _, '
                    f'and not "{FIRST_STAGE}", which is the first stage.'
                )
        for entries in map(self.entries_of, (FIRST_STAGE, *self.stages)):
            if len({entry.name for entry in entries}) < len(entries):
                raise ValueError("each of [[more_models]] needs a name of its own.")
            if len({(entry.task, entry.labels) for entry in entries}) > 1:
                raise ValueError(
                    "all models must have the same task and labels. Set them in [model], or in "
                    "their stage."
                )

    @property
    def shipped(self) -> frozenset[str]:
        return frozenset(self.backends or IN_BROWSERS)

    @property
    def still_settings(self) -> VisionSettings:
        """The settings that shape the result for a sample, which is no camera's frame."""
        config = Layers((self.config,)).resolve()
        keys = (key.name for key in fields(VisionSettings) if key.name not in NOT_FOR_STILLS)
        return VisionSettings(**{key: getattr(config, key) for key in keys})

    @property
    def entries(self) -> tuple[ModelEntry, ...]:
        return self.entries_of(FIRST_STAGE)

    @property
    def is_for_text(self) -> bool:
        entries = (self.model, *self.stages.values())
        return any(entry.task == "text" or entry.output.layout == "regions" for entry in entries)

    def entries_of(self, stage: str) -> tuple[ModelEntry, ...]:
        others = (entry for entry in self.more_models if entry.stage == stage)
        return (self.stages.get(stage, self.model), *others)

    def with_only(self, stage: str) -> "Project":
        """Returns the named stage as a project of its own."""
        others = (replace(e, stage=FIRST_STAGE) for e in self.more_models if e.stage == stage)
        model = self.stages.get(stage, self.model)
        return replace(self, model=model, more_models=tuple(others), stages={})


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
    if isinstance(question := written.get("question"), str):
        raise TierwiseError("bad_config", question)
    data = reader.check(Project, written)
    tables = {FIRST_STAGE: data.get("model", {}), **data.get("stages", {})}
    for table in tables.values():
        if "crop" in table and (table.get("task") == "text" or table.get("turns")):
            table["crop"].setdefault("at_most", MOST_OBJECTS)  # a page is read whole
        if table.get("task") in ("detect", "segment") and "crop" not in table:
            # A crop would silently miss what lies at the picture's edges.
            keys = table.setdefault("input", {})
            keys.setdefault("resize", "crop" if "crop_fraction" in keys else "stretch")
    data["more_models"] = [_completed(entry, tables) for entry in data.get("more_models", ())]
    project = reader.build(Project, data)
    Layers().add(project.config, f"{PROJECT_FILE}, [config]")
    return project


def _completed(entry: dict[str, Any], stages: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Returns an entry of [[more_models]], with the keys that it inherits from its stage."""
    if (stage := entry.get("stage", FIRST_STAGE)) not in stages:
        problem = f'{PROJECT_FILE}: one of [[more_models]] is for "{stage}", which is no stage.'
        raise TierwiseError("bad_config", f'{problem} Did you mean "{nearest(stage, stages)}"?')
    shared = {k: v for k, v in stages[stage].items() if k not in (*OWN_KEYS, *STAGE_KEYS)}
    return merge(merge(shared, {"input": {"name": ""}, "output": {"name": ""}}), entry)


def undecided(readings: list[str]) -> TierwiseError:
    problem = "More than one reading fits this model's values"
    if len(readings) == 1:
        problem = "No reading of this model's outputs is certain. The nearest is"
    cure = "Choose one, and run the same `tierwise init` again with `--reading NAME`."
    cure += " If none is right, choose `raw`, and write a decode hook."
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


def for_stage(stage: str, text: str) -> str:
    """Rewrites a message about [model] so that it names the tables of the given stage."""
    if stage == FIRST_STAGE:
        return text
    return re.sub(r"\[model(?=[].])", lambda _: f"[stages.{stage}", text)
