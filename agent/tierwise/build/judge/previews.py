"""Picks a few samples, and keeps each variant's results on them for the report page."""

from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from PIL import ImageOps

from tierwise.build.judge.quality import QualityMeter, Run
from tierwise.errors import TierwiseError
from tierwise.formats.settings import Camera, VisionSettings
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.stage import Stage

MOST_PICTURES = 8
# Pictures with no findings can reveal a misread model too, so some places are kept for them.
MOST_WITH_FINDINGS = 6
LONGEST_SIDE = 1600


class Previews:
    def __init__(self, meter: QualityMeter, settings: VisionSettings) -> None:
        self._meter = meter
        # The project's thresholds apply, but not its camera settings, since samples are not its
        # frames.
        self.settings = replace(settings, camera=Camera())
        self.frames: dict[Path, PillowFrame] = {}

    def show(self, run: Run, stage: Stage) -> list[Any]:
        """A result for each picture, or the error that it caused."""
        self.frames = self.frames or {
            path: _reduced(self._meter.frames.open(path)) for path in self._choose(run, stage)
        }

        def result(frame: PillowFrame) -> Any:
            try:
                return self._meter.result(run, stage, frame, self.settings)
            except TierwiseError as error:
                return error

        return list(map(result, self.frames.values()))

    def _choose(self, run: Run, stage: Stage) -> list[Path]:
        findings = self._meter.findings
        full, empty = ([p for p, has in findings.items() if has is want] for want in (True, False))
        # Only a picture with a finding shows that the model is read correctly, so look among the
        # calibration samples too.
        if not full:
            full = list(islice(self._meter.other_findings(run, stage), MOST_WITH_FINDINGS))
        full = _spread(full, max(MOST_WITH_FINDINGS, MOST_PICTURES - len(empty)))
        return full + _spread(empty, MOST_PICTURES - len(full))


def _spread(paths: list[Path], most: int) -> list[Path]:
    return paths[:: max(1, len(paths) // most)][:most] if most else []


def _reduced(frame: PillowFrame) -> PillowFrame:
    if max(frame.width, frame.height) <= LONGEST_SIDE:
        return frame
    return PillowFrame(ImageOps.contain(frame.image, (LONGEST_SIDE, LONGEST_SIDE)))
