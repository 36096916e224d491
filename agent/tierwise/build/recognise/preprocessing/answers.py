"""Runs a model on pictures with one kind of preprocessing, and rates how clearly it answers.

High scores alone prove nothing, since a model that gets pixels 255 times too large is sure of
nonsense. That nonsense does not survive a change of scale, so each picture is also shown smaller.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from tierwise.assets import PHOTOS
from tierwise.build.project import Size
from tierwise.build.recognise.trials import BUNDLED, GREY, coloured_shapes, readable
from tierwise.formats.model import LANDMARK_LAYOUTS, ModelSpec, Tensors
from tierwise.formats.model_input import InputSpec
from tierwise.formats.settings import VisionSettings
from tierwise.vision.input.pillow import PillowFrame, open_image
from tierwise.vision.stage import Stage
from tierwise.vision.tasks import TASKS

MOST_OWN_PICTURES, ENOUGH_OWN_PICTURES = 8, 4
LONGEST_SIDE, CAMERA_SIZE = 1280, (480, 360)
SHRUNK = 0.8
# With fewer classes, more contrast makes a model surer, whether or not it was trained on that.
FEWEST_TELLING_CLASSES = 100
CLEAR = 0.5
SETTINGS = VisionSettings()


class Answers(NamedTuple):
    """`clarity` runs from 0 to 1 for each picture. It is empty for a model whose answers do not
    show whether they are sound, such as masks and embeddings."""

    results: list[Any]
    clarity: NDArray[np.float64]

    @property
    def clear_count(self) -> int:
        return int((self.clarity >= CLEAR).sum())


class Examiner:
    def __init__(
        self, run: Callable[[Tensors], Tensors], model: ModelSpec, size: Size, own: Sequence[Path]
    ) -> None:
        self._run, self._model, self._size = run, model, size
        self.task = TASKS[model.task]
        # Points with no score of presence always come out somewhere, often as one mean shape.
        is_unscored = model.output.layout in LANDMARK_LAYOUTS and not model.output.scores
        self.can_find_nothing = model.task == "detect" and not is_unscored
        self.pictures = readable(own, MOST_OWN_PICTURES)
        for picture in self.pictures:
            picture.thumbnail((LONGEST_SIDE, LONGEST_SIDE))
        if len(self.pictures) < ENOUGH_OWN_PICTURES:
            photos = (open_image(path).image for path in (*BUNDLED, PHOTOS / "rocket.jpg"))
            self.pictures += [
                ImageOps.fit(picture, CAMERA_SIZE, centering=(0.5, 0.2))
                for picture in (*photos, coloured_shapes())
            ]
        self._known: dict[InputSpec, Answers] = {}

    def answers(self, spec: InputSpec) -> Answers:
        if spec not in self._known:
            stage = Stage(replace(self._model, input=spec), *self._size)
            with np.errstate(all="ignore"):  # wrong pixels may overflow
                results = [self._result(stage, picture) for picture in self.pictures]
                clarity = np.nan_to_num(self._clarity(stage, results))
            self._known[spec] = Answers(results, clarity)
        return self._known[spec]

    def likeness(self, ours: Answers, theirs: Answers) -> float:
        """From 0 to 1. Finding nothing twice shows no likeness."""
        if not any(self.task.finds_something(result, SETTINGS) for result in ours.results):
            return 0
        try:
            with np.errstate(all="ignore"):
                return float(np.nan_to_num(self.task.agreement(theirs.results, ours.results)))
        except ValueError:  # raw outputs of other shapes
            return 0

    def _result(self, stage: Stage, picture: Image.Image) -> Any:
        feeds, view = stage.prepare(PillowFrame(picture), SETTINGS)
        return stage.decode(self._run(feeds), view, SETTINGS)

    def _clarity(self, stage: Stage, results: list[Any]) -> NDArray[np.float64]:
        again = ((self._result(stage, small), back) for small, back in map(_shrunk, self.pictures))
        if self.can_find_nothing:
            return np.array(
                [
                    min(first.scores.max(initial=0), second.scores.max(initial=0))
                    * self.task.agreement([second.transformed(back)], [first])
                    for first, (second, back) in zip(results, again, strict=True)
                ]
            )
        if self.task.name == "classify" and len(results[0].scores) >= FEWEST_TELLING_CLASSES:
            # The chance of one class for both views of a picture, less that for two pictures.
            first = np.array([result.scores / result.scores.sum() for result in results])
            same = first @ np.array([other.scores / other.scores.sum() for other, _ in again]).T
            by_chance = (same.sum(1) - same.diagonal()) / (len(same) - 1)
            return np.asarray((same.diagonal() - by_chance).clip(0, 1))
        return np.zeros(0)


def _shrunk(picture: Image.Image) -> tuple[Image.Image, NDArray[np.float64]]:
    """The picture in a grey border, and the matrix that leads back from it."""
    sides = np.maximum(np.multiply(picture.size, SHRUNK).astype(int), 1)
    corner, canvas = (picture.size - sides) // 2, Image.new("RGB", picture.size, GREY)
    canvas.paste(picture.resize(tuple(sides.tolist())), tuple(corner.tolist()))
    growth = picture.size / sides
    return canvas, np.column_stack([np.diag(growth), -corner * growth])
