"""The pictures that a build calibrates on, judges by, and publishes for verification."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from tierwise.assets import PHOTOS
from tierwise.build.project import Project
from tierwise.build.read.sources import hash_file
from tierwise.errors import TierwiseError
from tierwise.vision.input.pillow import PillowFrame, open_image

T = TypeVar("T")
BUNDLED_VERIFY_IMAGES = (PHOTOS / "cat.jpg", PHOTOS / "coffee.jpg")
MASK_SUFFIX = ".mask.png"
VERIFY_SIDE = 160
MOST_CALIBRATION_IMAGES = 64
MOST_JUDGING_IMAGES = 256
# Fewer images than this are also cropped and mirrored, so that a score is less of a coin toss.
ENOUGH_VIEWS = 16
# Pillow lists formats that it can only write, or that need outside programs.
IMAGE_SUFFIXES = {".jpg", ".jpeg", ".png", ".webp", ".avif", ".bmp", ".gif", ".tif", ".tiff"}


@dataclass(frozen=True)
class Samples:
    calibration: list[Path]
    judging: list[Path]
    verification: NDArray[np.uint8]


def gather_samples(project: Project, folder: Path) -> Samples:
    published = [folder / name for name in project.verify_images] or list(BUNDLED_VERIFY_IMAGES)
    squares = [ImageOps.fit(open_image(path).image, (VERIFY_SIDE,) * 2) for path in published]
    images = _images_in(folder / project.samples if project.samples else PHOTOS)
    public = {hash_file(path) for path in published}
    private = [path for path in images if hash_file(path) not in public]
    calibration = _spread(private[::2], MOST_CALIBRATION_IMAGES)
    judging = _spread([path for path in images if path not in calibration], MOST_JUDGING_IMAGES)
    if not calibration or not judging:
        raise TierwiseError(
            "bad_config",
            f"{project.samples} needs at least two images, one of them not in verify_images. "
            "Add some, or remove `samples` to use the bundled photos.",
        )
    return Samples(calibration, judging, np.array(squares, np.uint8))


def views(paths: list[Path]) -> Iterator[PillowFrame]:
    for path in paths:
        frame = open_image(path)
        yield frame
        if len(paths) < ENOUGH_VIEWS:
            yield from map(PillowFrame, _variations(frame.image))


def _variations(image: Image.Image) -> Iterator[Image.Image]:
    width, height = image.size
    yield ImageOps.mirror(image)
    yield image.crop((0, 0, width - width // 5, height - height // 5))
    yield image.crop((width // 5, height // 5, width, height))


def _images_in(folder: Path) -> list[Path]:
    if not folder.is_dir():
        problem = f"The samples folder {folder} does not exist. Correct `samples` in tierwise.toml."
        raise TierwiseError("missing_file", problem)
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in IMAGE_SUFFIXES
        and not path.name.startswith(".")
        and not path.name.endswith(MASK_SUFFIX)
    )


def _spread(items: list[T], most: int) -> list[T]:
    taken = min(most, len(items))
    return [items[index * len(items) // taken] for index in range(taken)]
