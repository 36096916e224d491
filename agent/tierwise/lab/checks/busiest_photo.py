"""Chooses what an emulated camera shows, so that a pipeline's times include all of its stages."""

from contextlib import suppress
from pathlib import Path

from tierwise.assets import PHOTOS
from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.release import Release
from tierwise.lab.devices.camera import PHOTO_NAMES, as_filmed
from tierwise.native.runtime.host import HostPipeline
from tierwise.vision.input.pillow import PillowFrame


def busiest_photo(dist: Path, release: Release) -> Path:
    """The first bundled photo on which the most stages run. A stage that crops runs only where an
    earlier stage finds something."""
    photos = [PHOTOS / f"{name}.jpg" for name in PHOTO_NAMES]
    if not any(stage.crop for stage in release.stages.values()):
        return photos[0]
    best = max(release.variants, key=lambda variant: variant.quality)
    pipeline, config = HostPipeline.of(dist, release, best), Layers((release.config,)).resolve()

    def stages_on(photo: Path) -> int:
        with suppress(TierwiseError):  # a stage may need a hook, and none runs here
            pipeline(PillowFrame(as_filmed(photo)), config)
        return len(pipeline.last.runner.times)

    return max(photos, key=stages_on)
