"""A fake camera for Chromium."""

from collections.abc import Sequence
from io import BytesIO
from pathlib import Path

from PIL import ImageOps

from tierwise.vision.input.pillow import open_image

FPS = 30


def fake_camera(
    scenes: Sequence[tuple[Path, float]], file: Path, size: tuple[int, int] = (1280, 720)
) -> tuple[str, ...]:
    """Writes a looping film of (photo, seconds) scenes, and returns the flags that show it."""
    with file.open("wb") as film:
        for photo, seconds in scenes:
            jpeg = BytesIO()
            ImageOps.fit(open_image(photo).image, size).save(jpeg, "JPEG", quality=90)
            film.write(jpeg.getvalue() * max(1, round(seconds * FPS)))
    return (
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={file}",
    )
