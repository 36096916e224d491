"""A sample's labels: a folder named after its class, a YOLO text file, or a mask."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tierwise.build.judge.samples.files import MASK_SUFFIX, folded, listed
from tierwise.errors import TierwiseError
from tierwise.formats.model import ModelSpec
from tierwise.textfiles import read_text
from tierwise.vision.input.pillow import open_image

# Coordinates are shares of the picture's side, but a box may reach a little past the edge. A value
# above this must be in pixels.
LARGEST_SHARE = 2


@dataclass(frozen=True)
class AnnotationFiles:
    """`pair_labels` finds the files, and `Samples.truths` decides whether they are used."""

    image: Path
    text_file: Path | None
    mask_file: Path | None
    # The class that its folder stands for, as the labels spell it.
    folder_name: str = ""
    known_size: tuple[int, int] | None = None

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height, as it is displayed."""
        return self.known_size or open_image(self.image).image.size

    def rows(self) -> list[tuple[int, NDArray[np.float32]]] | None:
        """Each line of the YOLO text file: its class, and the numbers after that."""
        return _read_rows(self.text_file) if self.text_file else None

    def mask(self) -> NDArray[Any] | None:
        if not self.mask_file:
            return None
        open_image(self.mask_file)  # for its limit and its errors
        with Image.open(self.mask_file) as mask:
            return np.asarray(mask if mask.mode in ("P", "I;16") else mask.convert("L"))


def pair_labels(images: list[Path], labels: list[Path], root: Path) -> dict[Path, AnnotationFiles]:
    """Finds each picture's text file and mask, beside it or in a `labels` folder."""
    folders = {path.parent for path in images}
    twins = {folder: label_folders(folder) for folder in folders}
    outside = {twin for found in twins.values() for twin in found if root not in twin.parents}
    labels = [*labels, *(path for folder in outside - {root} for path in folder.glob("*"))]
    by_name, exact = defaultdict[tuple[Path, str], list[Path]](list), set(labels)
    for path in labels:
        by_name[path.parent, folded(path.name)].append(path)
    spellings = Counter(
        (folder, folded(stem)) for folder, stem in {(path.parent, path.stem) for path in images}
    )

    def find(image: Path, suffix: str) -> Path | None:
        for folder in (image.parent, *twins[image.parent]):
            if (path := folder / f"{image.stem}{suffix}") in exact:
                return path
            # Ignore letter case, unless there are pictures such as a.jpg and A.jpg that differ only
            # by it.
            alike = by_name.get((folder, folded(path.name)))
            if alike and spellings[image.parent, folded(image.stem)] == 1:
                return alike[0]
        return None

    return {
        image: AnnotationFiles(image, find(image, ".txt"), find(image, MASK_SUFFIX))
        for image in images
    }


def label_folders(folder: Path) -> list[Path]:
    """YOLO keeps the labels of images/train in labels/train."""
    for images in (folder, *folder.parents):
        if folded(images.name) == "images":
            twins = [images.parent]
            for part in ("labels", *folder.relative_to(images).parts):
                inside = (path for twin in twins for path in twin.glob("*"))
                twins = sorted(path for path in inside if folded(path.name) == folded(part))
            return twins
    return []


def with_class_folders(
    files: dict[Path, AnnotationFiles], root: Path, spec: ModelSpec, note: Callable[[str], None]
) -> dict[Path, AnnotationFiles]:
    """Uses folder names as class labels, if every picture is in a folder named after a class, or at
    least half are in two or more such folders."""
    if spec.task != "classify":
        return files
    by_name = _classes_by_name(spec.labels)
    classes = {
        folder: by_name.get(folder.name) or by_name.get(_loosely(folder.name), "")
        for folder in {path.parent for path in files} - {root}
    }
    named = [path for path in files if classes.get(path.parent)]
    are_several = len({classes[path.parent] for path in named}) > 1
    if len(named) == len(files) or (are_several and len(named) >= len(files) / 2):
        return {p: replace(f, folder_name=classes.get(p.parent, "")) for p, f in files.items()}
    if named:
        note(
            f"Not used as labels: the names of {listed((path.parent for path in named), root)}. "
            f"Only {len(named)} of {len(files)} pictures lie in a folder named after a class. "
            "Sort the others too, to judge by labels."
        )
    return files


def _classes_by_name(labels: tuple[str, ...]) -> dict[str, str]:
    """Maps folder names to labels. A label such as "tabby, tabby cat" matches each of its names
    that no other label has."""
    wholes, parts = defaultdict(set), defaultdict(set)
    for label in labels:
        wholes[_loosely(label)].add(label)
        for part in label.split(", "):
            parts[_loosely(part)].add(label)
    unique = {name: found.pop() for name, found in (parts | wholes).items() if len(found) == 1}
    return unique | {label: label for label in labels}


def _loosely(name: str) -> str:
    return re.sub(r"[\s_]+", " ", folded(name)).strip()


def _read_rows(path: Path) -> list[tuple[int, NDArray[np.float32]]]:
    rows = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not line.strip():
            continue
        try:
            values = np.array(line.split(), np.float32)
        except ValueError:
            values = np.array([], np.float32)
        if len(values) < 5 or not np.isfinite(values).all() or values[0] < 0 or values[0] % 1:
            raise TierwiseError(
                "bad_file",
                f"Line {number} of {path} must be five numbers: class, centre x and y, width, "
                "height. Keypoints may follow, or a polygon's corners may replace the box.",
            )
        if (values[1:] > LARGEST_SHARE).any():
            problem = f"{path} seems to be in pixels. Divide by the picture's width and height."
            raise TierwiseError("bad_file", problem)
        rows.append((int(values[0]), values[1:]))
    return rows
