"""A fake camera for Chromium."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from PIL import Image, ImageOps

from tierwise.vision.input.pillow import open_image

FPS = 30
SIZE = (1280, 720)
# The bundled photos to measure on, in the order in which they are tried.
PHOTO_NAMES = ("cat", "astronaut", "camera", "coffee")


def as_filmed(photo: Path, size: tuple[int, int] = SIZE) -> Image.Image:
    return ImageOps.fit(open_image(photo).image, size)


def fake_camera(
    scenes: Sequence[tuple[Path, float]], file: Path, size: tuple[int, int] = SIZE
) -> tuple[str, ...]:
    """Writes a looping film of (photo, seconds) scenes, and returns the flags that show it."""
    with file.open("wb") as film:
        for photo, seconds in scenes:
            jpeg = BytesIO()
            as_filmed(photo, size).save(jpeg, "JPEG", quality=90)
            film.write(jpeg.getvalue() * max(1, round(seconds * FPS)))
    return (
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={file}",
    )
