"""The results of several stages for one frame, or for one object."""

from collections.abc import Mapping
from typing import Any

from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import Boxes
from tierwise.vision.tasks.objects.detections import Detections
from tierwise.vision.tasks.objects.keypoints import Keypoints, KeypointWriter


class StageResults(dict[str, Any]):
    """Results by stage name. `ages_ms` has the age of each result that was reused from an earlier
    frame. `skipped` has the boxes of the objects that a result leaves out for want of room."""

    def __init__(
        self, results: Mapping[str, Any] | None = None, ages_ms: Mapping[str, float] | None = None
    ) -> None:
        super().__init__(results or {})
        self.ages_ms = dict(ages_ms or {})
        self.skipped: dict[str, Boxes] = {}

    def to_plain(self, write: KeypointWriter = Keypoints.to_plain) -> dict[str, Any]:
        return {name: _plain(one, self.ages_ms.get(name), write) for name, one in self.items()}


def _plain(result: Any, age_ms: float | None, write: KeypointWriter) -> dict[str, Any]:
    """`result` is of its task's type, or else the JSON that a `decode` hook returned."""
    if type(result) is Detections:
        plain = result.to_plain(write)
    elif hasattr(result, "to_plain"):
        plain = result.to_plain()
    else:
        plain = {"task": "custom", "data": result}
    if age_ms is not None:
        for part in (plain, *plain.get("predictions", ())):
            part["ageMs"] = age_ms
    return dict(plain)


def transformed(result: Any, matrix: NDArray[Any]) -> Any:
    """Maps a result to other coordinates. A result without coordinates is returned as it is."""
    return result.transformed(matrix) if hasattr(result, "transformed") else result
