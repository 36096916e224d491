"""Films of people who sway and lean, made from the tests' photos."""

import math
from io import BytesIO

from PIL import Image, ImageOps

from ci.bench.rig import BUILD
from tests.support.people import GREY, subjects
from tierwise.assets import PHOTOS

FILMS = BUILD / "bench" / "films"
HD = (1280, 720)
FRAMES = 120
SWAY, LEAN_DEGREES = 0.03, 3


def film(recipe: str, size: tuple[int, int], count: int = 1) -> str:
    """Writes a loop of four seconds as `NAME.mjpeg` and as `NAME/N.jpg`, and returns its name."""
    name = f"{recipe}-{count}-{size[0]}x{size[1]}"
    (FILMS / name).mkdir(parents=True, exist_ok=True)
    if recipe == "selfie":  # the model would take the edges of a photo on grey for a person's
        scene = ImageOps.fit(Image.open(PHOTOS / "astronaut.jpg"), size, centering=(0.5, 0))
    else:
        scene = ImageOps.pad(_side_by_side(subjects(recipe)[0], count), size, color=GREY)
    with (FILMS / f"{name}.mjpeg").open("wb") as whole:
        for step in range(FRAMES):
            phase = math.sin(2 * math.pi * step / FRAMES)
            shift = (round(SWAY * size[0] * phase), 0)
            moved = scene.rotate(
                LEAN_DEGREES * phase, Image.Resampling.BILINEAR, translate=shift, fillcolor=GREY
            )
            moved.save(jpeg := BytesIO(), "JPEG", quality=90)
            whole.write(jpeg.getvalue())
            (FILMS / name / f"{step}.jpg").write_bytes(jpeg.getvalue())
    return name


def camera_flags(name: str) -> tuple[str, ...]:
    return (
        "--use-fake-device-for-media-stream",
        "--use-fake-ui-for-media-stream",
        f"--use-file-for-fake-video-capture={FILMS / name}.mjpeg",
    )


def _side_by_side(subject: Image.Image, count: int) -> Image.Image:
    if count > 1:  # narrower, so that each stays large enough for the detector
        subject = ImageOps.fit(subject, (subject.width * 2 // 3, subject.height))
    row = Image.new("RGB", (count * subject.width, subject.height))
    for place in range(count):
        row.paste(subject, (place * subject.width, 0))
    return row
