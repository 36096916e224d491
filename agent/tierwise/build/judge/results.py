"""A picture's way through a model, in two halves, so that the outputs can be kept between them."""

from typing import Any

from tierwise.build.judge.sequences import Run
from tierwise.core.plans.verification import require_finite
from tierwise.formats.model import Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.geometry import Picture
from tierwise.vision.input.pieces import piece_of
from tierwise.vision.stage import Stage
from tierwise.vision.tasks.text import spliced


def outputs_of(run: Run, stage: Stage, frame: Picture, settings: VisionSettings) -> list[Tensors]:
    """Those of each run. Only a long line of text takes more than one."""
    outputs = [run(stage.prepare(piece, settings)[0]) for piece in _pieces(stage, frame)]
    for one in outputs:
        require_finite(one)
    return outputs


def result_of(
    outputs: list[Tensors],
    stage: Stage,
    frame: Picture,
    settings: VisionSettings,
    is_through_hook: bool,
) -> Any:
    decode = stage.decode if is_through_hook else stage.decode_as_declared
    runs = zip(outputs, _pieces(stage, frame), strict=True)
    results = [decode(one, stage.view(piece, settings), settings) for one, piece in runs]
    return spliced(results, spans) if (spans := stage.spans(frame)) else results[0]


def _pieces(stage: Stage, frame: Picture) -> list[Picture]:
    return [piece_of(frame, span) for span in stage.spans(frame)] or [frame]
