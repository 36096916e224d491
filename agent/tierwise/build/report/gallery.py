"""Collects the page's pictures, each of them once, and the results that are drawn on them."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

from PIL import Image

from tierwise.build.report.pictures import data_url
from tierwise.build.report.results import caption_of, drawable

# What all results together may add to the page.
RESULTS_BYTES = 3_000_000
# By the name of a stage in the result, as the overlay takes them.
Skeletons = Mapping[str, Any]


@dataclass(frozen=True)
class Figure:
    """`number` is its place in the page's data."""

    number: int
    variant: str
    name: str
    caption: str


class Gallery:
    def __init__(self) -> None:
        self._images: list[Image.Image] = []
        self._skeletons: list[Skeletons] = []
        self._drawn: list[tuple[int, int, Any]] = []

    def add(
        self, variant: str, name: str, image: Image.Image, result: Any, skeletons: Skeletons
    ) -> Figure:
        self._drawn.append(
            (_place(self._images, image), _place(self._skeletons, skeletons), result)
        )
        return Figure(len(self._drawn) - 1, variant, name, caption_of(result))

    def add_bare(self, name: str, image: Image.Image, caption: str) -> Figure:
        return replace(self.add("", name, image, None, {}), caption=caption)

    def data(self) -> dict[str, Any]:
        allowance = RESULTS_BYTES // max(1, len(self._drawn))
        return {
            "pictures": [
                {"url": data_url(image), "width": image.width, "height": image.height}
                for image in self._images
            ],
            "skeletons": self._skeletons,
            "figures": [
                {"picture": picture, "skeletons": skeletons, "result": drawable(result, allowance)}
                for picture, skeletons, result in self._drawn
            ],
        }


def _place(items: list[Any], item: Any) -> int:
    """By identity, since to compare pictures is to read all their pixels."""
    if not any(other is item for other in items):
        items.append(item)
    return next(place for place, other in enumerate(items) if other is item)
