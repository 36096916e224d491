"""Opens the samples. Every variant is run on each of them, so what has been decoded for one variant
is kept for the next, as far as there is room."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from PIL import Image, ImageOps

from tierwise.vision.input.pillow import PillowFrame, open_image

# With fewer pictures than this, cropped and mirrored copies are added to steady the score.
ENOUGH_VIEWS = 16
MOST_KEPT_PIXELS = 40_000_000


class SampleFrames:
    def __init__(self, most_pixels: int = MOST_KEPT_PIXELS) -> None:
        self._room = most_pixels
        self._kept: dict[object, PillowFrame] = {}

    def open(self, path: Path) -> PillowFrame:
        return self._frame(path, lambda: open_image(path).image)

    def views(self, paths: Sequence[Path]) -> Iterator[PillowFrame]:
        for path in paths:
            yield (frame := self.open(path))
            for vary in _VARIATIONS if len(paths) < ENOUGH_VIEWS else ():
                yield self._frame((path, vary), partial(vary, frame.image))

    def _frame(self, key: object, make: Callable[[], Image.Image]) -> PillowFrame:
        frame = self._kept.get(key) or PillowFrame(make())
        if key not in self._kept and frame.width * frame.height <= self._room:
            self._kept[key] = frame
            self._room -= frame.width * frame.height
        return frame


def _top_left(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.crop((0, 0, width - width // 5, height - height // 5))


def _bottom_right(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.crop((width // 5, height // 5, width, height))


_VARIATIONS = (ImageOps.mirror, _top_left, _bottom_right)
