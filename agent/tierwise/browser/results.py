"""A result as it is sent to the page."""

import json
from typing import Any

import numpy as np

from tierwise.browser import interop
from tierwise.core.serve.result import Result
from tierwise.vision.tasks.objects.keypoints import Keypoints


def for_the_page(result: Result) -> dict[str, Any]:
    return result.to_plain(write=_rows)


def _rows(keypoints: Keypoints, row: int, in_metres: bool) -> Any:
    """Keypoints are sent as arrays, because writing a face's 468 points as JSON would take as long
    as running its model."""
    columns = keypoints.columns(row, in_metres)
    values = interop.typed_array(np.array([*columns.values()], np.float32))
    return interop.helper("keypointRows")(values, json.dumps([[*columns], keypoints.names]))
