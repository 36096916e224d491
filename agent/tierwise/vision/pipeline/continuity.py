"""What a pipeline takes from one frame of a video to the next, and how much work it may do."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from tierwise.formats.model import Tensors
from tierwise.formats.settings import VisionSettings
from tierwise.vision.decide.scene import LONGEST_GAP_MS
from tierwise.vision.input.geometry import Picture
from tierwise.vision.pipeline.following import Followed
from tierwise.vision.pipeline.lines import Line
from tierwise.vision.pipeline.search import Search


@dataclass(frozen=True)
class Effort:
    """Limits on a pipeline's work, for a slow device. A stage that crops takes at most `objects`
    objects, and a stage named in `every` runs only on every nth frame."""

    objects: int | None = None
    every: Mapping[str, int] = field(default_factory=dict)


FULL_EFFORT = Effort()


class Earlier(NamedTuple):
    """A stage's last result, the time of its frame, and on how many frames it has been reused."""

    result: Any
    at_ms: float
    carried: int = 0


@dataclass
class Continuity:
    """What each stage remembers from the last frame. A frame works on a copy, so a frame that fails
    changes nothing."""

    tracked: dict[str, tuple[Followed, Search]] = field(default_factory=dict)
    earlier: dict[str, Earlier] = field(default_factory=dict)
    states: dict[str, Tensors] = field(default_factory=dict)
    lines: dict[str, list[Line]] = field(default_factory=dict)
    # What each stage took on the last two frames on which it ran.
    costs_ms: dict[str, tuple[float, float]] = field(default_factory=dict)
    plan: object = None
    view: object = None
    at_ms: float = 0
    # The time since the frame before.
    gap_ms: float = 0

    @property
    def full_frame_ms(self) -> float:
        """The time of a frame on which every stage runs. A lone slow run, such as a model's first,
        does not count."""
        return sum(map(min, self.costs_ms.values()))

    def note_cost(self, stage: str, took_ms: float) -> None:
        self.costs_ms[stage] = self.costs_ms.get(stage, (0, 0))[1], took_ms

    def next_for(self, frame: Picture, plan: object, settings: VisionSettings) -> "Continuity":
        """A copy with what is still valid for this frame. A change of plan resets the models'
        state, but keeps the tracked subjects."""
        view, gap_ms = (frame.width, frame.height, settings.camera), frame.timestamp - self.at_ms
        fresh = Continuity(plan=plan, view=view, at_ms=frame.timestamp)
        if view != self.view or gap_ms < 0:
            return fresh
        return replace(
            fresh,
            # A shorter gap may be only a slow device's frame.
            tracked=dict(self.tracked) if gap_ms <= LONGEST_GAP_MS else {},
            earlier=dict(self.earlier) if gap_ms <= settings.track_timeout_ms else {},
            states=dict(self.states) if plan == self.plan else {},
            lines=dict(self.lines),
            costs_ms=dict(self.costs_ms),
            gap_ms=gap_ms,
        )
