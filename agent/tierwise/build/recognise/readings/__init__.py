"""The ways in which `init` can read an unknown model, by task. None of this ships to browsers."""

from collections.abc import Callable, Iterable

from tierwise.build.recognise.readings import classify, embed, raw, segment, text
from tierwise.build.recognise.readings.detectors import families, heads, mediapipe, points, weighing
from tierwise.build.recognise.readings.reading import Evidence, Reading, Verdict
from tierwise.formats.model import OutputSpec

# Each function proposes the readings of its task that the shapes of a model's outputs allow.
PROPOSERS: tuple[tuple[str, Callable[[Evidence], Iterable[Reading]]], ...] = (
    ("classify", classify.readings),
    ("embed", embed.readings),
    ("detect", families.readings),
    ("detect", heads.readings),
    ("detect", points.readings),
    ("detect", mediapipe.readings),
    ("detect", text.detector_readings),
    ("classify", text.direction_readings),
    ("text", text.recogniser_readings),
    ("segment", segment.readings),
    ("raw", raw.readings),
)
# Each function tests a reading, which may be the user's own, against the model's values.
WEIGHERS: dict[str, Callable[[OutputSpec, Evidence], Verdict]] = {
    "classify": classify.weigh,
    "detect": weighing.weigh,
    "segment": segment.weigh,
    "text": text.weigh,
}
