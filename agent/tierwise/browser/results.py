"""A result as it is sent to the page."""

from typing import Any

import numpy as np

from tierwise.core.serve.result import Result
from tierwise.vision.tasks.objects.keypoints import Keypoints

COLUMNS = "__columns__"


def for_the_page(result: Result) -> dict[str, Any]:
    return result.to_plain(write=_rows)


def _rows(keypoints: Keypoints, row: int, in_metres: bool) -> Any:
    """Keypoints are sent as columns, which `channel.js` turns into rows. Writing a face's 468
    points as JSON, or cloning them as objects, would take as long as running its model."""
    columns = keypoints.columns(row, in_metres)
    values = np.array([*columns.values()], np.float32)
    return {COLUMNS: values, "keys": [*columns], "names": keypoints.names}
