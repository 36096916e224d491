"""Compares what a decode hook returns as JSON, whose meaning only its author knows."""

import re
from collections.abc import Sequence
from statistics import fmean
from typing import Any

import numpy as np
from numpy.typing import NDArray

from tierwise.vision.tasks.boxes import match

# A whole number under such a key names something, so a near miss is a miss.
NAMING_KEY = re.compile(r"class|index|idx|(^|_)ids?$|label|categor|best|digit", re.IGNORECASE)
# Numbers are compared as shares of their size, but rounding near zero is no disagreement.
LEAST_SCALE = 0.1
# Items are paired off with those this near in the list, since close scores swap places.
REACH = 8
LONGEST_ROW = 16


def plain_agreement(results: Sequence[Any], best: Sequence[Any]) -> float:
    """From 0 to 1. Pictures in which neither finds anything do not count."""
    pairs = list(zip(results, best, strict=True))
    telling = [pair for pair in pairs if any(map(has_content, pair))]
    return fmean(_likeness(*pair) for pair in telling or pairs)


def has_content(value: Any) -> bool:
    """A table's findings are its lists, or else its numbers. So `{"boxes": [], "size": [4, 3]}`
    has none, and nor has `{"count": 0, "unit": "cars"}`."""
    if not isinstance(value, dict):
        return bool(value)
    if lists := [item for item in value.values() if isinstance(item, list)]:
        return all(lists) or any(isinstance(item[0], dict | list) for item in lists if item)
    facts = [item for item in value.values() if not isinstance(item, str)]
    return any(map(has_content, facts or value.values()))


def _likeness(ours: Any, theirs: Any, key: str = "") -> float:
    if ours == theirs:
        return 1
    if isinstance(ours, dict) and isinstance(theirs, dict):
        # An object is as right as its worst field, or constant fields would flatter it.
        return min(_likeness(ours.get(k), theirs.get(k), k) for k in ours | theirs)
    a, b = _measures(ours, key), _measures(theirs, key)
    if a is not None and b is not None and a.shape == b.shape:
        scale = max(float(np.linalg.norm(a)), float(np.linalg.norm(b)), LEAST_SCALE)
        return max(0, 1 - float(np.linalg.norm(a - b)) / scale)
    if isinstance(ours, list) and isinstance(theirs, list) and ours and theirs:
        return 2 * _shared(ours, theirs, key) / (len(ours) + len(theirs))
    return 0


def _shared(ours: list[Any], theirs: list[Any], key: str) -> float:
    alike = np.zeros((len(ours), len(theirs)), np.float32)
    for row, item in enumerate(ours):
        for column in range(max(0, row - REACH), min(len(theirs), row + REACH + 1)):
            alike[row, column] = _likeness(item, theirs[column], key)
    return sum(float(alike[pair]) for pair in match(alike, 0.5))


def _measures(value: Any, key: str) -> NDArray[Any] | None:
    """As an array, if it is one quantity: a number, a vector or a map. Short rows are objects."""
    try:
        array = np.array(value)
    except ValueError:
        return None
    are_objects = array.ndim > 1 and array[0].size <= LONGEST_ROW
    kinds = "f" if NAMING_KEY.search(key) else "if"
    return array if array.dtype.kind in kinds and not are_objects else None
