"""How a pipeline's stages hang together: which sees the frame, and which sees crops of what."""

from dataclasses import dataclass
from typing import Annotated, Literal

from tierwise.formats.schema import Between

# The stage that [model] describes.
FIRST_STAGE = "model"
MOST_STAGES, MOST_OBJECTS = 8, 100
# By name, or by number.
Keypoint = Annotated[int, Between(0)] | str


@dataclass(frozen=True)
class Region:
    """How an object becomes a crop. It is turned, shifted, squared and scaled, in this order."""

    # "circle" has its centre on the first of `points`, and passes through the second.
    around: Literal["box", "keypoints", "circle"] = "box"
    points: tuple[Keypoint, ...] = ()
    # In the crop, the way from the first of these to the second is `turn_to`.
    turn: tuple[Keypoint, ...] = ()
    turn_to: Literal["right", "down", "left", "up"] = "right"
    # In shares of its width and height.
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
    """Without a `crop`, it sees the whole frame."""

    crop: CropSpec | None = None
    # A landmark stage: its keypoints and their box replace those of the object.
    refines: bool = False
    # How its keypoints give the next frame's crop, so that the detector can rest.
    track: Region | None = None
    # So many of its last keypoints serve `track` alone, and are left out of results.
    helper_keypoints: Annotated[int, Between(0)] = 0
