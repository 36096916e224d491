"""A sample's labels: a folder named after its class, a YOLO text file, or a mask."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tierwise.build.variants.samples import MASK_SUFFIX
from tierwise.errors import TierwiseError
from tierwise.textfiles import read_text
from tierwise.vision.input.pillow import open_image
from tierwise.vision.tasks.boxes import to_xyxy

# Of the picture's side. Labelled boxes may reach a little past its edge.
LARGEST_SHARE = 2


@dataclass(frozen=True)
class AnnotationFiles:
    image: Path

    @property
    def folder_name(self) -> str:
        return self.image.parent.name

    @property
    def size(self) -> tuple[int, int]:
        """The picture's width and height, as it is displayed."""
        return open_image(self.image).image.size

    def rows(self) -> list[tuple[int, NDArray[np.float32]]] | None:
        """Each line of the YOLO text file: its class, and the numbers after that."""
        return _read_rows(file) if (file := _boxes_file(self.image)) else None

    def boxes(self) -> tuple[NDArray[np.float32], NDArray[np.intp]] | None:
        if (rows := self.rows()) is None:
            return None
        shares = np.array([_box_around(numbers) for _, numbers in rows], np.float32)
        classes = np.array([index for index, _ in rows], np.intp)
        return shares.reshape(-1, 4) * np.array(self.size * 2, np.float32), classes

    def mask(self) -> NDArray[Any] | None:
        if not (file := self.image.with_suffix(MASK_SUFFIX)).is_file():
            return None
        with Image.open(file) as mask:
            return np.asarray(mask if mask.mode in ("P", "I;16") else mask.convert("L"))


def _boxes_file(image: Path) -> Path | None:
    in_labels = Path(*("labels" if part == "images" else part for part in image.parts))
    files = (path.with_suffix(".txt") for path in (image, in_labels))
    return next((file for file in files if file.is_file()), None)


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


def _box_around(numbers: NDArray[np.float32]) -> NDArray[Any]:
    """Corners. As in Ultralytics, pairs of numbers are a polygon, unless they are keypoints."""
    has_visibility = len(numbers) % 3 == 1 and np.isin(numbers[6::3], (0, 1, 2)).all()
    if has_visibility or len(numbers) % 2:  # a plain box passes as a pose without keypoints
        return to_xyxy(numbers[None, :4], "cxcywh").ravel()
    corners = numbers.reshape(-1, 2)
    return np.concatenate([corners.min(0), corners.max(0)])
