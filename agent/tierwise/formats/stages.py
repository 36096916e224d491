"""How a pipeline's stages connect: each sees either the whole frame or crops of another stage's
objects."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tierwise.formats.schema import Between

# The stage that [model] describes.
FIRST_STAGE = "model"
MOST_STAGES, MOST_OBJECTS = 8, 1_000
# A keypoint's name or number.
Keypoint = Annotated[int, Between(0)] | str
Turn = Literal[0, 90, 180, 270]


@dataclass(frozen=True)
class Region:
    """How an object becomes a crop. It is turned, shifted, squared and scaled, in this order."""

    # "circle" has its centre on the first of `points`, and passes through the second.
    around: Literal["box", "keypoints", "circle"] = "box"
    points: tuple[Keypoint, ...] = ()
    # The crop is turned so that the line from the first of these keypoints to the second points in
    # the direction `turn_to`.
    turn: tuple[Keypoint, ...] = ()
    turn_to: Literal["right", "down", "left", "up"] = "right"
    # In shares of the crop's width and height.
    shift: tuple[Annotated[float, Between(-10, 10)], ...] = (0, 0)
    square: bool = False
    scale: Annotated[float, Between(0.05, 20)] = 1

    def __post_init__(self) -> None:
        if self.turn and not len(self.turn) == len(set(self.turn)) == 2:
            raise ValueError("turn needs two different keypoints, as in turn = [0, 1].")
        if self.around == "circle" and not len(self.points) == len(set(self.points)) == 2:
            raise ValueError('around = "circle" needs two points: its centre, and one on it.')
        if self.around == "box" and self.points:
            raise ValueError('points has no effect on a box. Set around = "keypoints".')
        if len(self.shift) != 2:
            raise ValueError("shift needs two numbers, as in shift = [0, -0.5].")

    @property
    def needs_keypoints(self) -> bool:
        return self.around != "box" or bool(self.turn)


@dataclass(frozen=True)
class CropSpec(Region):
    of: str = FIRST_STAGE
    label: str | None = None
    at_most: Annotated[int, Between(1, MOST_OBJECTS)] = 4


@dataclass(frozen=True)
class StageSpec:
    """One stage after the first. A stage without a `crop` sees the whole frame."""

    crop: CropSpec | None = None
    # True for a landmark stage, whose keypoints and their box replace those of the object.
    refines: bool = False
    # How the stage's keypoints place the next frame's crop, so that the detector can be skipped.
    track: Region | None = None
    # How many of the model's last keypoints serve only `track`, and are left out of results.
    helper_keypoints: Annotated[int, Between(0)] = 0
    # For a classifier that turns objects upright: by how many degrees clockwise a crop of each
    # class is turned.
    turns: tuple[Turn, ...] = ()
    # True for a text stage, which gives each object its text.
    reads: bool = False
