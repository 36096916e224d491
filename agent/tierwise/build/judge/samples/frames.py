"""Opens the samples. Every variant is run on each of them, so what has been decoded and scaled for
one variant is kept for the next, as far as there is room."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

from numpy.typing import NDArray
from PIL import Image, ImageOps

from tierwise.formats.model_input import InputSpec
from tierwise.vision.input.pillow import PillowFrame, open_image
from tierwise.vision.input.warp import Warp

T = TypeVar("T")
# With fewer pictures than this, cropped and mirrored copies are added to steady the score.
ENOUGH_VIEWS = 16
MOST_KEPT_BYTES = 250_000_000
BYTES_PER_PIXEL = 4  # as Pillow holds RGB


class _Shelf:
    """Keeps what comes first. The samples are read in turn, over and over, so dropping the oldest
    would drop each one just before it is wanted."""

    def __init__(self, most_bytes: int) -> None:
        self._room = most_bytes
        self._kept: dict[Hashable, Any] = {}

    def get(self, key: Hashable, make: Callable[[], T], size_of: Callable[[T], int]) -> T:
        found: T = self._kept[key] if key in self._kept else make()
        if key not in self._kept and size_of(found) <= self._room:
            self._kept[key] = found
            self._room -= size_of(found)
        return found


class _Sample(PillowFrame):
    def __init__(self, image: Image.Image, key: Hashable, shelf: _Shelf) -> None:
        super().__init__(image)
        self._key, self._shelf = key, shelf

    def read(self, warp: Warp, spec: InputSpec) -> NDArray[Any]:
        key = (self._key, warp.matrix.tobytes(), *warp[1:], spec)
        tensor = self._shelf.get(key, partial(super().read, warp, spec), lambda t: t.nbytes)
        return tensor.copy()  # a hook may write to its pixels


class SampleFrames:
    def __init__(self, most_bytes: int = MOST_KEPT_BYTES, varies: bool = True) -> None:
        """Pictures of text are not varied, since a mirrored or cut line has no right reading."""
        self._shelf, self.varies = _Shelf(most_bytes), varies

    def open(self, path: Path) -> PillowFrame:
        return self._frame(path, lambda: open_image(path).image)

    def views(self, paths: Sequence[Path]) -> Iterator[PillowFrame]:
        for path in paths:
            yield (frame := self.open(path))
            for vary in _VARIATIONS if self.varies and len(paths) < ENOUGH_VIEWS else ():
                yield self._frame((path, vary), partial(vary, frame.image))

    def _frame(self, key: Hashable, make: Callable[[], Image.Image]) -> PillowFrame:
        image = self._shelf.get(key, make, lambda one: BYTES_PER_PIXEL * one.width * one.height)
        return _Sample(image, key, self._shelf)


def _top_left(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.crop((0, 0, width - width // 5, height - height // 5))


def _bottom_right(image: Image.Image) -> Image.Image:
    width, height = image.size
    return image.crop((width // 5, height // 5, width, height))


_VARIATIONS = (ImageOps.mirror, _top_left, _bottom_right)
