"""Composes camera pictures of people, near and far, from the bundled photos. A smaller input size
loses small subjects first, so close-ups alone would pass a variant that fails in a real room."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from pathlib import Path

import PIL
from PIL import Image, ImageDraw, ImageOps

from tierwise.assets import PHOTOS
from tierwise.build.cache.entries import cached

WIDTH, HEIGHT = 640, 360
ORDER = "order.txt"
# The share of the frame's height that the person takes, and the share of the photo that this shows.
DISTANCES = {"near": (0.95, 0.62), "middle": (0.65, 1), "far": (0.36, 1)}
# Where the face is, in shares of the frame's width.
PLACES = (0.5, 0.3, 0.7, 0.42, 0.6)


@dataclass(frozen=True)
class Person:
    photo: str
    face_x: int
    # The corners of a rough outline, as x and y in turn, in the photo's pixels.
    outline: str


PEOPLE = (
    Person(
        "astronaut",
        224,
        "26 512 22 420 24 318 52 258 112 212 122 170 184 148 176 122 156 104 156 60 192 26 226 15 "
        "280 38 301 84 292 112 268 136 258 174 296 204 304 232 340 262 362 340 362 512",
    ),
    Person(
        "camera",
        220,
        "0 512 0 254 44 192 84 136 158 106 182 76 212 63 250 82 270 122 254 146 246 190 292 214 "
        "290 262 262 308 204 284 176 344 142 384 160 512",
    ),
)


def scene_files() -> list[Path]:
    """The scenes, as files in the cache."""
    inputs = [Path(__file__), sorted(PHOTOS.glob("*.jpg")), PIL.__version__]
    folder = cached("scenes", inputs, _compose)
    return [folder / name for name in (folder / ORDER).read_text().split()]


def _compose(folder: Path) -> None:
    names = []
    for index, ((place, room), person, distance) in enumerate(product(_rooms(), PEOPLE, DISTANCES)):
        names.append(f"{person.photo}-{distance}-{place}.png")
        scene = _with_person(room, person, distance, PLACES[index % len(PLACES)])
        scene.save(folder / names[-1], compress_level=1)
    (folder / ORDER).write_text("\n".join(names))


def _rooms() -> Iterator[tuple[str, Image.Image]]:
    office = Image.new("RGB", (WIDTH, HEIGHT), "#d5d0c4")
    pen = ImageDraw.Draw(office)
    pen.rectangle((0, 310, WIDTH, HEIGHT), "#6b5540")
    pen.rectangle((30, 50, 120, 310), "#8a6a48", "#4a3826", 4)
    pen.rectangle((210, 30, 490, 190), "#f6f6f8", "#77777c", 4)
    for line in range(6):
        pen.line((228, 52 + 23 * line, 470 - 37 * (line % 3), 52 + 23 * line), "#25357a", 4)
    yield "office", office
    for name in ("bricks", "rocket", "coffee"):
        yield name, ImageOps.fit(_photo(name), (WIDTH, HEIGHT))


def _with_person(room: Image.Image, person: Person, distance: str, place: float) -> Image.Image:
    photo, (tall, shown) = _photo(person.photo), DISTANCES[distance]
    shape = Image.new("L", photo.size)
    ImageDraw.Draw(shape).polygon(list(map(int, person.outline.split())), 255)
    photo.putalpha(shape)
    rows = round(photo.height * shown)
    scale = tall * HEIGHT / rows
    size = (round(photo.width * scale), round(rows * scale))
    figure = photo.resize(size, Image.Resampling.LANCZOS, (0, 0, photo.width, rows))
    scene = room.copy()
    scene.paste(figure, (round(place * WIDTH - person.face_x * scale), HEIGHT - size[1]), figure)
    return scene


def _photo(name: str) -> Image.Image:
    with Image.open(PHOTOS / f"{name}.jpg") as photo:
        return photo.convert("RGB")
