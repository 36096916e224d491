"""The preprocessing and labels that a model's files state, and a reader for their numbers."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from tierwise.build.project import Size
from tierwise.errors import TierwiseError

IMAGENET_MEAN, IMAGENET_STD = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225]


@dataclass
class Sidecars:
    """What the files say. `input` has only the keys of [model.input] that `origin` states.

    Where Tierwise cannot do exactly what a file asks, `input` holds the nearest setting, and
    `doubts` has a sentence about it under that key, or under "labels". `labels_text` is the content
    for a label file.
    """

    origin: str = ""
    size: Size | None = None
    input: dict[str, Any] = field(default_factory=dict)
    labels: list[str] = field(default_factory=list)
    labels_origin: str = ""
    model_type: str = ""
    doubts: dict[str, str] = field(default_factory=dict)
    labels_text: str = ""

    def doubt(self, key: str, reason: str) -> None:
        self.doubts.setdefault(key, f"{self.origin} {reason}")

    def crop(self, resize: str, fraction: float) -> None:
        """Scales as `resize` does, and keeps the middle `fraction`."""
        if fraction > 1:
            self.doubt("crop_fraction", "crops more than it scales to, and pads the rest.")
        fraction = round(min(max(fraction, 0.1), 1.0), 4)
        if resize != "crop" and fraction < 1:
            resize += "-crop"
        self.input |= {"resize": resize, "crop_fraction": fraction}

    def pad_with_the_mean(self) -> None:
        """Sets the padding to the colour that normalising turns into zero."""
        levels = [mean / self.input["scale"] for mean in self.input["mean"]]
        rgb = [min(max(round(level), 0), 255) for level in levels]
        rgb = rgb[::-1] if self.input.get("color") == "BGR" else rgb
        self.input["padding"] = rgb if len(set(rgb)) > 1 else rgb[0]


@dataclass(frozen=True)
class Values:
    """Reads numbers from a file's table, in whatever form it has them. A null counts as missing."""

    table: Mapping[str, Any]
    origin: str

    def get(self, key: str) -> Any:
        return self.table.get(key)

    def numbers(self, key: str, *, above: float = -math.inf) -> list[float]:
        """One number or a list of them, as a list."""
        if (value := self.get(key)) is None:
            return []
        try:
            numbers = [float(item) for item in (value if isinstance(value, list) else [value])]
        except (TypeError, ValueError, OverflowError):
            raise self.unreadable(key) from None
        if not all(above < number < math.inf for number in numbers):
            raise self.unreadable(key)
        return numbers

    def positive(self, key: str) -> float | None:
        return next(iter(self.numbers(key, above=0)), None)

    def sides(self, key: str) -> list[int]:
        return [round(side) for side in self.numbers(key, above=0.5)]

    def per_channel(self, key: str, *, above: float = -math.inf) -> list[float]:
        if len(numbers := self.numbers(key, above=above)) not in (0, 1, 3):
            raise self.unreadable(key)
        return numbers

    def unreadable(self, key: str) -> TierwiseError:
        problem = f"{self.origin} gives {key} as {self.get(key)!r:.60}, which cannot be used."
        return TierwiseError("bad_file", f"{problem} Correct it, or remove it.")
