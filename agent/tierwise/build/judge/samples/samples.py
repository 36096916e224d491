"""The pictures that a build calibrates on, judges by, and publishes for verification."""

import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from tierwise.assets import PHOTOS
from tierwise.build.cache.keys import Key, hash_file
from tierwise.build.cache.steps import step
from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.judge.samples.annotations import (
    AnnotationFiles,
    pair_labels,
    with_class_folders,
)
from tierwise.build.judge.samples.files import find_files, listed
from tierwise.build.judge.samples.frames import SampleFrames
from tierwise.build.judge.samples.scenes import scene_files
from tierwise.build.lettering import sign_files, signs
from tierwise.build.project import Project
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec
from tierwise.vision.input.headers import MOST_PIXELS
from tierwise.vision.input.pillow import open_image
from tierwise.vision.tasks.task import Task

T = TypeVar("T")
BUNDLED_VERIFY_IMAGES = (PHOTOS / "cat.jpg", PHOTOS / "coffee.jpg")
VERIFY_SIDE = 160
MOST_CALIBRATION_IMAGES = 64
MOST_JUDGING_IMAGES = 256
# With this many labelled pictures, labels are used however many pictures lack them.
ENOUGH_LABELS = 16
TOO_LARGE = f"over {MOST_PIXELS // 10**6} megapixels"
NO_TEXT = "only two drawn signs stand in for samples with text"


@dataclass(frozen=True)
class Samples:
    calibration: list[Path]
    judging: list[Path]
    verification: NDArray[np.uint8]
    root: Path = PHOTOS
    # The label files of every picture that is used.
    annotations: dict[Path, AnnotationFiles] = field(default_factory=dict)
    # Which files were not used, and why.
    notes: tuple[str, ...] = ()
    # Why these pictures are not the kind that the model will see, if they are not.
    unfit_because: str = ""
    frames: SampleFrames = field(default_factory=SampleFrames)

    @cached_property
    def key(self) -> Key:
        def place(path: Path | None) -> str | None:
            """A folder's name may be a label."""
            return os.path.relpath(path, self.root) if path else None

        labels = [
            (one, *map(place, (one.image, one.text_file, one.mask_file)))
            for one in self.annotations.values()
        ]
        pictures = self.calibration, self.judging, self.verification
        return Key.of(*pictures, labels, self.unfit_because, self.frames.varies)

    @property
    def pictures(self) -> list[Path]:
        return [*self.judging, *self.calibration]

    def at(self, places: Sequence[int]) -> list[Path]:
        """The cache knows a sample by its place in `pictures`, since a project may be moved."""
        return [*map(self.pictures.__getitem__, places)]

    def without_labels(self) -> "Samples":
        return replace(self, annotations={}, notes=())

    def truths(
        self, task: Task[Any], spec: ModelSpec, note: Callable[[str], None]
    ) -> dict[Path, Any]:
        """The labels of the pictures that measure quality. Empty if too few of them have a
        label."""
        if not self.annotations:
            return {}
        files = with_class_folders(self.annotations, self.root, spec, note)
        truths = {path: _truth(task, files[path], spec) for path in self.judging}
        truths = {path: truth for path, truth in truths.items() if truth is not None}
        if not truths:
            labels = [f.text_file or f.mask_file for f in map(files.__getitem__, self.judging)]
            if unused := listed(filter(None, labels), self.root):
                note(f"Not used (labels for another task than {task.name}): {unused}")
            return {}
        counted = f"{len(truths)} of the {len(self.judging)} pictures that judge have a label"
        if len(truths) < min(len(self.judging) / 2, ENOUGH_LABELS):
            note(
                f"Not used, as only {counted}: the labels of {listed(truths, self.root)}. "
                "Label at least half of the samples, to judge by labels."
            )
            return {}
        if others := [path for path in self.judging if path not in truths]:
            note(f"Not used for quality, for want of a label: {listed(others, self.root)}")
        return truths


def _truth(task: Task[Any], files: AnnotationFiles, spec: ModelSpec) -> Any:
    try:
        return task.truth(files, spec)
    except ValueError as form:
        problem = f"{files.text_file} does not suit this model. Each line must have {form}."
        raise TierwiseError("bad_file", problem) from None


def gather_samples(project: Project, folder: Path) -> Samples:
    published = [folder / name for name in project.verify_images] or list(BUNDLED_VERIFY_IMAGES)
    squares = [ImageOps.fit(open_image(path).image, (VERIFY_SIDE,) * 2) for path in published]
    frames = SampleFrames(varies=not project.is_for_text)
    if project.is_for_text and not project.verify_images:
        squares = signs(VERIFY_SIDE)
    if project.is_for_text and not project.samples:
        drawn, verification = sign_files(), np.array(squares, np.uint8)
        return Samples(drawn, drawn, verification, unfit_because=NO_TEXT, frames=frames)
    root = folder / Path(project.samples).expanduser() if project.samples else PHOTOS
    annotations, notes = _readable_in(root)
    public = {hash_file(path) for path in published}
    private = [path for path in annotations if hash_file(path) not in public]
    # The bundled photos are few, so all of them calibrate, and scenes of people judge.
    calibration = spread(private[::2] if project.samples else private, MOST_CALIBRATION_IMAGES)
    judging = spread([path for path in annotations if path not in calibration], MOST_JUDGING_IMAGES)
    judging += [] if project.samples else scene_files()
    if not calibration or not judging:
        problem = (
            f"{project.samples} needs at least two images, one of them not in verify_images. "
            "Add some, or remove `samples` to use the bundled photos."
        )
        raise TierwiseError("bad_config", "\n".join([problem, *notes]))
    verification = np.array(squares, np.uint8)
    if not project.samples:
        return Samples(calibration, judging, verification)
    return Samples(
        calibration, judging, verification, root, annotations, tuple(notes), frames=frames
    )


def _readable_in(root: Path) -> tuple[dict[Path, AnnotationFiles], list[str]]:
    """Returns as many readable pictures as a build can use, and notes on the files that it
    skips."""
    if not root.is_dir():
        problem = f"The samples folder {root} does not exist. Correct `samples` in tierwise.toml."
        raise TierwiseError("missing_file", problem)
    found = find_files(root)
    paired = pair_labels(found.images, found.labels, root)
    taken = {file for pair in paired.values() for file in (pair.text_file, pair.mask_file)}
    found.unused["no picture has its name"] = [path for path in found.labels if path not in taken]
    readable, most = {}, MOST_CALIBRATION_IMAGES + MOST_JUDGING_IMAGES
    paths = spread(found.images, most)
    sizes = step("sample-sizes", paths, lambda: list(map(_size_or_fault, paths)))
    for path, size in zip(paths, sizes, strict=True):
        if isinstance(size, str):
            found.unused[size].append(path)
        else:
            readable[path] = replace(paired[path], known_size=size)
    notes = [
        f"Not used ({reason}): {listed(paths, root)}"
        for reason, paths in found.unused.items()
        if paths
    ]
    if len(found.images) > most:
        notes.append(f"Of {len(found.images)} pictures, {most} are used, evenly spread.")
    return readable, notes


def _size_or_fault(path: Path) -> tuple[int, int] | str:
    try:
        return open_image(path).image.size
    except TierwiseError as error:
        stop_if_machine_fault(error)
        return TOO_LARGE if error.code == "image_too_large" else "cannot be read as a picture"


def spread(items: list[T], most: int) -> list[T]:
    taken = min(most, len(items))
    return [items[index * len(items) // taken] for index in range(taken)]
