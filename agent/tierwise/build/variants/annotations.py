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

    def boxes(self) -> tuple[NDArray[np.float32], NDArray[np.intp]] | None:
        if not (file := _boxes_file(self.image)):
            return None
        frame, rows = open_image(self.image), _read_boxes(file)
        sides = np.array([frame.width, frame.height] * 2, np.float32)
        return to_xyxy(rows[:, 1:], "cxcywh") * sides, rows[:, 0].astype(np.intp)

    def mask(self) -> NDArray[Any] | None:
        if not (file := self.image.with_suffix(MASK_SUFFIX)).is_file():
            return None
        with Image.open(file) as mask:
            return np.asarray(mask if mask.mode in ("P", "I;16") else mask.convert("L"))


def _boxes_file(image: Path) -> Path | None:
    in_labels = Path(*("labels" if part == "images" else part for part in image.parts))
    files = (path.with_suffix(".txt") for path in (image, in_labels))
    return next((file for file in files if file.is_file()), None)


def _read_boxes(path: Path) -> Any:
    rows = [line.split() for line in read_text(path).splitlines() if line.strip()]
    try:
        boxes = np.array(rows, np.float32).reshape(len(rows), 5)
    except ValueError:
        problem = f"Each line of {path} must be five numbers: class, centre x and y, width, height."
        raise TierwiseError("bad_file", problem) from None
    if (boxes[:, 1:] > LARGEST_SHARE).any():
        problem = f"{path} seems to be in pixels. Divide by the picture's width and height."
        raise TierwiseError("bad_file", problem)
    return boxes
