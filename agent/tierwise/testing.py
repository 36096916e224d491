"""Runs a decision file and rules on CPython, with no browser and no model."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from tierwise.errors import TierwiseError
from tierwise.formats.config import Layers
from tierwise.formats.model import ModelSpec, OutputSpec
from tierwise.formats.model_input import InputSpec
from tierwise.formats.stages import FIRST_STAGE
from tierwise.textfiles import read_text
from tierwise.vision.decide.decider import Decider
from tierwise.vision.decide.hooks import Script
from tierwise.vision.input.pillow import PillowFrame, open_image
from tierwise.vision.stage import Stage
from tierwise.vision.tasks.classify import Classification
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.stage_results import StageResults

__all__ = ["Harness", "classification", "detections"]

ImageLike = str | Path | NDArray[np.uint8] | None
BLANK_SIZE = (640, 480)


class Harness:
    """Keyword arguments are config, such as `settings={...}` and `rules={...}`. An error in a hook
    is raised. Without an `image`, the frame is black and 640 by 480."""

    def __init__(self, script: str | Path | None = None, **config: Any) -> None:
        self._script = Script(read_text(Path(script)), str(script)) if script else Script()
        self._decider = Decider(self._script, _raise)
        self._scenes = self._decider.new_scenes()
        self._layers = Layers().add(config, "Harness()")

    @property
    def state(self) -> dict[str, Any]:
        return self._decider.state

    def configure(self, **config: Any) -> None:
        self._layers = self._layers.amend(config, "configure()")

    def feed(
        self, result: Any, at_ms: float = 0, image: ImageLike = None, variant: str = ""
    ) -> list[dict[str, Any]]:
        """Tracks one result, runs the rules and `on_result` hooks, and returns the events."""
        frame, config = _frame(image, at_ms), self._layers.resolve()
        _, events = self._decider.decide(
            self._scenes, StageResults({FIRST_STAGE: result}), frame, config, variant=variant
        )
        return list(map(dict, events))

    def preprocess(self, image: ImageLike, **input: Any) -> NDArray[Any]:
        """The input tensor. Give `size=(width, height)` and any keys of `[model.input]`."""
        feeds, _ = self._stage(**input).prepare(_frame(image), self._layers.resolve())
        return next(iter(feeds.values()))

    def decode(
        self, outputs: dict[str, NDArray[Any]], image: ImageLike = None, **input: Any
    ) -> Any:
        """What the `decode` hook makes of a model's outputs."""
        stage, config = self._stage(**input), self._layers.resolve()
        return stage.decode(outputs, stage.prepare(_frame(image), config)[1], config)

    def _stage(self, size: tuple[int, int] = (224, 224), **input: Any) -> Stage:
        return Stage(ModelSpec("raw", InputSpec(**input), OutputSpec()), *size, self._script)


def classification(scores: Mapping[str, float]) -> Classification:
    values = np.array(list(scores.values()), np.float32)
    return Classification(values, np.argsort(-values), tuple(scores))


def detections(
    *objects: tuple[str, float, tuple[float, float, float, float]],
    measures: Sequence[Mapping[str, float | None]] = (),
    gestures: Sequence[str] = (),
) -> Detections:
    """Each object is (label, score, (left, top, right, bottom)), in pixels. `measures` and
    `gestures` have an entry for each object."""
    signs = [{"label": label, "score": 1.0} for label in gestures]
    labels = tuple(sorted({label for label, _, _ in objects}))
    return Detections(
        np.array([box for _, _, box in objects], np.float32).reshape(-1, 4),
        np.array([score for _, score, _ in objects], np.float32),
        np.array([labels.index(label) for label, _, _ in objects], np.intp),
        labels,
        measures=np.array(measures, object) if measures else None,
        gestures=np.array(signs, object) if signs else None,
    )


def _frame(image: ImageLike, at_ms: float = 0) -> PillowFrame:
    if isinstance(image, str | Path):
        return PillowFrame(open_image(Path(image)).image, at_ms)
    picture = Image.new("RGB", BLANK_SIZE) if image is None else Image.fromarray(image)
    return PillowFrame(picture.convert("RGB"), at_ms)


def _raise(error: TierwiseError) -> None:
    raise error
