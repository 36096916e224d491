"""Pictures with words on them, for models of text, which find nothing in the bundled photos."""

from pathlib import Path

import PIL
from PIL import Image, ImageDraw, ImageFont

from tierwise.build.cache.entries import cached
from tierwise.vision.input.preprocess import STRIPS

LINES = (
    ("Exit 12 West", "Gate 47 open", "Hold the rail", "Room 305", "Fresh bread"),
    ("Total 68.90", "Keep left", "Platform 2", "Mind the gap", "Bus 714"),
)
COLOURS = (("#111", "#f4f1e8"), ("#fff", "#14532d"))
# As a share of a line's strip.
LETTER_SIZE = 0.7
SAMPLE_SIDE = 480


def sign_files() -> list[Path]:
    """The signs, as files in the cache."""

    def draw(folder: Path) -> None:
        for number, sign in enumerate(signs(SAMPLE_SIDE), 1):
            sign.save(folder / f"sign-{number}.png")

    return sorted(cached("signs", [Path(__file__), STRIPS, PIL.__version__], draw).iterdir())


def line_of(text: str, size: tuple[int, int], colours: tuple[str, str] = COLOURS[0]) -> Image.Image:
    (ink, paper), (_, height) = colours, size
    letters = max(LETTER_SIZE * height, 1)  # a tiny input leaves no room for any
    picture, font = Image.new("RGB", size, paper), ImageFont.load_default(letters)
    ImageDraw.Draw(picture).text((height / 4, height / 2), text, ink, font, anchor="lm")
    return picture


def signs(side: int) -> list[Image.Image]:
    """Squares with a line in each of the strips that a model of lines is verified on."""
    strip, pictures = side // STRIPS, []
    for lines, colours in zip(LINES, COLOURS, strict=True):
        pictures.append(Image.new("RGB", (side, side), colours[1]))
        for row, line in enumerate(lines):
            pictures[-1].paste(line_of(line, (side, strip), colours), (0, row * strip))
    return pictures
