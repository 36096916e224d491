"""The settings that shape results and decisions: the camera, thresholds and rules."""

import math
from dataclasses import dataclass, field
from typing import Annotated, Any, Literal

from tierwise.formats.anatomy import Limits
from tierwise.formats.schema import Between, Count, NonNegative, Share
from tierwise.formats.stages import FIRST_STAGE

ON_MEASURES = ("measure", "repetition")


@dataclass(frozen=True)
class Intrinsics:
    """A pinhole camera, in the pixels of a frame that is `width` by `height`."""

    fx: Annotated[float, Between(1)]
    fy: Annotated[float, Between(1)]
    cx: float
    cy: float
    width: Count
    height: Count


@dataclass(frozen=True)
class Camera:
    device: str | None = None
    facing: Literal["user", "environment"] = "environment"
    width: Count = 1280
    height: Count = 720
    fps: Annotated[float, Between(1)] = 30
    region: tuple[Share, ...] = (0, 0, 1, 1)
    rotation: Literal[0, 90, 180, 270] = 0
    mirror: bool = False
    intrinsics: Intrinsics | None = None

    def __post_init__(self) -> None:
        x, y, width, height = self.region if len(self.region) == 4 else (0, 0, 0, 0)
        if min(width, height) <= 0 or max(x + width, y + height) > 1 + 1e-9:
            raise ValueError(
                "region must be [x, y, width, height] within the frame, as shares of it, "
                "such as [0.5, 0, 0.5, 1] for the right half."
            )


@dataclass(frozen=True)
class Rule(Limits):
    """Points are [x, y], as shares of the frame's width and height."""

    when: Literal["label", "enter", "leave", "cross", "count", "measure", "repetition", "gesture"]
    label: str | None = None
    threshold: Share = 0.5
    hysteresis: Share = 0.1
    for_ms: NonNegative = 0
    cooldown_ms: NonNegative = 0
    zone: tuple[tuple[Share, ...], ...] = ()
    line: tuple[tuple[Share, ...], ...] = ()
    margin: Share = 0.01
    anchor: Literal["center", "bottom"] = "center"
    # Either of these replaces the anchor. `keypoint` is a name or a number, and `overlap` is the
    # share of the object that must lie in the zone.
    keypoint: Annotated[int, Between(0)] | str | None = None
    overlap: Annotated[float, Between(0.01, 1)] | None = None
    at_least: Annotated[int, Between(0)] | None = None
    at_most: Annotated[int, Between(0)] | None = None
    # The values to which measures must return before the rule can fire again.
    until: dict[str, float] = field(default_factory=dict)
    # Whether those limits are shares of what is usual for each object.
    relative: bool = False
    gesture: str | None = None
    # The stage whose result the rule watches.
    stage: str = FIRST_STAGE

    def __post_init__(self) -> None:
        if any(len(point) != 2 for point in (*self.zone, *self.line)):
            raise ValueError("each point must be [x, y].")
        if self.when == "label" and not self.label:
            raise ValueError('when = "label" needs a label.')
        if (self.zone or self.when in ("enter", "leave")) and len(set(self.zone)) < 3:
            raise ValueError("zone needs three or more points, as in [[0, 0], [1, 0], [1, 1]].")
        if self.when == "cross" and not len(self.line) == len(set(self.line)) == 2:
            raise ValueError("line needs two different points, as in [[0.5, 0], [0.5, 1]].")
        if self.when == "count" and self.at_least is None and self.at_most is None:
            raise ValueError('when = "count" needs at_least or at_most.')
        if self.overlap and (not self.zone or self.keypoint is not None):
            raise ValueError("overlap needs a zone, and no keypoint.")
        if (self.when == "gesture") != bool(self.gesture):
            raise ValueError('when = "gesture" and a gesture need each other. Give both.')
        if self.when in ON_MEASURES:
            self.require_limits()
            self._require_way_back()
        elif self.below or self.above or self.until or self.relative:
            raise ValueError('limits on measures need when = "measure" or "repetition".')

    def _require_way_back(self) -> None:
        if self.relative and max(self.below.values(), default=0) >= 1 > max(
            self.above.values(), default=0
        ):
            raise ValueError(
                "a relative limit is a share of the usual value, so 0.8 is a fifth less."
            )
        for name, value in self.until.items():
            if name not in self.below | self.above:
                raise ValueError(f"until names {name}, so below or above must name it too.")
            if self.above.get(name, 0) < value < self.below.get(name, math.inf) or value <= 0:
                raise ValueError(
                    f"until gives {name} the value {value:g}, which is not on its way back. Give "
                    "one outside its limit, such as 150 for a measure that must be below 110."
                )


@dataclass(frozen=True)
class Smoothing:
    """The settings of a One Euro filter. Its cut-off is `min_cutoff` Hz for a still object, and
    rises by `beta` Hz times the object's speed, measured in object sizes per second."""

    min_cutoff: Annotated[float, Between(0.001)] = 0.05
    beta: NonNegative = 80


@dataclass(frozen=True)
class VisionSettings:
    """The part of the config that shapes results and decisions."""

    top_k: Count = 5
    threshold: Share = 0.3
    thresholds: dict[str, Share | None] = field(default_factory=dict)
    presence_threshold: Share | None = None
    tracking_threshold: Share = 0
    nms_iou: Share = 0.45
    max_detections: Count = 100
    track_timeout_ms: NonNegative = 1_000
    detect_every: Count | None = None
    smoothing: bool | Smoothing = True
    close_up: bool = False
    camera: Camera = field(default_factory=Camera)
    rules: dict[str, Rule | None] = field(default_factory=dict)
    settings: dict[str, Any] = field(default_factory=dict)
    hook_timeout_ms: Annotated[float, Between(1)] = 2_000
