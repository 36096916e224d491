"""Cuts crops from the samples, so that a stage that crops is calibrated and judged on the kind of
picture that it will see."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from PIL import Image

from tierwise.build.causes import stop_if_machine_fault
from tierwise.build.judge.samples.samples import (
    MOST_CALIBRATION_IMAGES,
    MOST_JUDGING_IMAGES,
    Samples,
)
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.native.runtime.host import to_the_end
from tierwise.vision.input.geometry import RGB_BYTES, Picture
from tierwise.vision.input.order import Feeds, made
from tierwise.vision.input.pillow import open_image
from tierwise.vision.input.warp import Warp
from tierwise.vision.pipeline.passage import Passage
from tierwise.vision.pipeline.pipeline import Pipeline
from tierwise.vision.pipeline.runner import Runner
from tierwise.vision.stage import Stage

LONGEST_SIDE = 1024


class _CollectedError(Exception):
    """Stops a frame when it reaches the stage whose crops are wanted, which has no model yet."""


@dataclass
class _Collector(Runner):
    stage: str = ""
    crops: list[Picture] = field(default_factory=list)

    async def on_crops(self, name: str, stage: Stage, crops: Sequence[Picture]) -> list[Any]:
        if name != self.stage:
            return await super().on_crops(name, stage, crops)
        self.crops += crops
        raise _CollectedError


def crop_samples(
    stage: str,
    pipeline: Pipeline,
    models: Mapping[str, Callable[[Tensors], Tensors]],
    samples: Samples,
    settings: VisionSettings,
    folder: Path,
) -> Samples | None:
    """The crops that this stage would get from the samples, or None if the earlier stages find
    nothing. `models` runs those earlier stages."""

    async def run(name: str, feeds: Feeds) -> Tensors:
        return models[name](made(feeds))

    paths: list[Path] = []
    for sample in (*samples.judging, *samples.calibration):
        if len(paths) < MOST_CALIBRATION_IMAGES + MOST_JUDGING_IMAGES:
            collector = _Collector(run, float, replace(settings, camera=Camera()), stage=stage)
            try:
                to_the_end(Passage(pipeline, open_image(sample), collector).results())
            except (_CollectedError, TierwiseError) as error:
                # A hook that cannot run here was already reported when its stage was built.
                stop_if_machine_fault(error)
            for crop in collector.crops:
                paths.append(_saved(crop, folder / f"{sample.stem}-{len(paths) + 1}.png"))
    if not paths:
        return None
    calibration = paths[1::2][:MOST_CALIBRATION_IMAGES] or paths
    judging = [path for path in paths if path not in calibration] or paths
    return Samples(
        calibration, judging, samples.verification, folder, unfit_because=samples.unfit_because
    )


def _saved(crop: Picture, path: Path) -> Path:
    shrink = max(1, max(crop.width, crop.height) / LONGEST_SIDE)
    width, height = (max(1, round(side / shrink)) for side in (crop.width, crop.height))
    whole = Warp.scaling((crop.width, crop.height), width, height, "bicubic")
    pixels = crop.read(whole, RGB_BYTES)[0]
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, compress_level=1)
    return path
