"""What `tierwise.toml` says about a model's keypoints, which it may give by name."""

from dataclasses import dataclass, field, fields

from tierwise.formats.anatomy import NO_GESTURE, Limits, Space
from tierwise.formats.stages import Keypoint

# A keypoint, or a list of them.
Points = Keypoint | tuple[Keypoint, ...]
# How many points each key of a measure takes, with an example.
POINT_COUNTS = {
    "angle": ((3, 4), '["left_hip", "left_knee", "left_ankle"]'),
    "distance": ((2,), '["thumb_tip", "index_tip"]'),
    "per": ((2,), '["wrist", "middle_mcp"]'),
    "tilt": ((2,), '["left_hip", "left_shoulder"]'),
}
KINDS = ("angle", "distance", "tilt", "largest", "smallest")


@dataclass(frozen=True)
class MeasureEntry:
    """A list in the place of a keypoint stands for the centre of its keypoints."""

    angle: tuple[Points, ...] = ()
    distance: tuple[Points, ...] = ()
    per: tuple[Points, ...] = ()
    tilt: tuple[Points, ...] = ()
    largest: tuple[str, ...] = ()
    smallest: tuple[str, ...] = ()
    space: Space | None = None

    def __post_init__(self) -> None:
        if sum(bool(getattr(self, kind)) for kind in KINDS) != 1:
            raise ValueError(f"give exactly one of {', '.join(KINDS)}.")
        for key, (counts, example) in POINT_COUNTS.items():
            if (points := getattr(self, key)) and (len(points) not in counts or () in points):
                wanted = " or ".join(map(str, counts))
                raise ValueError(f"{key} needs {wanted} keypoints, as in {key} = {example}.")
        if self.per and not self.distance:
            raise ValueError("per divides a distance. Remove it, or measure a distance.")
        if self.space and not (self.angle or self.distance):
            raise ValueError("only an angle or a distance has a space. Remove it.")


@dataclass(frozen=True, kw_only=True)
class GestureEntry(Limits):
    def __post_init__(self) -> None:
        self.require_limits()


@dataclass(frozen=True, kw_only=True)
class AnatomyEntry:
    # Each group is a path of keypoints, or a list of paths.
    skeleton: dict[str, tuple[Points, ...]] = field(default_factory=dict)
    measures: dict[str, MeasureEntry] = field(default_factory=dict)
    gestures: dict[str, GestureEntry] = field(default_factory=dict)
    # A folder that has a folder of pictures for each label.
    gesture_pictures: str | None = None
    gesture_points: tuple[Keypoint, ...] = ()
    # The x, y and z of some keypoints on a head that faces the camera, by their names or numbers.
    head: dict[str, tuple[float, ...]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if NO_GESTURE in self.gestures:
            raise ValueError(f'"{NO_GESTURE}" is what fits no gesture. Give yours another name.')
        if any(len(place) != 3 for place in self.head.values()):
            raise ValueError("each point of head needs x, y and z, as in nose = [0, 0.5, -7.6].")
        if self.gesture_points and not self.gesture_pictures:
            raise ValueError("gesture_points is for gesture_pictures. Set that, or remove it.")

    @property
    def anatomy_keys(self) -> list[str]:
        """The keys of this class that are set."""
        return [key for key in ANATOMY_KEYS if getattr(self, key)]


ANATOMY_KEYS = tuple(key.name for key in fields(AnatomyEntry))
