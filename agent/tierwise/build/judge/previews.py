"""The few samples that the report shows, and each variant's results on them."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from PIL import ImageOps

from tierwise.build.judge.results import outputs_of, result_of
from tierwise.build.judge.samples.frames import SampleFrames
from tierwise.build.judge.sequences import Run
from tierwise.errors import TierwiseError
from tierwise.formats.model import Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.pillow import PillowFrame
from tierwise.vision.stage import Stage

MOST_PICTURES = 8
LONGEST_SIDE = 1600

# For each picture, a model's outputs, or the error that the picture caused.
Outputs = list[list[Tensors] | TierwiseError]


@dataclass(frozen=True)
class Previews:
    paths: list[Path]
    opened: SampleFrames
    settings: VisionSettings

    @cached_property
    def frames(self) -> dict[Path, PillowFrame]:
        return {path: _reduced(self.opened.open(path)) for path in self.paths}

    def outputs(self, run: Run, stage: Stage) -> Outputs:
        def of(frame: PillowFrame) -> list[Tensors] | TierwiseError:
            try:
                return outputs_of(run, stage, frame, self.settings)
            except TierwiseError as error:
                return error

        return list(map(of, self.frames.values()))

    def results(self, outputs: Outputs, stage: Stage, is_through_hook: bool) -> list[Any]:
        """A result for each picture, or the error that it caused."""

        def of(frame: PillowFrame, own: list[Tensors] | TierwiseError) -> Any:
            if isinstance(own, TierwiseError):
                return own
            try:
                return result_of(own, stage, frame, self.settings, is_through_hook)
            except TierwiseError as error:
                return error

        return list(map(of, self.frames.values(), outputs))


def _reduced(frame: PillowFrame) -> PillowFrame:
    if max(frame.width, frame.height) <= LONGEST_SIDE:
        return frame
    return PillowFrame(ImageOps.contain(frame.image, (LONGEST_SIDE, LONGEST_SIDE)))
